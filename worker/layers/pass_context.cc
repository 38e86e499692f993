#include "worker/layers/pass_context.h"

#include <ATen/ops/tensor.h>

#include <cmath>
#include <numeric>

namespace canvass {

PassContext::PassContext(const PackedPass& pass, Kernels& kernels, at::Tensor embeddings)
    : pass_(pass),
      kernels_(kernels),
      embeddings_(std::move(embeddings)),
      all_rows_(pass.tokens.size()),
      positions_(IndexTensor(pass.positions, kernels.device())),
      read_rows_(IndexTensor(pass.read_rows, kernels.device())),
      kept_rows_(IndexTensor(pass.kept_rows, kernels.device())),
      kept_pages_(IndexTensor(pass.kept_pages, kernels.device())) {
  std::iota(all_rows_.begin(), all_rows_.end(), 0);
}

std::span<const int32_t> PassContext::RowsOf(Rows rows) const {
  return rows == Rows::kAll ? all_rows_ : pass_.read_rows;
}

at::Tensor PassContext::Select(const at::Tensor& x, Rows rows) const {
  return x.size(0) == std::ssize(RowsOf(rows)) ? x : x.index_select(0, read_rows_);
}

at::Tensor PassContext::Bidirectional(Rows rows) {
  if (!bidirectional_.defined()) {
    std::vector<int32_t> flags;
    for (const PackedPass::Run& run : pass_.runs)
      flags.insert(flags.end(), run.num_rows, run.bidirectional ? 1 : 0);
    bidirectional_ = IndexTensor(flags, kernels_.device()).to(at::kBool).unsqueeze(1);
  }
  return Select(bidirectional_, rows);
}

void PassContext::Keep(const at::Tensor& x, const at::Tensor& pool) const {
  if (kept_rows_.numel() > 0) pool.index_copy_(0, kept_pages_, x.index_select(0, kept_rows_));
}

const PassContext::Angles& PassContext::KeyAngles(const Rope& rope, int lag) {
  Angles& angles = angles_[{&rope, lag}];
  if (!angles.cos.defined()) {
    const at::Tensor radians =
        positions_.sub(lag)
            .to(at::kFloat)
            .outer(at::tensor(at::ArrayRef(rope.frequencies), kernels_.device()));
    angles = {radians.cos().mul_(rope.scale), radians.sin().mul_(rope.scale)};
  }
  return angles;
}

PassContext::Angles PassContext::QueryAngles(const Rope& rope, Rows rows) {
  const Angles& all = KeyAngles(rope);
  Angles angles{Select(all.cos, rows), Select(all.sin, rows)};
  if (rope.growth == 0) return angles;
  std::vector<float> factors;
  for (const int32_t row : RowsOf(rows)) {
    const int periods = pass_.positions[row] / rope.growth_period;
    factors.push_back(1 + rope.growth * std::log1p(static_cast<float>(periods)));
  }
  const at::Tensor column = at::tensor(at::ArrayRef(factors), kernels_.device()).unsqueeze(1);
  return {angles.cos.mul(column), angles.sin.mul(column)};
}

const TreeAttention& PassContext::Attention(int window, Rows rows) {
  std::unique_ptr<TreeAttention>& plan = plans_[{window, rows}];
  if (plan == nullptr) plan = kernels_.PlanAttention(pass_, RowsOf(rows), window);
  return *plan;
}

const Lookback& PassContext::Taps(int taps, int dilation) {
  return lookbacks_.try_emplace({taps, dilation}, pass_, taps, dilation, kernels_.device())
      .first->second;
}

}  // namespace canvass
