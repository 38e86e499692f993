// A mixture of experts that runs them one by one.
#include "worker/kernels/kernels.h"

namespace canvass {
namespace {

class PlainMixture final : public Mixture {
 public:
  PlainMixture(const MixtureWeights& weights, Kernels& kernels)
      : kernels_(kernels),
        scales_(weights.scales),
        activation_(weights.activation),
        chosen_(weights.chosen),
        renormalize_(weights.renormalize) {
    for (int i = 0; i < weights.experts; ++i) {
      const ExpertWeights expert = weights.read(i);
      std::unique_ptr<Linear> gate = kernels.MakeLinear(expert.gate, {});
      gates_and_ups_.push_back(kernels.Join(std::move(gate), kernels.MakeLinear(expert.up, {})));
      downs_.push_back(kernels.MakeLinear(expert.down, {}));
    }
  }

  at::Tensor Apply(const at::Tensor& x, const at::Tensor& scores) override {
    auto [shares, chosen] = scores.softmax(1).topk(chosen_);
    if (renormalize_) shares.div_(shares.sum(1, /*keepdim=*/true));
    if (scales_.defined()) shares.mul_(scales_.take(chosen));

    // The choices, grouped by expert.
    const at::Tensor order = chosen.flatten().argsort(/*stable=*/true);
    const at::Tensor counts = chosen.flatten().bincount({}, std::ssize(downs_)).cpu();
    const at::IntArrayRef sizes(counts.data_ptr<int64_t>(), downs_.size());
    const auto rows = order.floor_divide(chosen_).split_with_sizes(sizes);
    const auto factors = shares.take(order).unsqueeze(1).split_with_sizes(sizes);

    at::Tensor sum = shares.new_zeros(x.sizes());
    for (size_t i = 0; i < downs_.size(); ++i) {
      if (sizes[i] == 0) continue;
      const at::Tensor inner =
          kernels_.GatedProducts(activation_, *gates_and_ups_[i], x.index_select(0, rows[i]));
      sum.index_add_(0, rows[i], downs_[i]->Apply(inner).mul_(factors[i]));
    }
    return sum;
  }

 private:
  Kernels& kernels_;
  at::Tensor scales_;
  Activation activation_;
  int chosen_;
  bool renormalize_;
  std::vector<std::unique_ptr<JoinedLinear>> gates_and_ups_;
  std::vector<std::unique_ptr<Linear>> downs_;
};

}  // namespace

std::unique_ptr<Mixture> Kernels::MakeMixture(const MixtureWeights& weights) {
  return std::make_unique<PlainMixture>(weights, *this);
}

}  // namespace canvass
