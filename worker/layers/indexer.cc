#include "worker/layers/indexer.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>

namespace canvass {
namespace {

constexpr int kMaxScoredQueries = 128;  // Bounds the score matrix.

// The `count` best in each row of `scores`. The earliest win a tie.
at::Tensor Best(const at::Tensor& scores, int64_t count) {
  const at::Tensor least = std::get<0>(scores.topk(count)).narrow(1, count - 1, 1);
  const at::Tensor above = scores.gt(least);
  const at::Tensor tied = scores.eq(least);
  const at::Tensor rank = tied.cumsum(1).add_(above.sum(1, /*keepdim=*/true));
  return above.logical_or(tied.logical_and(rank.le(count)));
}

}  // namespace

Indexer::Indexer(const DecoderSpec& model, const AttentionSpec& attention, const Weights& weights,
                 CachePools& pools)
    : spec_(*attention.indexer),
      rope_(attention.rope),
      kernels_(weights.kernels()),
      query_norm_(model, weights, "q_layernorm", spec_.head_dim),
      key_norm_(model, weights, "k_layernorm", spec_.head_dim),
      key_pool_(pools.PerPage({spec_.head_dim}, kernels_.dtype())),
      tail_pool_(pools.PerSnapshot({spec_.group_size - 1, spec_.head_dim})) {
  const int64_t width = int64_t{spec_.heads} * spec_.head_dim;
  const at::Tensor both =
      weights.View("index_qk_proj.weight", {width + spec_.head_dim, model.hidden_size});
  query_ = kernels_.MakeLinear(both.narrow(0, 0, width), {});
  key_ = kernels_.MakeLinear(both.narrow(0, width, spec_.head_dim), {});
}

// [groups, head_dim] in f32, for the whole groups up to the end of `run`.
at::Tensor Indexer::GroupKeys(const PackedPass& pass, int run, const at::Tensor& fresh) const {
  const std::span<const Page> prefix = pass.runs[run].prefix;
  const std::vector<int32_t> lineage = pass.Lineage(run);
  std::vector<int32_t> pages;
  std::vector<int32_t> rows;
  for (size_t at = spec_.group_size - 1; at < prefix.size() + lineage.size();
       at += spec_.group_size) {
    at < prefix.size() ? pages.push_back(prefix[at]) : rows.push_back(lineage[at - prefix.size()]);
  }
  return at::cat({key_pool_.index_select(0, IndexTensor(pages, kernels_.device())),
                  fresh.index_select(0, IndexTensor(rows, kernels_.device()))})
      .to(at::kFloat);
}

at::Tensor Indexer::Select(const at::Tensor& x, PassContext& context, Rows rows) {
  const int size = spec_.group_size;
  const auto rotated = [&](const at::Tensor& heads, const Norm& norm,
                           const PassContext::Angles& angles, const CacheWrite& write = {}) {
    return kernels_.PrepareHeads({{Heads{heads.view({heads.size(0), -1, spec_.head_dim}),
                                         norm.weight(), angles.cos, angles.sin, write}}},
                                 norm.epsilon())[0];
  };
  // Every row gets the key of the group that would end there; most are never looked at.
  const at::Tensor keys =
      rotated(context.Taps(size).Gather(key_->Apply(x), tail_pool_).mean(1), key_norm_,
              context.KeyAngles(*rope_, size - 1), context.WriteTo(key_pool_.unsqueeze(1)))
          .squeeze(1);

  const PackedPass& pass = context.pass();
  const std::span<const int32_t> asking = context.RowsOf(rows);
  std::vector<int32_t> whole;  // The whole groups that each query can see.
  for (const int32_t row : asking) whole.push_back((pass.positions[row] + 1) / size);
  if (whole.empty() || std::ranges::max(whole) <= spec_.max_groups) return {};

  const at::Tensor queries = rotated(query_->Apply(context.Select(x, rows)), query_norm_,
                                     context.QueryAngles(*rope_, rows))
                                 .to(at::kFloat);
  const at::Tensor limits = IndexTensor(whole, kernels_.device()).unsqueeze(1);
  const int64_t num_groups = std::ranges::max(pass.positions) / size + 1;
  // The group that a query has only begun, and those that causality hides in any case.
  at::Tensor selected = at::arange(num_groups, limits.options()).ge(limits);
  for (const auto& [first, count, run] : pass.Stretches(asking, kMaxScoredQueries)) {
    const at::Tensor groups = GroupKeys(pass, run, keys);
    const at::Tensor own = selected.narrow(0, first, count).narrow(1, 0, groups.size(0));
    if (groups.size(0) <= spec_.max_groups) {
      own.fill_(true);
      continue;
    }
    const at::Tensor scores = queries.narrow(0, first, count).matmul(groups.t()).relu_().sum(1);
    own.logical_or_(Best(scores.masked_fill_(own, -1), spec_.max_groups));
  }
  return selected;
}

}  // namespace canvass
