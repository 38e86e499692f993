// The tensors behind the prefix cache, sized together to fit its byte budget.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace canvass {

// Layers ask for their pools as they load. The pools are empty until Allocate().
class CachePools {
 public:
  struct Sizes {
    int num_pages = 0;
    int num_snapshots = 0;
    int snapshot_interval = 0;
  };

  explicit CachePools(c10::Device device) : device_(device) {}

  // [pages, shape...]
  at::Tensor PerPage(at::IntArrayRef shape, c10::ScalarType dtype);
  // [slots, shape...]
  at::Tensor PerSnapshot(at::IntArrayRef shape, c10::ScalarType dtype = at::kFloat);
  // The same, but on the host whatever the device.
  at::Tensor PerSnapshotOnHost(at::IntArrayRef shape, c10::ScalarType dtype);

  // In the order in which they were asked for.
  const std::vector<at::Tensor>& page_pools() const { return pages_.pools; }

  // Snapshots, if any layer has them, get half of the budget. The pools are left uninitialised, so
  // on the CPU they take memory only as they are used. Throws std::invalid_argument if the budget
  // is too small.
  Sizes Allocate(int64_t budget_bytes);

 private:
  struct Kind {
    std::vector<at::Tensor> pools;
    int64_t bytes = 0;  // Of one entry in them all.
  };

  static at::Tensor Add(Kind& kind, at::IntArrayRef shape, c10::ScalarType dtype,
                        c10::Device device);

  c10::Device device_;
  Kind pages_, snapshots_;
};

}  // namespace canvass
