#include "worker/layers/experts.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include <string>

namespace canvass {
namespace {

// Qwen3-VL's published checkpoints store each expert's matrix transposed. As in `transformers`, the
// shape tells which it is.
at::Tensor Stacked(const Weights& weights, const std::string& name,
                   const std::vector<int64_t>& shape) {
  const std::vector<int64_t> transposed = {shape[0], shape[2], shape[1]};
  const StoredTensor* stored = weights.Find(name).tensor;
  if (stored == nullptr || stored->shape == shape || stored->shape != transposed)
    return weights.View(name, shape);
  return weights.View(name, transposed).transpose(1, 2).contiguous();
}

}  // namespace

Experts::Experts(const ExpertsSpec& spec, int hidden_size, const Weights& weights,
                 at::Tensor scales)
    : spec_(spec), kernels_(weights.kernels()), scales_(std::move(scales)) {
  const int64_t width = spec.each.width;
  std::vector<at::Tensor> gates, ups, downs;
  const bool stacked = weights.Has("gate_up_proj") || weights.Has("down_proj");
  if (stacked) {
    const at::Tensor gate_up =
        Stacked(weights, "gate_up_proj", {spec.count, 2 * width, hidden_size});
    gates = gate_up.narrow(1, 0, width).unbind();
    ups = gate_up.narrow(1, width, width).unbind();
    downs = Stacked(weights, "down_proj", {spec.count, hidden_size, width}).unbind();
  }
  const Slice own = weights.rank().Columns(width);
  for (int i = 0; i < spec.count; ++i) {
    if (!stacked) {
      gates.push_back(weights.View(std::to_string(i) + ".gate_proj.weight", {width, hidden_size}));
      ups.push_back(weights.View(std::to_string(i) + ".up_proj.weight", {width, hidden_size}));
      downs.push_back(weights.View(std::to_string(i) + ".down_proj.weight", {hidden_size, width}));
    }
    gates[i] = Take(gates[i], {{own}});
    ups[i] = Take(ups[i], {{own}});
    downs[i] = Take(downs[i], {{own}}, 1);
  }

  gate_ = kernels_.MakeGroupedLinear(gates);
  up_ = kernels_.MakeGroupedLinear(ups);
  down_ = kernels_.MakeGroupedLinear(downs);
  for (int i = 0; gate_ == nullptr && i < spec.count; ++i) {
    experts_.emplace_back(spec.each.activation, gates[i], ups[i], downs[i], kernels_);
  }
}

at::Tensor Experts::Apply(const at::Tensor& x, const at::Tensor& scores) {
  auto [shares, chosen] = scores.softmax(1).topk(spec_.chosen);
  if (spec_.renormalize) shares.div_(shares.sum(1, /*keepdim=*/true));
  if (scales_.defined()) shares.mul_(scales_.take(chosen));
  return gate_ == nullptr ? OneByOne(x, shares, chosen) : Grouped(x, shares, chosen);
}

// With no read on the host.
at::Tensor Experts::Grouped(const at::Tensor& x, const at::Tensor& shares,
                            const at::Tensor& chosen) {
  const auto [sorted, order] = chosen.flatten().sort(/*stable=*/true, 0, /*descending=*/false);
  const at::Tensor ends = at::searchsorted(sorted, at::arange(spec_.count, sorted.options()),
                                           /*out_int32=*/true, /*right=*/true);
  const at::Tensor rows = x.index_select(0, order.floor_divide(spec_.chosen));
  const at::Tensor outputs = down_->Apply(
      kernels_.Gate(spec_.each.activation, gate_->Apply(rows, ends), up_->Apply(rows, ends)), ends);
  return outputs.new_empty(outputs.sizes())
      .index_copy_(0, order, outputs)
      .view({x.size(0), spec_.chosen, -1})
      .mul_(shares.unsqueeze(2))
      .sum(1);
}

at::Tensor Experts::OneByOne(const at::Tensor& x, const at::Tensor& shares,
                             const at::Tensor& chosen) {
  // The choices, grouped by expert.
  const at::Tensor order = chosen.flatten().argsort(/*stable=*/true);
  const at::Tensor counts = chosen.flatten().bincount({}, spec_.count).cpu();
  const at::IntArrayRef sizes(counts.data_ptr<int64_t>(), spec_.count);
  const auto rows = order.floor_divide(spec_.chosen).split_with_sizes(sizes);
  const auto factors = shares.take(order).unsqueeze(1).split_with_sizes(sizes);

  at::Tensor sum = shares.new_zeros(x.sizes());
  for (int i = 0; i < spec_.count; ++i) {
    if (sizes[i] == 0) continue;
    sum.index_add_(0, rows[i], experts_[i].Apply(x.index_select(0, rows[i])).mul_(factors[i]));
  }
  return sum;
}

}  // namespace canvass
