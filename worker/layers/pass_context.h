// What the layers of one pass share.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "worker/kernels/kernels.h"
#include "worker/layers/spec.h"

namespace canvass {

// The rows that a layer computes an output for. Once no later layer stores anything, only those
// with a read-out matter.
enum class Rows { kAll, kRead };

// An attention layer's keys and values, shaped as in TreeAttention::Inputs.
struct KeysAndValues {
  at::Tensor keys, values, key_pool, value_pool;
};

// Tables are uploaded when first asked for, so Plan() asks for them all before anything is
// computed. The arguments must outlive this.
class PassContext {
 public:
  struct Angles {
    at::Tensor cos, sin;  // [rows, pairs]
  };

  PassContext(const PackedPass& pass, Kernels& kernels);

  void Plan(const LayerSpec& layer, Rows rows);
  // Begins the computation, or begins it again. embeddings: [pass rows, hidden], f32.
  void Start(at::Tensor embeddings) { computed_ = {std::move(embeddings)}; }

  const PackedPass& pass() const { return pass_; }
  const at::Tensor& tokens() const { return tokens_; }
  const at::Tensor& embeddings() const { return computed_.embeddings; }

  std::span<const int32_t> RowsOf(Rows rows) const;
  // Those rows of `x`, which has every row of the pass or else just those.
  at::Tensor Select(const at::Tensor& x, Rows rows) const;
  // [rows, 1] of bool: whether each is in a bidirectional segment.
  at::Tensor Bidirectional(Rows rows);
  CacheWrite WriteTo(const at::Tensor& pool) const { return {page_of_row_, pool}; }

  // For every row, at its position less `lag`.
  const Angles& KeyAngles(const Rope& rope, int lag = 0);
  const Angles& QueryAngles(const Rope& rope, Rows rows);
  const TreeAttention& Attention(const AttentionSpec& spec, Rows rows);
  const Lookback& Taps(int taps, int dilation = 1);
  const DeltaPlan& Delta();

  // What the lending layer with this window has computed.
  KeysAndValues& Lent(int window) { return computed_.lent[window]; }

 private:
  struct Computed {
    at::Tensor embeddings, bidirectional;
    std::map<std::pair<const Rope*, int>, Angles> key_angles;
    std::map<std::pair<const Rope*, Rows>, Angles> query_angles;
    std::map<int, KeysAndValues> lent;
  };

  const at::Tensor& Frequencies(const Rope& rope);

  const PackedPass& pass_;
  Kernels& kernels_;
  std::vector<int32_t> all_rows_;
  at::Tensor tokens_, positions_, bidirectional_, read_rows_, page_of_row_;
  std::map<const Rope*, at::Tensor> frequencies_;
  std::map<std::tuple<int, int, Rows>, std::unique_ptr<TreeAttention>> plans_;
  std::map<std::pair<int, int>, Lookback> lookbacks_;
  std::optional<DeltaPlan> delta_;
  Computed computed_;
};

}  // namespace canvass
