// Turns stored tensors into the parts of a layer.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>

#include "worker/kernels/kernels.h"
#include "worker/layers/safetensors.h"

namespace canvass {

// The tensors under one name prefix. A tensor that is missing, misshapen or not a float type throws
// std::invalid_argument, which names it. `tensors` and `kernels` must outlive this.
class Weights {
 public:
  Weights(const StoredTensors& tensors, Kernels& kernels, std::string prefix = "")
      : tensors_(tensors), kernels_(kernels), prefix_(std::move(prefix)) {}

  // The tensors under "name.".
  Weights Under(const std::string& name) const {
    return {tensors_, kernels_, prefix_ + name + "."};
  }
  bool Has(const std::string& name) const { return tensors_.contains(prefix_ + name + ".weight"); }
  Kernels& kernels() const { return kernels_; }

  // Each of these reads "name.weight".

  // For gathering rows. On the CPU it stays in the file, in the file's type.
  at::Tensor Table(const std::string& name, int64_t rows, int64_t width) const;
  // In f32.
  at::Tensor Norm(const std::string& name, int64_t width) const;
  // Releases the file's pages afterwards, so that the weights are not in memory twice.
  std::unique_ptr<Linear> Projection(const std::string& name, int64_t outputs, int64_t inputs,
                                     bool bias) const;

 private:
  at::Tensor View(const std::string& name, at::IntArrayRef shape) const;

  const StoredTensors& tensors_;
  Kernels& kernels_;
  std::string prefix_;
};

}  // namespace canvass
