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
  return weights.kernels().MakeMixture({std::move(gates), std::move(ups), std::move(downs),
                                        std::move(scales), spec.each.activation, spec.chosen,
                                        spec.renormalize});
}

}  // namespace canvass
