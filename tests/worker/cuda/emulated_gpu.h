// A GPU made of CPU parts, as libtorch's spare device type.
#pragma once

#include <functional>
#include <vector>

#include "tests/worker/cuda/library_operators.h"
#include "worker/kernels/cuda/gpu.h"

namespace canvass {

// Operators run on the CPU, but refuse tensors of mixed devices as CUDA's do, and transfers are
// counted. Our kernels run in the harness. A graph repeats the recorded operators and launches on
// the same addresses. There may be only one at a time.
class EmulatedGpu final : public cuda::Gpu {
 public:
  static constexpr size_t kOtherLaunch = std::variant_npos;

  struct Counts {
    int uploads = 0;
    int host_reads = 0;  // Copies, scalars, and operators whose result's shape depends on data.
    int captures = 0;
    // Each of our kernels, products, operators and copies on the GPU, replayed or not. Our kernels
    // go by their index in cuda::Call, and the rest by kOtherLaunch.
    std::vector<size_t> launches;
    FlashBlocks flash;
  };

  explicit EmulatedGpu(int64_t capacity_bytes = 1 << 30);
  ~EmulatedGpu() override;

  c10::Device device() const override { return {c10::kPrivateUse1, 0}; }
  std::string name() const override { return "emulated GPU"; }
  void* stream() const override { return nullptr; }
  bool has_grouped_products() const override { return grouped_products; }
  void Attach() override {}
  void Launch(const cuda::Call& call) override;
  void Multiply(const cuda::ProductCall& call) override;
  void Wait() override;
  at::Tensor PinnedBytes(int64_t count) override;
  std::unique_ptr<Graph> Capture(absl::FunctionRef<void()> work) override;
  GpuMemory Memory() const override;
  void Trim() override {}

  // Since the last call.
  static Counts TakeCounts();

  bool grouped_products = true;
  bool computes = true;  // If not, launches are only counted, and logits are zero.

  // Faults to plant:
  std::function<void(cuda::Call&)> tamper;  // Sees each launch first.
  std::string wrong_operator;               // Its first result is doubled.
  bool replays_nothing = false;
  bool drops_an_input = false;  // In each product.
  int splits_sums_of_rows = 0;  // A product with this many rows is taken with split-K.
};

}  // namespace canvass
