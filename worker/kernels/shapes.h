// What kernels and layer specifications both speak of, free of libtorch.
#pragma once

#include <cstdint>

namespace canvass {

enum class Activation { kSilu, kGeluTanh, kSigmoid };

// The heads of the gated delta rule. Consecutive value heads share a query and key head.
struct DeltaShape {
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_dim = 0;
  int64_t value_dim = 0;

  int64_t key_width() const { return key_heads * key_dim; }
  int64_t value_width() const { return value_heads * value_dim; }
  // A token's queries, keys and values, end to end.
  int64_t qkv_width() const { return 2 * key_width() + value_width(); }
};

// Added to the squared length of a query or key before the delta rule divides by its root.
inline constexpr float kDeltaEpsilon = 1e-6F;

}  // namespace canvass
