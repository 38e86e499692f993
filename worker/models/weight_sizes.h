// How much memory a model's weights take, told from its configuration alone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "worker/layers/spec.h"

namespace canvass {

// Norms, biases, gates and tables that stay in their files are left out.
struct WeightSizes {
  explicit WeightSizes(const DecoderSpec& spec);

  // `dtype` is "f32", "bf16" or "int8". The projections are shared among the ranks.
  int64_t Bytes(std::string_view dtype, int ranks = 1) const;

  int64_t projections = 0;  // Parameters, as are the next.
  int64_t embeddings = 0;   // With the vocabulary head.
};

// Such as "4.2 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace canvass
