#include "worker/kernels/pass_runner.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

namespace canvass {

at::Tensor PassRunner::Upload(const at::Tensor& table) { return table.to(device_); }

at::Tensor PassRunner::Indices(std::span<const int32_t> values) {
  return Upload(IndexTensor(values, at::kCPU));
}

at::Tensor PassRunner::Run(absl::FunctionRef<at::Tensor()> compute) { return compute().cpu(); }

at::Tensor IndexTensor(std::span<const int32_t> values, c10::Device device) {
  return at::from_blob(const_cast<int32_t*>(values.data()), {std::ssize(values)}, at::kInt)
      .to(device, at::kLong);
}

}  // namespace canvass
