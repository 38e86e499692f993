// The decoder-only model that every family is a case of.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/layers/spec.h"
#include "worker/models/model.h"

namespace canvass {

class Kernels;

// Its pages and snapshots together fit in `cache_bytes`. On a GPU a pass of `pass_tokens` is tried
// first, and a budget of 0 means what that leaves free.
//
// A pass that runs out of memory is RESOURCE_EXHAUSTED, and may be run again. If a failure leaves
// the GPU or the other ranks beyond help, the process ends.
absl::StatusOr<std::unique_ptr<Model>> LoadDecoder(const DecoderSpec& spec,
                                                   const StoredTensors& tensors,
                                                   std::shared_ptr<Kernels> kernels,
                                                   int64_t cache_bytes, int pass_tokens = 1024);

}  // namespace canvass
