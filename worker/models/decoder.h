// The decoder-only model that every family is a case of.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "worker/layers/safetensors.h"
#include "worker/layers/spec.h"
#include "worker/models/model.h"

namespace canvass {

class Kernels;

// Its pages and snapshots together fit in `cache_bytes`.
absl::StatusOr<std::unique_ptr<Model>> LoadDecoder(const DecoderSpec& spec,
                                                   const StoredTensors& tensors,
                                                   std::shared_ptr<Kernels> kernels,
                                                   int64_t cache_bytes);

}  // namespace canvass
