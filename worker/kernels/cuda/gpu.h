// What our code needs of a GPU beyond libtorch's operators. The tests emulate one.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/kernels/cuda/calls.h"
#include "worker/kernels/status.h"

namespace canvass::cuda {

// All work goes to one stream. Failures throw. Only Memory() is thread-safe.
class Gpu {
 public:
  class Graph {
   public:
    virtual ~Graph() = default;
    virtual void Replay() = 0;
  };

  virtual ~Gpu() = default;

  virtual c10::Device device() const = 0;
  virtual std::string name() const = 0;
  virtual void* stream() const = 0;
  // Whether libtorch multiplies groups here without reading their sizes on the host.
  virtual bool has_grouped_products() const = 0;

  // Sends the calling thread's libtorch operators to this GPU's stream.
  virtual void Attach() = 0;
  virtual void Launch(const Call& call) = 0;
  // Each sum is taken in one piece, so that its order does not depend on the number of rows.
  virtual void Multiply(const ProductCall& call) = 0;
  virtual void Wait() = 0;
  // Bytes on the host that can be copied to the GPU without waiting.
  virtual at::Tensor PinnedBytes(int64_t count) = 0;
  // Records what `work` launches, which may not wait for the GPU. Graphs share their memory, so
  // what one leaves lasts only until another is replayed.
  virtual std::unique_ptr<Graph> Capture(absl::FunctionRef<void()> work) = 0;

  virtual GpuMemory Memory() const = 0;
  // Gives back the free blocks that the allocator keeps, apart from those of graphs.
  // Throws if the GPU is of no more use.
  virtual void Trim() = 0;
};

// Exists only in a CUDA build.
absl::StatusOr<std::shared_ptr<Gpu>> OpenGpu(int index);

}  // namespace canvass::cuda
