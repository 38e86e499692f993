// Takes a pass's tables to the device, runs the pass and brings its result back.
#pragma once

#include <c10/core/Device.h>

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/kernels/status.h"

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

  // `replayable` says whether the graph key alone decides what the pass launches.
  virtual void Begin(bool /*replayable*/) {}
  // Adds a number to the graph key, where the tables' sizes would not tell enough.
  virtual void AddToGraphKey(int64_t /*number*/) {}
  // Copies a table from the host. Outside a pass it is copied at once.
  virtual at::Tensor Upload(const at::Tensor& table);
  // Uploads `values` as int64.
  at::Tensor Indices(std::span<const int32_t> values);
  // Returns the result of `compute`, on the host.
  virtual at::Tensor Run(absl::FunctionRef<at::Tensor()> compute);

  // The sizes to which to pad a pass and a table, so that graph keys recur. An empty table stays
  // so.
  virtual int64_t PaddedRows(int64_t rows) const { return rows; }
  virtual int64_t Padded(int64_t count, int64_t /*least*/) const { return count; }

  // Drops what is kept from pass to pass. Call it when pools have moved or memory has run out.
  virtual void ReleaseMemory() {}
  // Gives nothing on the CPU.
  virtual std::optional<GpuStatus> Status() const { return std::nullopt; }

 private:
  c10::Device device_;
};

// `values` as an int64 tensor on `device`.
at::Tensor IndexTensor(std::span<const int32_t> values, c10::Device device);

// Repeats the last `width` values until there are `count` such entries. Empty ones stay so.
void RepeatLast(std::vector<int32_t>& values, int64_t count, int64_t width = 1);

}  // namespace canvass
