#include "worker/layers/experts.h"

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

std::unique_ptr<Mixture> LoadExperts(const ExpertsSpec& spec, int hidden_size,
                                     const Weights& weights, at::Tensor scales) {
  const int64_t width = spec.each.width;
  at::Tensor gates_and_ups, downs;
  if (weights.Has("gate_up_proj") || weights.Has("down_proj")) {
    gates_and_ups = Stacked(weights, "gate_up_proj", {spec.count, 2 * width, hidden_size});
    downs = Stacked(weights, "down_proj", {spec.count, hidden_size, width});
  }
  const auto whole = [&](int i) -> ExpertWeights {
    if (downs.defined())
      return {gates_and_ups[i].slice(0, 0, width), gates_and_ups[i].slice(0, width), downs[i]};
    const Weights expert = weights.Under(std::to_string(i));
    return {expert.View("gate_proj.weight", {width, hidden_size}),
            expert.View("up_proj.weight", {width, hidden_size}),
            expert.View("down_proj.weight", {hidden_size, width})};
  };
  const auto read = [&, own = weights.rank().Columns(width)](int i) -> ExpertWeights {
    const auto [gate, up, down] = whole(i);
    return {Take(gate, {{own}}), Take(up, {{own}}), Take(down, {{own}}, 1)};
  };
  return weights.kernels().MakeMixture(
      {spec.count, read, std::move(scales), spec.each.activation, spec.chosen, spec.renormalize});
}

}  // namespace canvass
