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
    gate_ = weights.Outputs("gate_proj", spec.width, hidden_size, {{own}}, spec.bias);
    up_ = weights.Outputs("up_proj", spec.width, hidden_size, {{own}}, spec.bias);
    down_ = weights.Inputs("down_proj", hidden_size, spec.width, own, spec.bias);
  }

  // gate, up: [width, hidden]. down: [hidden, width].
  Mlp(Activation activation, const at::Tensor& gate, const at::Tensor& up, const at::Tensor& down,
      Kernels& kernels)
      : kernels_(kernels),
        activation_(activation),
        gate_(kernels.MakeLinear(gate, {})),
        up_(kernels.MakeLinear(up, {})),
        down_(kernels.MakeLinear(down, {})) {}

  // x: [rows, hidden], normed. Returns this rank's part of the sum: [rows, hidden] in f32.
  at::Tensor Apply(const at::Tensor& x) {
    return down_->Apply(kernels_.GatedProducts(activation_, *gate_, *up_, x));
  }

 private:
  Kernels& kernels_;
  Activation activation_;
  std::unique_ptr<Linear> gate_, up_, down_;
};

}  // namespace canvass
