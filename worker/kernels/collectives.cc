#include "worker/kernels/collectives.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/constant_pad_nd.h>

namespace canvass {

// A library would add each number in an order that depends on its place in the pass. Here each rank
// adds up one share of the numbers, and sends the sums to all.
void Collectives::SumInRankOrder(const at::Tensor& x) {
  const int64_t ranks = rank().count;
  const int64_t share = (x.numel() + ranks - 1) / ranks;
  const at::Tensor padded = at::constant_pad_nd(x, {0, ranks * share - x.numel()});
  const at::Tensor parts = x.new_empty({ranks, share});
  group_->Exchange(padded.data_ptr<float>(), /*scatter=*/true, parts.data_ptr<float>(), share,
                   stream_);
  for (int64_t i = 1; i < ranks; ++i) parts[0].add_(parts[i]);
  group_->Exchange(parts.data_ptr<float>(), /*scatter=*/false, padded.data_ptr<float>(), share,
                   stream_);
  x.copy_(padded.narrow(0, 0, x.numel()));
}

at::Tensor Collectives::Sum(const at::Tensor& x) {
  TORCH_INTERNAL_ASSERT(x.is_contiguous() && x.device() == device_);
  // Two numbers have one sum in either order.
  if (rank().count == 2) group_->Sum(x.data_ptr<float>(), x.numel(), stream_);
  if (rank().count > 2) SumInRankOrder(x.view(-1));
  ++sums_;
  return x;
}

}  // namespace canvass
