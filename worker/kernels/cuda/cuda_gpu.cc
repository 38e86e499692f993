// A real GPU, through CUDA libtorch.
#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "absl/cleanup/cleanup.h"
#include "common/base/resources.h"
#include "common/base/status.h"
#include "worker/kernels/cuda/cublas_product.h"
#include "worker/kernels/cuda/gpu.h"
#include "worker/kernels/cuda/launch.h"

namespace canvass::cuda {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

// libtorch's own class leaves the allocator in capture mode if a capture fails.
class CudaGraph final : public Gpu::Graph {
 public:
  CudaGraph(c10::cuda::CUDAStream stream, std::shared_ptr<c10::MempoolId_t> pool)
      : stream_(stream), pool_(std::move(pool)) {}

  ~CudaGraph() override {
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
    if (holds_pool_) allocator::releasePool(stream_.device_index(), *pool_);
  }

  void Record(absl::FunctionRef<void()> work) {
    allocator::beginAllocateToPool(
        stream_.device_index(), *pool_,
        [own = stream_.stream()](cudaStream_t stream) { return stream == own; });
    holds_pool_ = true;
    cudaGraph_t graph = nullptr;
    const absl::Cleanup finish = [&] {
      allocator::endAllocateToPool(stream_.device_index(), *pool_);
      if (graph != nullptr) cudaGraphDestroy(graph);
    };
    // Thread-local, so that metrics can be read meanwhile.
    C10_CUDA_CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    try {
      work();
    } catch (...) {
      cudaStreamEndCapture(stream_, &graph);  // Or the stream would go on capturing.
      throw;
    }
    C10_CUDA_CHECK(cudaStreamEndCapture(stream_, &graph));
    C10_CUDA_CHECK(cudaGraphInstantiate(&executable_, graph, 0));
  }

  void Replay() override { C10_CUDA_CHECK(cudaGraphLaunch(executable_, stream_)); }

 private:
  c10::cuda::CUDAStream stream_;
  std::shared_ptr<c10::MempoolId_t> pool_;
  bool holds_pool_ = false;
  cudaGraphExec_t executable_ = nullptr;
};

class CudaGpu final : public Gpu {
 public:
  CudaGpu(c10::DeviceIndex index, const cudaDeviceProp& properties)
      : stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, index)),
        name_(properties.name),
        major_(properties.major),
        integrated_(properties.integrated != 0),
        product_(stream_.device()) {}

  c10::Device device() const override { return stream_.device(); }
  std::string name() const override { return name_; }
  void* stream() const override { return stream_.stream(); }
  bool has_grouped_products() const override { return major_ == 9 || major_ == 10; }

  void Attach() override {
    c10::cuda::set_device(stream_.device_index());
    c10::cuda::setCurrentCUDAStream(stream_);
  }

  void Launch(const Call& call) override { C10_CUDA_CHECK(cuda::Launch(call, stream_)); }
  void Multiply(const ProductCall& call) override { product_.Launch(call, stream_); }
  void Wait() override { stream_.synchronize(); }

  at::Tensor PinnedBytes(int64_t count) override {
    return at::empty({count}, at::TensorOptions(at::kByte).pinned_memory(true));
  }

  std::unique_ptr<Graph> Capture(absl::FunctionRef<void()> work) override {
    // A pool dies with its last graph, and its id may not be used again.
    std::shared_ptr<c10::MempoolId_t> pool = pool_.lock();
    if (pool == nullptr)
      pool_ = pool = std::make_shared<c10::MempoolId_t>(at::cuda::graph_pool_handle());
    auto graph = std::make_unique<CudaGraph>(stream_, pool);
    graph->Record(work);
    return graph;
  }

  GpuMemory Memory() const override {
    const c10::cuda::CUDAGuard guard(device());
    size_t free = 0;
    size_t total = 0;
    if (cudaMemGetInfo(&free, &total) != cudaSuccess) return {};
    const auto stats = allocator::getDeviceStats(stream_.device_index());
    // On unified memory, CUDA counts the page cache as used, and the weights' files have filled it.
    return {.unified = integrated_,
            .total = static_cast<int64_t>(total),
            .free = integrated_ ? AvailableMemoryBytes() : static_cast<int64_t>(free),
            .allocated = stats.allocated_bytes[0].current,
            .peak = stats.allocated_bytes[0].peak,
            .reserved = stats.reserved_bytes[0].current};
  }

  void Trim() override {
    cudaGetLastError();  // Forgets any error but one that has spoilt the context.
    Wait();
    allocator::emptyCache();
  }

 private:
  c10::cuda::CUDAStream stream_;
  std::string name_;
  int major_;
  bool integrated_;
  CublasProduct product_;
  std::weak_ptr<c10::MempoolId_t> pool_;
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
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
  return std::make_shared<CudaGpu>(static_cast<c10::DeviceIndex>(index), properties);
} catch (const c10::Error& error) {
  return absl::InternalError(
      absl::StrCat("cannot use GPU ", index, ": ", error.what_without_backtrace()));
}

}  // namespace canvass::cuda
