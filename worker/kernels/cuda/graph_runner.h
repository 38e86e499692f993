// Sends a pass's tables to the GPU in one copy, and replays small passes as graphs.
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
  GraphRunner(Gpu& gpu, Paths& paths);

  void Begin(PackedPass& pass, bool replayable) override;
  void AddToGraphKey(int64_t number) override { key_.push_back(number); }
  at::Tensor Upload(const at::Tensor& table) override;
  at::Tensor Run(absl::FunctionRef<at::Tensor()> compute) override;
  int64_t pieces() const override { return pieces_; }
  std::vector<int> GraphRows() const override;
  void CaptureGraphs(absl::FunctionRef<void()> work) override;
  void ReleaseMemory() override { gpu_.Trim(); }
  std::optional<GpuStatus> Status() const override;

  // Uploads `values` as int32, in rows of `width`.
  at::Tensor Table(std::span<const int32_t> values, int64_t width = 1);
  // Call it before anything that the graphs refer to is freed.
  void DropGraphs();

 private:
  struct Captured {
    std::unique_ptr<Gpu::Graph> graph;
    at::Tensor result;  // Where the graph leaves it.
  };

  void Capture(absl::FunctionRef<at::Tensor()> compute, const at::Tensor& expected);
  at::Tensor Download(const at::Tensor& result);

  Gpu& gpu_;
  Paths& paths_;
  at::Tensor host_, device_;  // Bytes.
  int64_t staged_bytes_ = 0;
  bool staging_ = false;
  bool capturing_ = false;
  int64_t pieces_ = 0;
  std::vector<int64_t> key_;
  std::map<std::vector<int64_t>, Captured> graphs_;
  std::atomic<int64_t> num_graphs_ = 0, eager_passes_ = 0, graph_passes_ = 0;
};

}  // namespace canvass::cuda
