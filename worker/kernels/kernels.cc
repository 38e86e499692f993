#include "worker/kernels/kernels.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

namespace canvass {
namespace {

class PlainLinear final : public Linear {
 public:
  PlainLinear(at::Tensor weight, at::Tensor bias)
      : weight_(std::move(weight)), bias_(std::move(bias)) {}

  at::Tensor Apply(const at::Tensor& x) override {
    const at::Tensor y = at::linear(x, weight_).to(at::kFloat);
    return bias_.defined() ? y.add_(bias_) : y;
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

// Gathers each segment's whole context and attends to it as one ordinary prompt.
class PlainAttention final : public TreeAttention {
 public:
  PlainAttention(const PackedPass& pass, std::span<const int32_t> query_rows, c10::Device device) {
    constexpr int64_t kMaxQueries = 128;  // Bounds the score matrix.
    for (int64_t first = 0; first < std::ssize(query_rows);) {
      const int own = pass.run_of_row[query_rows[first]];
      int64_t count = 1;
      while (count < kMaxQueries && first + count < std::ssize(query_rows) &&
             pass.run_of_row[query_rows[first + count]] == own) {
        ++count;
      }
      std::vector<int32_t> context;
      for (int run = own; run != Segment::kNone; run = pass.runs[run].parent) {
        const auto added = context.insert(context.begin(), pass.runs[run].num_rows, 0);
        std::iota(added, added + pass.runs[run].num_rows, pass.runs[run].first_row);
      }
      Group group{.first_query = first,
                  .pages = IndexTensor(pass.runs[own].prefix, device),
                  .rows = IndexTensor(context, device)};
      const at::Tensor queries = IndexTensor(query_rows.subspan(first, count), device);
      group.hidden = group.rows.gt(queries.unsqueeze(1));
      if (pass.runs[own].bidirectional) group.hidden.zero_();
      groups_.push_back(std::move(group));
      first += count;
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
      const int64_t count = group.hidden.size(0);
      const int64_t heads = in.queries.size(1);
      const at::Tensor queries = in.queries.narrow(0, group.first_query, count)
                                     .to(at::kFloat)
                                     .transpose(0, 1)
                                     .reshape({keys.size(0), -1, keys.size(2)});
      const at::Tensor scores = queries.bmm(keys.transpose(1, 2)).mul_(in.scale);
      scores.view({heads, count, -1})
          .narrow(2, group.pages.size(0), group.rows.size(0))
          .masked_fill_(group.hidden, -std::numeric_limits<float>::infinity());
      const at::Tensor mixed = scores.softmax(-1).bmm(context(in.value_pool, in.values));
      results.push_back(mixed.view({heads, count, -1}).transpose(0, 1).reshape({count, -1}));
    }
    return at::cat(results).to(in.queries.scalar_type());
  }

 private:
  // Consecutive queries of one segment.
  struct Group {
    int64_t first_query;
    at::Tensor pages;   // The cached part of their context.
    at::Tensor rows;    // The part that is in this pass.
    at::Tensor hidden;  // [queries, rows]: true where a row comes after the query.
  };

  std::vector<Group> groups_;
};

}  // namespace

at::Tensor IndexTensor(std::span<const int32_t> values, c10::Device device) {
  return at::from_blob(const_cast<int32_t*>(values.data()), {std::ssize(values)}, at::kInt)
      .to(device, at::kLong);
}

at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  return x.mul(x.square().mean(-1, /*keepdim=*/true).add(epsilon).rsqrt()).mul(weight);
}

std::unique_ptr<Linear> Kernels::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  return std::make_unique<PlainLinear>(weight.to(device_, dtype_),
                                       bias.defined() ? bias.to(device_, at::kFloat) : bias);
}

at::Tensor Kernels::AddNorm(const at::Tensor& residual, const at::Tensor& update,
                            const at::Tensor& weight, float epsilon) {
  if (update.defined()) residual.add_(update);
  return RmsNorm(residual, weight, epsilon).to(dtype_);
}

at::Tensor Kernels::NormRope(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                             const at::Tensor& cos, const at::Tensor& sin) {
  const std::vector<at::Tensor> halves =
      (norm_weight.defined() ? RmsNorm(x, norm_weight, epsilon) : x).chunk(2, -1);
  const at::Tensor c = cos.unsqueeze(1);
  const at::Tensor s = sin.unsqueeze(1);
  return at::cat({halves[0].mul(c).sub(halves[1].mul(s)), halves[1].mul(c).add(halves[0].mul(s))},
                 -1)
      .to(dtype_);
}

at::Tensor Kernels::SwiGlu(const at::Tensor& gate, const at::Tensor& up) {
  return at::silu(gate).mul_(up).to(dtype_);
}

std::unique_ptr<TreeAttention> Kernels::PlanAttention(const PackedPass& pass,
                                                      std::span<const int32_t> query_rows) {
  return std::make_unique<PlainAttention>(pass, query_rows, device_);
}

}  // namespace canvass
