// Sends a pass's tables to the GPU in one copy, and replays passes with a known key as graphs.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "worker/kernels/cuda/gpu.h"
#include "worker/kernels/cuda/paths.h"
#include "worker/kernels/pass_runner.h"

namespace canvass::cuda {

// The tables lie end to end in one buffer, so passes whose tables have the same sizes find them at
// the same addresses. Those sizes are the pass's graph key. Both arguments must outlive this.
class GraphRunner final : public PassRunner {
 public:
  // A graph key is captured when it is seen for this time.
  static constexpr int kSightings = 3;

  GraphRunner(Gpu& gpu, Paths& paths);

  void Begin(bool replayable) override;
  void AddToGraphKey(int64_t number) override { key_.push_back(number); }
  at::Tensor Upload(const at::Tensor& table) override;
  at::Tensor Run(absl::FunctionRef<at::Tensor()> compute) override;
  int64_t PaddedRows(int64_t rows) const override;
  int64_t Padded(int64_t count, int64_t least) const override;
  void ReleaseMemory() override;
  std::optional<GpuStatus> Status() const override;

  // Keeps this pass out of the graphs, since what it launches depends on more than its graph key.
  void Forgo() { replayable_ = false; }

 private:
  struct Known {
    int sightings = 0;
    int64_t last_seen = 0;
    std::unique_ptr<Gpu::Graph> graph;
    at::Tensor result;  // Where the graph leaves it.
  };

  Known& Sight();
  bool Capture(Known& known, absl::FunctionRef<at::Tensor()> compute, const at::Tensor& expected);
  at::Tensor Download(const at::Tensor& result);

  Gpu& gpu_;
  Paths& paths_;
  at::Tensor host_, device_;  // Bytes.
  int64_t staged_bytes_ = 0;
  bool staging_ = false;
  bool replayable_ = false;
  std::vector<int64_t> key_;
  std::map<std::vector<int64_t>, Known> known_;
  std::atomic<int64_t> eager_passes_ = 0, graph_passes_ = 0;
};

// How far `actual` is from `expected`, as a share of the root mean square of `expected` plus the
// number's own size. Infinite if their shapes differ or either has a NaN.
double Discrepancy(const at::Tensor& actual, const at::Tensor& expected);

}  // namespace canvass::cuda
