// Tensors as the arguments of our kernels.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/kernels/cuda/gpu.h"

namespace canvass::cuda {

// Checks what a kernel cannot: that each tensor is dense and on its GPU.
class Arguments {
 public:
  explicit Arguments(const Gpu& gpu) : device_(gpu.device()) {}

  // Null for an undefined tensor.
  template <typename T = float>
  T* Of(const at::Tensor& tensor) const {
    return tensor.defined() ? Checked(tensor).data_ptr<T>() : nullptr;
  }

  Numbers NumbersOf(const at::Tensor& tensor) const {
    if (tensor.scalar_type() == at::kBFloat16) return {Checked(tensor).data_ptr(), true};
    return {Of(tensor), false};
  }

 private:
  at::Tensor Checked(const at::Tensor& tensor) const {
    TORCH_INTERNAL_ASSERT(tensor.device() == device_ && tensor.is_contiguous());
    return tensor;
  }

  c10::Device device_;
};

inline int SizeOf(const at::Tensor& tensor, int dim) { return static_cast<int>(tensor.size(dim)); }

}  // namespace canvass::cuda
