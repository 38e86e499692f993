#include "worker/kernels/collectives.h"

#include <ATen/core/Tensor.h>

namespace canvass {

at::Tensor Collectives::Sum(const at::Tensor& x) {
  TORCH_INTERNAL_ASSERT(x.is_contiguous() && x.device() == device_);
  if (group_ != nullptr) group_->Sum(x.data_ptr<float>(), x.numel(), stream_);
  ++sums_;
  return x;
}

}  // namespace canvass
