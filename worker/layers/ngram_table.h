// Embeddings of hashed n-grams.
#pragma once

#include <vector>

#include "worker/layers/cache_pools.h"
#include "worker/layers/pass_context.h"
#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

// The table has tens of gigabytes, so it stays in the mapped files, whole or in shards.
class NgramTable {
 public:
  NgramTable(const NgramSpec& spec, const Weights& weights, CachePools& pools);

  // Returns [pass rows, spec.width], as dtype.
  at::Tensor Apply(PassContext& context);

 private:
  // [pass rows * heads]: rows of the table.
  std::vector<int64_t> Hash(PassContext& context);

  NgramSpec spec_;
  Kernels& kernels_;
  std::vector<int64_t> multipliers_;                // By distance from the token.
  std::vector<int64_t> head_sizes_, head_offsets_;  // The rows of the table that each head uses.
  std::vector<at::Tensor> shards_;
  std::vector<int64_t> shard_starts_;  // One more than there are shards.
  at::Tensor pool_;                    // The latest tokens.
};

}  // namespace canvass
