// RMSNorm with its weight.
#pragma once

#include <ATen/ops/ones.h>

#include <string>

#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

class Norm {
 public:
  Norm(at::Tensor weight, float epsilon, Kernels& kernels)
      : kernels_(&kernels), weight_(std::move(weight)), epsilon_(epsilon) {}

  // Reads "name.weight". It holds `groups` weights of `width`, for groups normed one by one.
  Norm(const DecoderSpec& model, const Weights& weights, const std::string& name, int64_t width,
       int64_t groups = 1)
      : Norm(weights.Floats(name + ".weight", {groups * width})
                 .add(model.norm_offset)
                 .view({groups, width}),
             model.norm_epsilon, weights.kernels()) {}

  static Norm Weightless(const DecoderSpec& model, int64_t width, Kernels& kernels) {
    return {at::ones({width}, kernels.device()), model.norm_epsilon, kernels};
  }

  // Adds `update` (if defined) to `residual` in place, and returns the sum's norm as dtype.
  at::Tensor Add(const at::Tensor& residual, const at::Tensor& update = {}) const {
    return kernels_->AddNorm(residual, update, weight_, epsilon_);
  }

  // The norm of each group of f32 `x`, in f32 and of the same shape. May overwrite `x`.
  at::Tensor Overwrite(const at::Tensor& x) const {
    return kernels_->Norm(x.view({x.size(0), -1, weight_.size(-1)}), weight_, epsilon_)
        .view(x.sizes());
  }

  const at::Tensor& weight() const { return weight_; }
  float epsilon() const { return epsilon_; }

 private:
  Kernels* kernels_;
  at::Tensor weight_;
  float epsilon_;
};

}  // namespace canvass
