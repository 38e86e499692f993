// Tensors as the vector kernels see them.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

inline Numbers NumbersOf(const at::Tensor& tensor) {
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous());
  return {tensor.data_ptr(), tensor.scalar_type() == at::kBFloat16};
}

// Null for an undefined tensor.
inline float* FloatsOf(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous());
  return tensor.data_ptr<float>();
}

}  // namespace canvass::cpu
