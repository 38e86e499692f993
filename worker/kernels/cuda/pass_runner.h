// Sends a pass's tables to the GPU in one copy, and replays passes of a familiar form as graphs.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "worker/kernels/cuda/gpu.h"
#include "worker/kernels/cuda/paths.h"

namespace canvass::cuda {

// The tables lie end to end in one buffer, so passes whose tables have the same sizes find them at
// the same addresses. Those sizes are the pass's form. Both arguments must outlive this.
class PassRunner {
 public:
  // A form is captured when it is seen for this time.
  static constexpr int kSightings = 3;

  PassRunner(Gpu& gpu, Paths& paths);

  // These four are Kernels::BeginPass(), NoteForm(), Upload() and RunPass().
  void Begin();
  void Note(int64_t number) { form_.push_back(number); }
  at::Tensor Upload(const at::Tensor& table);
  at::Tensor Run(absl::FunctionRef<at::Tensor()> compute);

  // Keeps this pass out of the graphs, since what it launches depends on more than its form.
  void Forgo() { replayable_ = false; }
  void ForgetGraphs() { known_.clear(); }

  // These two are thread-safe.
  int64_t eager_passes() const { return eager_passes_; }
  int64_t graph_passes() const { return graph_passes_; }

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
  std::vector<int64_t> form_;
  std::map<std::vector<int64_t>, Known> known_;
  std::atomic<int64_t> eager_passes_ = 0, graph_passes_ = 0;
};

// How far `actual` is from `expected`, as a share of the root mean square of `expected` plus the
// number's own size. Infinite if their shapes differ or either has a NaN.
double Discrepancy(const at::Tensor& actual, const at::Tensor& expected);

}  // namespace canvass::cuda
