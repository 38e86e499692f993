#include "worker/layers/ngram_table.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"

namespace canvass {

NgramTable::NgramTable(const NgramSpec& spec, const Weights& weights, CachePools& pools)
    : spec_(spec),
      kernels_(weights.kernels()),
      multipliers_(weights.Integers("layer_multipliers", spec.longest)),
      shard_starts_{0},
      pool_(pools.PerSnapshotOnHost({spec.longest - 1, 1}, at::kLong)) {
  const int heads = (spec.longest - 1) * spec.heads_per_length;
  head_sizes_ = weights.Integers("ngram_heads_vocab_sizes", heads);
  head_offsets_ = weights.Integers("ngram_heads_offsets", heads);

  const auto add_shard = [&](const std::string& name) {
    shards_.push_back(weights.View(name, {Weights::kAnyRows, spec.width / heads}));
    shard_starts_.push_back(shard_starts_.back() + shards_.back().size(0));
  };
  const auto next_shard = [&] {
    return absl::StrCat("ngram_embedding.shard_", shards_.size(), ".weight");
  };
  const bool whole = weights.Has("ngram_embedding.weight");
  if (whole) add_shard("ngram_embedding.weight");
  for (int head = 0; head < heads; ++head) {
    if (head_sizes_[head] < 1) weights.Refuse("ngram_heads_vocab_sizes", "must be positive");
    if (head_offsets_[head] < 0) weights.Refuse("ngram_heads_offsets", "must not be negative");
    while (shard_starts_.back() - head_offsets_[head] < head_sizes_[head]) {
      if (whole) weights.Refuse("ngram_embedding.weight", "has too few rows for its heads");
      add_shard(next_shard());
    }
  }
}

std::vector<int64_t> NgramTable::Hash(PassContext& context) {
  // Counted from 1, so that the zeros before the prompt stand for no token.
  const at::Tensor own = IndexTensor(context.pass().tokens, at::kCPU).add_(1).unsqueeze(1);
  PassRunner host(at::kCPU);
  const at::Tensor recent =
      Lookback(context.pass(), spec_.longest, 1, host).Gather(own, pool_).sub_(1);

  std::vector<int64_t> ids;
  const int64_t* tokens = recent.data_ptr<int64_t>() + spec_.longest - 1;
  for (int64_t row = 0; row < recent.size(0); ++row, tokens += spec_.longest) {
    uint64_t hash = static_cast<uint64_t>(*tokens) * multipliers_[0];
    bool cut = false;
    for (int back = 1, head = 0; back < spec_.longest; ++back) {
      cut = cut || tokens[-back] < 0 || tokens[-back] == spec_.boundary_token;
      hash ^=
          static_cast<uint64_t>(cut ? spec_.boundary_token : tokens[-back]) * multipliers_[back];
      for (; head < back * spec_.heads_per_length; ++head) {
        ids.push_back(head_offsets_[head] + static_cast<int64_t>(hash % head_sizes_[head]));
      }
    }
  }
  return ids;
}

at::Tensor NgramTable::Apply(PassContext& context) {
  struct Wanted {
    std::vector<int64_t> rows, places;
  };
  const std::vector<int64_t> ids = Hash(context);
  std::map<int64_t, Wanted> by_shard;
  for (int64_t place = 0; place < std::ssize(ids); ++place) {
    const auto start = std::ranges::upper_bound(shard_starts_, ids[place]) - 1;
    Wanted& wanted = by_shard[start - shard_starts_.begin()];
    wanted.rows.push_back(ids[place] - *start);
    wanted.places.push_back(place);
  }
  const at::Tensor found = at::empty({std::ssize(ids), shards_[0].size(1)}, kernels_.dtype());
  for (const auto& [shard, wanted] : by_shard) {
    found.index_copy_(0, at::tensor(wanted.places),
                      shards_[shard].index_select(0, at::tensor(wanted.rows)).to(found.dtype()));
  }
  return found.view({-1, spec_.width}).to(kernels_.device());
}

}  // namespace canvass
