// The block of a layer that works on each token alone.
#pragma once

#include <memory>
#include <optional>

#include "worker/layers/experts.h"
#include "worker/layers/mlp.h"

namespace canvass {

// An MLP; or routed experts, with or without a gated shared one. Reads the tensors under "mlp".
class FeedForward {
 public:
  FeedForward(const LayerSpec& spec, int hidden_size, const Weights& layer)
      : kernels_(layer.kernels()) {
    const Weights weights = layer.Under("mlp");
    if (!spec.experts) {
      mlp_.emplace(spec.mlp, hidden_size, weights);
      return;
    }
    router_ = weights.Projection("gate", spec.experts->count, hidden_size);
    experts_ = LoadExperts(*spec.experts, hidden_size, weights.Under("experts"));
    if (spec.mlp.width == 0) return;
    mlp_.emplace(spec.mlp, hidden_size, weights.Under("shared_expert"));
    shared_gate_ = weights.Projection("shared_expert_gate", 1, hidden_size);
  }

  // x: [rows, hidden], normed. Returns the update of `residual`, as Kernels::Update() does.
  at::Tensor Apply(const at::Tensor& x, const at::Tensor& residual) {
    return experts_ ? kernels_.collectives().Sum(OwnPart(x)) : mlp_->Update(x, residual);
  }

 private:
  at::Tensor OwnPart(const at::Tensor& x) {
    at::Tensor routed = experts_->Apply(x, router_->Apply(x));
    if (!mlp_) return routed;
    return routed.add_(
        mlp_->Apply(x).mul_(kernels_.Activate(Activation::kSigmoid, shared_gate_->Apply(x))));
  }

  Kernels& kernels_;
  std::optional<Mlp> mlp_;
  std::unique_ptr<Mixture> experts_;
  std::unique_ptr<Linear> router_, shared_gate_;
};

}  // namespace canvass
