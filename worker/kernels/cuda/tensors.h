// Tensors as the arguments of our kernels.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/kernels/cuda/gpu.h"

namespace canvass::cuda {

// Checks what a kernel cannot: that each tensor is laid out as it expects, and on its GPU.
class Arguments {
 public:
  explicit Arguments(const Gpu& gpu) : device_(gpu.device()) {}

  // Null for an undefined tensor.
  template <typename T = float>
  T* Of(const at::Tensor& tensor) const {
    return tensor.defined() ? Checked(tensor).data_ptr<T>() : nullptr;
  }

  Numbers NumbersOf(const at::Tensor& tensor) const {
    if (tensor.defined() && tensor.scalar_type() == at::kBFloat16)
      return {Checked(tensor).data_ptr(), true};
    return {Of(tensor), false};
  }

  // Rows that are each dense. Their numbers are null for an undefined tensor.
  Strided RowsOf(const at::Tensor& tensor) const {
    if (!tensor.defined()) return {};
    return {NumbersOf(tensor.narrow(0, 0, std::min<int64_t>(1, tensor.size(0)))), tensor.stride(0)};
  }

  // `pool` may be undefined.
  GatherCall::Array Gathering(const at::Tensor& fresh, const at::Tensor& pool,
                              const at::Tensor& sources, const at::Tensor& out) const {
    return {NumbersOf(fresh).data,
            NumbersOf(pool).data,
            NumbersOf(out).data,
            Of<int32_t>(sources),
            static_cast<int>(sources.numel()),
            static_cast<int>(out.stride(0) * out.element_size() / 2)};
  }

 private:
  at::Tensor Checked(const at::Tensor& tensor) const {
    TORCH_INTERNAL_ASSERT(tensor.device() == device_ && tensor.is_contiguous());
    return tensor;
  }

  c10::Device device_;
};

inline int SizeOf(const at::Tensor& tensor, int dim) { return static_cast<int>(tensor.size(dim)); }

// What the plain kernels need in place of a projected tensor.
inline at::Tensor DenseFloats(const at::Tensor& x) {
  return x.defined() ? x.to(at::kFloat).contiguous() : x;
}

}  // namespace canvass::cuda
