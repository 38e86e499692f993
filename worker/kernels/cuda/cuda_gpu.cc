// A real GPU, through CUDA libtorch.
#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "common/base/status.h"
#include "worker/kernels/cuda/gpu.h"
#include "worker/kernels/cuda/launch.h"

namespace canvass::cuda {
namespace {

struct CudaGraph final : Gpu::Graph {
  void Replay() override { graph.replay(); }

  std::shared_ptr<at::cuda::MempoolId_t> pool;
  at::cuda::CUDAGraph graph;
};

class CudaGpu final : public Gpu {
 public:
  CudaGpu(c10::DeviceIndex index, const cudaDeviceProp& properties)
      : stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, index)),
        name_(properties.name),
        major_(properties.major) {}

  c10::Device device() const override { return stream_.device(); }
  std::string name() const override { return name_; }
  void* stream() const override { return stream_.stream(); }
  bool has_grouped_products() const override { return major_ == 9 || major_ == 10; }

  void Attach() override {
    c10::cuda::set_device(stream_.device_index());
    c10::cuda::setCurrentCUDAStream(stream_);
  }

  void Launch(const Call& call) override { C10_CUDA_CHECK(cuda::Launch(call, stream_)); }
  void Wait() override { stream_.synchronize(); }

  std::unique_ptr<Graph> Capture(absl::FunctionRef<void()> work) override {
    auto captured = std::make_unique<CudaGraph>();
    // A pool dies with its last graph, and its id may not be used again.
    captured->pool = pool_.lock();
    if (captured->pool == nullptr) {
      captured->pool = std::make_shared<at::cuda::MempoolId_t>(at::cuda::graph_pool_handle());
      pool_ = captured->pool;
    }
    // Thread-local, so that metrics can be read meanwhile.
    captured->graph.capture_begin(*captured->pool, cudaStreamCaptureModeThreadLocal);
    try {
      work();
    } catch (...) {
      captured->graph.capture_end();  // Or the stream would go on capturing.
      throw;
    }
    captured->graph.capture_end();
    return captured;
  }

  GpuMemory Memory() const override {
    const c10::cuda::CUDAGuard guard(device());
    size_t free = 0;
    size_t total = 0;
    if (cudaMemGetInfo(&free, &total) != cudaSuccess) return {};
    const auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(stream_.device_index());
    return {.total = static_cast<int64_t>(total),
            .free = static_cast<int64_t>(free),
            .allocated = stats.allocated_bytes[0].current,
            .peak = stats.allocated_bytes[0].peak,
            .reserved = stats.reserved_bytes[0].current};
  }

  void Trim() override {
    cudaGetLastError();  // Forgets any error but one that has spoilt the context.
    Wait();
    c10::cuda::CUDACachingAllocator::emptyCache();
  }

 private:
  c10::cuda::CUDAStream stream_;
  std::string name_;
  int major_;
  std::weak_ptr<at::cuda::MempoolId_t> pool_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Gpu>> OpenGpu(int index) try {
  cudaDeviceProp properties{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
  if (properties.major < 8) {
    return Invalid("GPU ", index, " (", properties.name, ") has compute capability ",
                   properties.major, ".", properties.minor, "; 8.0 or more is needed");
  }
  at::globalContext().lazyInitDevice(c10::kCUDA);
  return std::make_shared<CudaGpu>(static_cast<c10::DeviceIndex>(index), properties);
} catch (const c10::Error& error) {
  return absl::InternalError(
      absl::StrCat("cannot use GPU ", index, ": ", error.what_without_backtrace()));
}

}  // namespace canvass::cuda
