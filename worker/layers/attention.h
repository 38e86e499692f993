// Grouped-query attention with RoPE, over the tree of a pass.
#pragma once

#include <memory>
#include <span>

#include "worker/layers/spec.h"
#include "worker/layers/weights.h"
#include "worker/pass.h"

namespace canvass {

// What the attention layers of one pass share.
struct AttentionContext {
  // The rows whose output is computed.
  struct Queries {
    at::Tensor rows;  // Undefined if they are all the rows.
    at::Tensor cos, sin;
    std::unique_ptr<TreeAttention> plan;
  };

  AttentionContext(const PackedPass& pass, const AttentionSpec& spec, Kernels& kernels);

  at::Tensor kept_rows, kept_pages;
  Queries every_row;
  Queries read_rows;  // For the last layer, where no other row's output is used.
};

// One layer's projections and its part of the key/value pool.
class Attention {
 public:
  Attention(const DecoderSpec& spec, const Weights& weights, int64_t num_pages);

  // x: [pass rows, hidden], normed. Stores the keys and values that the pass keeps, and returns
  // [query rows, hidden] in f32, or an undefined tensor if there are no queries.
  at::Tensor Apply(const at::Tensor& x, const AttentionContext& context,
                   const AttentionContext::Queries& queries);

 private:
  Kernels& kernels_;
  int64_t head_dim_;
  float epsilon_;
  std::unique_ptr<Linear> query_, key_, value_, output_;
  at::Tensor query_norm_, key_norm_;
  at::Tensor key_pool_, value_pool_;  // [pages, kv heads, head_dim]
};

}  // namespace canvass
