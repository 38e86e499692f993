// Matrix products through cuBLASLt.
#pragma once

#include <ATen/core/Tensor.h>
#include <cublasLt.h>

#include "worker/kernels/cuda/calls.h"

namespace canvass::cuda {

// It owns its workspace, which graphs refer to. libtorch would free its own along with any graph.
class CublasProduct {
 public:
  // `device` must be the current one.
  explicit CublasProduct(c10::Device device);
  CublasProduct(const CublasProduct&) = delete;
  ~CublasProduct() { cublasLtDestroy(handle_); }

  // As Gpu::Multiply().
  void Launch(const ProductCall& call, cudaStream_t stream) const;

 private:
  at::Tensor workspace_;
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace canvass::cuda
