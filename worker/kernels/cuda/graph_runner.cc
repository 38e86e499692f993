#include "worker/kernels/cuda/graph_runner.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace canvass::cuda {
namespace {

constexpr int64_t kStagingBytes = 8 << 20;
constexpr int64_t kTableAlignment = 64;
constexpr size_t kMaxGraphKeys = 512;
constexpr int64_t kMaxGraphResult = 1 << 20;  // In numbers. A graph holds its result for good.

}  // namespace

double Discrepancy(const at::Tensor& actual, const at::Tensor& expected) {
  if (actual.sizes() != expected.sizes()) return HUGE_VAL;
  if (expected.numel() == 0) return 0;
  const at::Tensor wanted = expected.cpu().to(at::kFloat);
  const at::Tensor scale = wanted.abs().add_(wanted.square().mean().sqrt_()).add_(1e-30);
  const auto most = actual.cpu().to(at::kFloat).sub(wanted).abs_().div_(scale).max().item<double>();
  return std::isnan(most) ? HUGE_VAL : most;
}

GraphRunner::GraphRunner(Gpu& gpu, Paths& paths)
    : PassRunner(gpu.device()), gpu_(gpu), paths_(paths) {
  gpu_.Attach();
  host_ = at::empty({kStagingBytes}, at::kByte);
  device_ = at::empty({kStagingBytes}, host_.options().device(gpu_.device()));
}

void GraphRunner::Begin(bool replayable) {
  gpu_.Attach();
  staged_bytes_ = 0;
  staging_ = true;
  replayable_ = replayable;
  key_.clear();
}

at::Tensor GraphRunner::Upload(const at::Tensor& table) {
  const auto bytes = static_cast<int64_t>(table.nbytes());
  if (!staging_ || bytes > kStagingBytes - staged_bytes_) {
    Forgo();
    return table.to(gpu_.device());
  }
  AddToGraphKey(~table.dim());
  for (const int64_t size : table.sizes()) AddToGraphKey(size);
  if (bytes > 0) {
    std::memcpy(host_.data_ptr<uint8_t>() + staged_bytes_, table.contiguous().data_ptr(), bytes);
  }
  const at::Tensor place = device_.narrow(0, staged_bytes_, bytes);
  staged_bytes_ += (bytes + kTableAlignment - 1) / kTableAlignment * kTableAlignment;
  return place.view(table.scalar_type()).view(table.sizes());
}

at::Tensor GraphRunner::Download(const at::Tensor& result) {
  if (result.numel() > 0) return result.cpu();
  gpu_.Wait();  // So that the pass's time and errors are its own.
  return at::empty({0});
}

GraphRunner::Known& GraphRunner::Sight() {
  if (known_.size() == kMaxGraphKeys && !known_.contains(key_)) {
    known_.erase(std::ranges::min_element(
        known_, {}, [](const auto& entry) { return entry.second.last_seen; }));
  }
  Known& known = known_[key_];
  known.sightings = std::min(known.sightings + 1, kSightings + 1);
  known.last_seen = eager_passes_ + graph_passes_;
  return known;
}

// A graph is kept only if it gives what the same pass has just given without one.
bool GraphRunner::Capture(Known& known, absl::FunctionRef<at::Tensor()> compute,
                          const at::Tensor& expected) {
  try {
    known.graph = gpu_.Capture([&] { known.result = compute(); });
    known.graph->Replay();
    const double discrepancy = Discrepancy(Download(known.result), expected);
    if (discrepancy < 1e-2) return true;
    paths_.SwitchOff(Path::kGraphs, absl::StrCat("a replay is off by ", discrepancy));
  } catch (const c10::OutOfMemoryError&) {
    Log("there is no memory for another graph; dropping those that there are");
  } catch (const c10::Error& error) {
    paths_.SwitchOff(Path::kGraphs, error.what_without_backtrace());
  }
  ReleaseMemory();
  return false;
}

at::Tensor GraphRunner::Run(absl::FunctionRef<at::Tensor()> compute) {
  staging_ = false;
  device_.narrow(0, 0, staged_bytes_).copy_(host_.narrow(0, 0, staged_bytes_));
  Known* known = replayable_ && paths_.on(Path::kGraphs) ? &Sight() : nullptr;
  if (known != nullptr && known->graph != nullptr) {
    ++graph_passes_;
    known->graph->Replay();
    return Download(known->result);
  }
  ++eager_passes_;
  at::Tensor result = Download(compute());
  const bool due = known != nullptr && replayable_ && known->sightings == kSightings &&
                   result.numel() <= kMaxGraphResult;
  // A bad replay may have spoilt what the pass stored.
  return due && !Capture(*known, compute, result) ? Download(compute()) : result;
}

int64_t GraphRunner::PaddedRows(int64_t rows) const {
  if (!paths_.on(Path::kGraphs)) return rows;
  const int64_t step = rows <= 16 ? 16 : rows <= 512 ? 32 : 64;
  return (rows + step - 1) / step * step;
}

int64_t GraphRunner::Padded(int64_t count, int64_t least) const {
  if (count == 0 || !paths_.on(Path::kGraphs)) return count;
  return std::max(least, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))));
}

void GraphRunner::ReleaseMemory() {
  known_.clear();
  gpu_.Trim();
}

std::optional<GpuStatus> GraphRunner::Status() const {
  GpuStatus status{
      .memory = gpu_.Memory(), .eager_passes = eager_passes_, .graph_passes = graph_passes_};
  for (size_t i = 0; i < kPathNames.size(); ++i) {
    status.enabled.emplace(kPathNames[i], paths_.on(static_cast<Path>(i)));
  }
  return status;
}

}  // namespace canvass::cuda
