// Sums tensors over the ranks that share a model.
#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "worker/parallel/group.h"

namespace at {
class Tensor;
}

namespace canvass {

// Until it joins a group, a process is rank 0 of 1 and a sum changes nothing. Not thread-safe.
class Collectives {
 public:
  // On a GPU, sums are queued on `stream`.
  Collectives(c10::Device device, void* stream) : device_(device), stream_(stream) {}

  // Call it before any layer is loaded.
  void Join(std::shared_ptr<Group> group) { group_ = std::move(group); }
  Rank rank() const { return group_ == nullptr ? Rank() : group_->rank(); }

  // Sums f32 `x` over the ranks, in place and in the order of the ranks.
  at::Tensor Sum(const at::Tensor& x);
  // How many sums this rank has taken part in.
  int64_t sums() const { return sums_; }

 private:
  void SumInRankOrder(const at::Tensor& x);

  c10::Device device_;
  void* stream_;
  std::shared_ptr<Group> group_;
  int64_t sums_ = 0;
};

}  // namespace canvass
