#include "worker/layers/experts.h"

#include <string>

namespace canvass {

Experts::Experts(const ExpertsSpec& spec, int hidden_size, const Weights& weights,
                 at::Tensor scales)
    : spec_(spec), scales_(std::move(scales)) {
  if (!weights.Has("gate_up_proj") && !weights.Has("down_proj")) {
    for (int i = 0; i < spec.count; ++i) {
      experts_.emplace_back(spec.each, hidden_size, weights.Under(std::to_string(i)));
    }
    return;
  }
  const int64_t width = spec.each.width;
  const at::Tensor gate_up = weights.View("gate_up_proj", {spec.count, 2 * width, hidden_size});
  const at::Tensor down = weights.View("down_proj", {spec.count, hidden_size, width});
  for (int i = 0; i < spec.count; ++i) {
    experts_.emplace_back(spec.each, gate_up[i], down[i], weights.kernels());
  }
  weights.Release("gate_up_proj");
  weights.Release("down_proj");
}

at::Tensor Experts::Apply(const at::Tensor& x, const at::Tensor& scores) {
  auto [shares, chosen] = scores.softmax(1).topk(spec_.chosen);
  if (spec_.renormalize) shares.div_(shares.sum(1, /*keepdim=*/true));
  if (scales_.defined()) shares.mul_(scales_.take(chosen));

  // The choices, grouped by expert.
  const at::Tensor order = chosen.flatten().argsort(/*stable=*/true);
  const at::Tensor counts = chosen.flatten().bincount({}, spec_.count).cpu();
  const at::IntArrayRef sizes(counts.data_ptr<int64_t>(), spec_.count);
  const auto rows = order.floor_divide(spec_.chosen).split_with_sizes(sizes);
  const auto factors = shares.take(order).unsqueeze(1).split_with_sizes(sizes);

  at::Tensor sum = scores.new_zeros(x.sizes());
  for (int i = 0; i < spec_.count; ++i) {
    if (sizes[i] == 0) continue;
    sum.index_add_(0, rows[i], experts_[i].Apply(x.index_select(0, rows[i])).mul_(factors[i]));
  }
  return sum;
}

}  // namespace canvass
