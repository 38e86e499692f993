// Chooses the keys of sparse attention.
#pragma once

#include <memory>

#include "worker/layers/cache_pools.h"
#include "worker/layers/norm.h"
#include "worker/layers/pass_context.h"

namespace canvass {

// Tokens form groups by logical position. A group's key, made from the mean of its tokens' keys,
// lives in the page of its last token.
class Indexer {
 public:
  Indexer(const DecoderSpec& model, const AttentionSpec& attention, const Weights& weights,
          CachePools& pools);

  // x: [pass rows, hidden], normed. Stores what the pass keeps, and returns the groups that `rows`
  // select, as TreeAttention::Inputs wants them; or an undefined tensor if they select all.
  at::Tensor Select(const at::Tensor& x, PassContext& context, Rows rows);

 private:
  at::Tensor GroupKeys(const PackedPass& pass, int run, const at::Tensor& fresh) const;

  IndexerSpec spec_;
  std::shared_ptr<const Rope> rope_;
  Kernels& kernels_;
  std::unique_ptr<Linear> query_, key_;
  Norm query_norm_, key_norm_;
  at::Tensor key_pool_;   // [pages, head_dim]
  at::Tensor tail_pool_;  // [slots, group_size - 1, head_dim]: the latest tokens' own keys.
};

}  // namespace canvass
