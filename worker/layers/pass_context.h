// What the layers of one pass share.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "worker/kernels/kernels.h"
#include "worker/layers/lookback.h"
#include "worker/layers/spec.h"

namespace canvass {

// The rows that a layer computes an output for. Once no later layer stores anything, only those
// with a read-out matter.
enum class Rows { kAll, kRead };

// An attention layer's keys and values, shaped as in TreeAttention::Inputs.
struct KeysAndValues {
  at::Tensor keys, values, key_pool, value_pool;
};

// Plans and tables are made when first asked for. The arguments must outlive this.
class PassContext {
 public:
  struct Angles {
    at::Tensor cos, sin;  // [rows, pairs]
  };

  // embeddings: [pass rows, hidden], f32.
  PassContext(const PackedPass& pass, Kernels& kernels, at::Tensor embeddings);

  const PackedPass& pass() const { return pass_; }
  const at::Tensor& embeddings() const { return embeddings_; }

  std::span<const int32_t> RowsOf(Rows rows) const;
  // Those rows of `x`, which has every row of the pass or else just those.
  at::Tensor Select(const at::Tensor& x, Rows rows) const;
  // [rows, 1] of bool: whether each is in a bidirectional segment.
  at::Tensor Bidirectional(Rows rows);
  // Stores the rows of `x` that the pass keeps in their pages of `pool`.
  void Keep(const at::Tensor& x, const at::Tensor& pool) const;

  // For every row, at its position less `lag`.
  const Angles& KeyAngles(const Rope& rope, int lag = 0);
  Angles QueryAngles(const Rope& rope, Rows rows);
  const TreeAttention& Attention(int window, Rows rows);
  const Lookback& Taps(int taps, int dilation = 1);

  // What the lending layer with this window has computed.
  KeysAndValues& Lent(int window) { return lent_[window]; }

 private:
  const PackedPass& pass_;
  Kernels& kernels_;
  at::Tensor embeddings_;
  std::vector<int32_t> all_rows_;
  at::Tensor positions_, read_rows_, kept_rows_, kept_pages_, bidirectional_;
  std::map<std::pair<const Rope*, int>, Angles> angles_;
  std::map<std::pair<int, Rows>, std::unique_ptr<TreeAttention>> plans_;
  std::map<std::pair<int, int>, Lookback> lookbacks_;
  std::map<int, KeysAndValues> lent_;
};

}  // namespace canvass
