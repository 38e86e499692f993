// Tree attention in libtorch: each segment's context is gathered and read as one ordinary prompt.
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "worker/kernels/kernels.h"

namespace canvass {
namespace {

class PlainAttention final : public TreeAttention {
 public:
  PlainAttention(const PackedPass& pass, std::span<const int32_t> query_rows, int window,
                 c10::Device device)
      : window_(window) {
    constexpr int kMaxQueries = 128;  // Bounds the score matrix.
    const at::Tensor positions =
        IndexTensor(pass.positions, device).index_select(0, IndexTensor(query_rows, device));
    for (const auto& [first, count, run] : pass.Stretches(query_rows, kMaxQueries)) {
      const std::span<const Page> prefix = pass.runs[run].prefix;
      const int unseen = pass.FirstSeen(query_rows[first], window);
      const auto skipped = std::clamp<int64_t>(unseen, 0, std::ssize(prefix));
      groups_.push_back({.first_query = first,
                         .positions = positions.narrow(0, first, count).unsqueeze(1),
                         .bidirectional = pass.runs[run].bidirectional,
                         .first_seen = unseen,
                         .first_key = skipped,
                         .pages = IndexTensor(prefix.subspan(skipped), device),
                         .rows = IndexTensor(pass.Lineage(run), device)});
    }
  }

  at::Tensor Attend(const Inputs& in) const override {
    std::vector<at::Tensor> results;
    for (const Group& group : groups_) {
      const auto context = [&](const at::Tensor& pool, const at::Tensor& fresh) {
        return at::cat({pool.index_select(0, group.pages), fresh.index_select(0, group.rows)})
            .to(at::kFloat)
            .transpose(0, 1);  // [kv heads, keys, dim]
      };
      const at::Tensor keys = context(in.key_pool, in.keys);
      const int64_t count = group.positions.size(0);
      const int64_t heads = in.queries.size(1);
      const at::Tensor queries = in.queries.narrow(0, group.first_query, count)
                                     .to(at::kFloat)
                                     .transpose(0, 1)
                                     .reshape({keys.size(0), -1, keys.size(2)});
      const at::Tensor scores = queries.bmm(keys.transpose(1, 2)).mul_(in.scale);
      scores.view({heads, count, -1})
          .masked_fill_(Hidden(group, in), -std::numeric_limits<float>::infinity());
      const at::Tensor mixed = scores.softmax(-1).bmm(context(in.value_pool, in.values));
      results.push_back(mixed.view({heads, count, -1}).transpose(0, 1).reshape({count, -1}));
    }
    return at::cat(results).to(in.queries.scalar_type());
  }

 private:
  // Consecutive queries of one segment.
  struct Group {
    int64_t first_query;
    at::Tensor positions;  // [queries, 1]
    bool bidirectional;
    int first_seen;     // By the first of them.
    int64_t first_key;  // The position at which their context starts.
    at::Tensor pages;   // Its cached part.
    at::Tensor rows;    // The part that is in this pass.
  };

  // [queries, keys]: true where a query does not see a key of its context.
  at::Tensor Hidden(const Group& group, const Inputs& in) const {
    const int64_t end = group.first_key + group.pages.size(0) + group.rows.size(0);
    const at::Tensor keys = at::arange(group.first_key, end, group.positions.options());
    at::Tensor hidden = keys.gt(group.positions);
    if (group.bidirectional) {
      hidden.copy_(keys.lt(group.first_seen));
    } else if (window_ > 0) {
      hidden.logical_or_(keys.le(group.positions.sub(window_)));
    }
    if (in.selected != nullptr) {
      const at::Tensor own = in.selected->narrow(0, group.first_query, hidden.size(0));
      hidden.logical_or_(own.index_select(1, keys.floor_divide(in.group_size)).logical_not());
    }
    return hidden;
  }

  int window_;
  std::vector<Group> groups_;
};

}  // namespace

std::unique_ptr<TreeAttention> Kernels::PlanAttention(const PackedPass& pass,
                                                      std::span<const int32_t> query_rows,
                                                      int window, int /*head_dim*/) {
  return std::make_unique<PlainAttention>(pass, query_rows, window, device_);
}

}  // namespace canvass
