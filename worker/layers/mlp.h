// The gated feed-forward block.
#pragma once

#include <memory>

#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

class Mlp {
 public:
  Mlp(const MlpSpec& spec, int hidden_size, const Weights& weights)
      : kernels_(weights.kernels()),
        activation_(spec.activation),
        gate_(weights.Projection("gate_proj", spec.width, hidden_size, spec.bias)),
        up_(weights.Projection("up_proj", spec.width, hidden_size, spec.bias)),
        down_(weights.Projection("down_proj", hidden_size, spec.width, spec.bias)) {}

  // gate_up: [2 * width, hidden], the gate first. down: [hidden, width].
  Mlp(const MlpSpec& spec, const at::Tensor& gate_up, const at::Tensor& down, Kernels& kernels)
      : kernels_(kernels),
        activation_(spec.activation),
        gate_(kernels.MakeLinear(gate_up.narrow(0, 0, spec.width), {})),
        up_(kernels.MakeLinear(gate_up.narrow(0, spec.width, spec.width), {})),
        down_(kernels.MakeLinear(down, {})) {}

  // x: [rows, hidden], normed. Returns [rows, hidden] in f32.
  at::Tensor Apply(const at::Tensor& x) {
    return down_->Apply(kernels_.Gate(activation_, gate_->Apply(x), up_->Apply(x)));
  }

 private:
  Kernels& kernels_;
  Activation activation_;
  std::unique_ptr<Linear> gate_, up_, down_;
};

}  // namespace canvass
