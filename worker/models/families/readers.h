// Declares each family's reader, for the registry and for families that build on another.
#pragma once

#include "worker/layers/spec.h"
#include "worker/models/config.h"

namespace canvass {

#define CANVASS_FAMILY(reader, ...) DecoderSpec reader(const Config& own);
#include "worker/models/families/registry.inc"
#undef CANVASS_FAMILY

}  // namespace canvass
