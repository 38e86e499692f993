// Takes a pass's tables to the device, runs the pass and brings its result back.
#pragma once

#include <c10/core/Device.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/kernels/status.h"
#include "worker/pass.h"

namespace at {
class Tensor;
}

namespace canvass {

// A pass calls Begin(), then makes all its plans and uploads, and then calls Run(). Nothing is
// computed in between, because a GPU gets the tables in one copy at the end. A GPU may also replay
// an earlier pass of the same graph key, which is the sizes of its tables.
//
// This class is the plain version, which copies and computes at once. Only Status() is thread-safe.
class PassRunner {
 public:
  explicit PassRunner(c10::Device device) : device_(device) {}
  virtual ~PassRunner() = default;

  // `replayable` says whether the graph key alone decides what the pass launches. If so, the pass
  // may be padded.
  virtual void Begin(PackedPass& /*pass*/, bool /*replayable*/) {}
  // Adds a number to the graph key, where the tables' sizes would not tell enough.
  virtual void AddToGraphKey(int64_t /*number*/) {}
  // Copies a table from the host. Outside a pass it is copied at once.
  virtual at::Tensor Upload(const at::Tensor& table);
  // Uploads `values` as int64.
  at::Tensor Indices(std::span<const int32_t> values);
  // Returns the result of `compute`, on the host.
  virtual at::Tensor Run(absl::FunctionRef<at::Tensor()> compute);

  // In a pass that may be replayed, a bound on its runs, where a long one counts as several. The
  // room in its tables follows from this, so that few graph keys cover most passes. Otherwise 0.
  virtual int64_t pieces() const { return 0; }
  // The size to which to pad a table of `count` entries. One that outgrows `room` has no graph.
  int64_t Padded(int64_t count, int64_t room) const {
    return pieces() > 0 ? std::max(count, room) : count;
  }

  // The sizes of pass, ascending, that may have graphs. Only the passes of `work` get them.
  virtual std::vector<int> GraphRows() const { return {}; }
  virtual void CaptureGraphs(absl::FunctionRef<void()> /*work*/) {}

  // Gives back the memory that is kept between passes for their work.
  virtual void ReleaseMemory() {}
  // Gives nothing on the CPU.
  virtual std::optional<GpuStatus> Status() const { return std::nullopt; }

 private:
  c10::Device device_;
};

// `values` as an int64 tensor on `device`.
at::Tensor IndexTensor(std::span<const int32_t> values, c10::Device device);

}  // namespace canvass
