#include "worker/layers/pass_context.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <numeric>

namespace canvass {

PassContext::PassContext(const PackedPass& pass, Kernels& kernels)
    : pass_(pass),
      kernels_(kernels),
      all_rows_(pass.tokens.size()),
      tokens_(kernels.runner().Indices(pass.tokens)),
      positions_(kernels.runner().Indices(pass.positions)),
      read_rows_(kernels.runner().Indices(pass.read_rows)) {
  std::iota(all_rows_.begin(), all_rows_.end(), 0);
  std::vector<int32_t> flags;
  for (const PackedPass::Run& run : pass.runs) {
    flags.insert(flags.end(), run.num_rows, run.bidirectional ? 1 : 0);
  }
  bidirectional_ = kernels.runner().Indices(flags);

  std::vector<Page> page_of_row(all_rows_.size(), -1);
  for (size_t i = 0; i < pass.kept_rows.size(); ++i) {
    page_of_row[pass.kept_rows[i]] = pass.kept_pages[i];
  }
  page_of_row_ = kernels.runner().Indices(page_of_row);
}

void PassContext::Plan(const LayerSpec& layer, Rows rows) {
  if (layer.ngrams) Taps(layer.ngrams->conv_taps, layer.ngrams->longest);
  if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
    Frequencies(*attention->rope);
    if (attention->indexer) Taps(attention->indexer->group_size);
    if (!RowsOf(rows).empty()) Attention(*attention, rows);
  } else {
    Taps(std::get<DeltaNetSpec>(layer.mixer).conv_taps);
    Delta();
  }
}

std::span<const int32_t> PassContext::RowsOf(Rows rows) const {
  return rows == Rows::kAll ? all_rows_ : pass_.read_rows;
}

at::Tensor PassContext::Select(const at::Tensor& x, Rows rows) const {
  return x.size(0) == std::ssize(RowsOf(rows)) ? x : x.index_select(0, read_rows_);
}

at::Tensor PassContext::Bidirectional(Rows rows) {
  at::Tensor& flags = computed_.bidirectional;
  if (!flags.defined()) flags = bidirectional_.to(at::kBool).unsqueeze(1);
  return Select(flags, rows);
}

const at::Tensor& PassContext::Frequencies(const Rope& rope) {
  at::Tensor& table = frequencies_[&rope];
  if (!table.defined())
    table = kernels_.runner().Upload(at::tensor(at::ArrayRef(rope.frequencies)));
  return table;
}

const PassContext::Angles& PassContext::KeyAngles(const Rope& rope, int lag) {
  Angles& angles = computed_.key_angles[{&rope, lag}];
  if (!angles.cos.defined()) {
    const at::Tensor radians = positions_.sub(lag).to(at::kFloat).outer(Frequencies(rope));
    angles = {radians.cos().mul_(rope.scale), radians.sin().mul_(rope.scale)};
  }
  return angles;
}

const PassContext::Angles& PassContext::QueryAngles(const Rope& rope, Rows rows) {
  Angles& angles = computed_.query_angles[{&rope, rows}];
  if (angles.cos.defined()) return angles;
  const Angles& all = KeyAngles(rope);
  angles = {Select(all.cos, rows), Select(all.sin, rows)};
  if (rope.growth == 0) return angles;
  // In f64, where libtorch's vector and scalar versions round to the same f32.
  const at::Tensor periods =
      Select(positions_, rows).floor_divide(rope.growth_period).to(at::kDouble);
  const at::Tensor column = periods.log1p().mul_(rope.growth).add_(1).to(at::kFloat).unsqueeze(1);
  return angles = {angles.cos.mul(column), angles.sin.mul(column)};
}

const TreeAttention& PassContext::Attention(const AttentionSpec& spec, Rows rows) {
  std::unique_ptr<TreeAttention>& plan = plans_[{spec.window, spec.head_dim, rows}];
  if (plan == nullptr)
    plan = kernels_.PlanAttention(pass_, RowsOf(rows), spec.window, spec.head_dim);
  return *plan;
}

const Lookback& PassContext::Taps(int taps, int dilation) {
  return lookbacks_.try_emplace({taps, dilation}, pass_, taps, dilation, kernels_.runner())
      .first->second;
}

const DeltaPlan& PassContext::Delta() {
  if (!delta_) delta_ = kernels_.PlanDeltaRule(pass_);
  return *delta_;
}

}  // namespace canvass
