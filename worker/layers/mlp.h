// The gated feed-forward block.
#pragma once

#include <memory>

#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

// Each rank holds some of its columns.
class Mlp {
 public:
  Mlp(const MlpSpec& spec, int hidden_size, const Weights& weights)
      : kernels_(weights.kernels()), activation_(spec.activation) {
    const Slice own = weights.rank().Columns(spec.width);
    std::unique_ptr<Linear> gate =
        weights.Outputs("gate_proj", spec.width, hidden_size, {{own}}, spec.bias);
    gate_and_up_ = kernels_.Join(
        std::move(gate), weights.Outputs("up_proj", spec.width, hidden_size, {{own}}, spec.bias));
    down_ = weights.Inputs("down_proj", hidden_size, spec.width, own, spec.bias);
  }

  // x: [rows, hidden], normed. Returns this rank's part of the sum: [rows, hidden] in f32.
  at::Tensor Apply(const at::Tensor& x) { return down_->Apply(Hidden(x)); }

  // The whole sum, as Kernels::Update() gives it.
  at::Tensor Update(const at::Tensor& x, const at::Tensor& residual) {
    return kernels_.Update(*down_, Hidden(x), residual);
  }

 private:
  at::Tensor Hidden(const at::Tensor& x) {
    return kernels_.GatedProducts(activation_, *gate_and_up_, x);
  }

  Kernels& kernels_;
  Activation activation_;
  std::unique_ptr<JoinedLinear> gate_and_up_;
  std::unique_ptr<Linear> down_;
};

}  // namespace canvass
