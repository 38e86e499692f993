// What kernels and layer specifications both speak of, free of libtorch.
#pragma once

#include <compare>
#include <cstdint>
#include <set>

namespace canvass {

enum class Activation { kSilu, kGeluTanh, kSigmoid };

// The heads of the gated delta rule. Consecutive value heads share a query and key head.
struct DeltaShape {
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_dim = 0;
  int64_t value_dim = 0;

  auto operator<=>(const DeltaShape&) const = default;
  int64_t key_width() const { return key_heads * key_dim; }
  int64_t value_width() const { return value_heads * value_dim; }
  // A token's queries, keys and values, end to end.
  int64_t qkv_width() const { return 2 * key_width() + value_width(); }
};

// Added to the squared length of a query or key before the delta rule divides by its root.
inline constexpr float kDeltaEpsilon = 1e-6F;

// See Lookback.
inline constexpr int kZeroSource = -1;
inline constexpr int kFirstPoolSource = -2;

struct AttentionShape {
  int64_t heads, kv_heads, dim;
  auto operator<=>(const AttentionShape&) const = default;
};

// An MLP, or a mixture of `experts` of them.
struct MlpShape {
  int64_t hidden, width;
  int experts = 0, chosen = 0;
  auto operator<=>(const MlpShape&) const = default;
};

// The sizes at which a model's layers call the kernels, on one rank.
struct ModelShapes {
  std::set<AttentionShape> attention;
  std::set<DeltaShape> delta;
  std::set<MlpShape> mlps, mixtures;
};

}  // namespace canvass
