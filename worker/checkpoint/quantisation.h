// What a checkpoint's configuration says about its quantised weights.
#pragma once

#include <cstdint>
#include <set>
#include <utility>

namespace canvass {

// The rest is told by the tensors' names, types and shapes, since it may differ among them.
struct Quantisation {
  enum class Method {
    kNone,
    kScaled,  // FP8, compressed-tensors and NVFP4, which all have a "weight_scale" of some name.
    kAwq,
    kGptq,
    kGptqV2
  };

  Method method = Method::kNone;
  // The rows and columns that may share a scale. The last block of a matrix may be cut short.
  std::set<std::pair<int64_t, int64_t>> blocks;
};

}  // namespace canvass
