#include "worker/kernels/cuda/graph_runner.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace canvass::cuda {
namespace {

constexpr int64_t kStagingBytes = 8 << 20;
constexpr int64_t kTableAlignment = 64;
// A larger pass computes for longer than the host takes to launch it.
constexpr std::array kGraphRows = {32, 64, 128, 192, 256, 320, 384, 448, 512};
constexpr int64_t kGraphReads = 32;
constexpr int64_t kMinPieces = 4;
constexpr int64_t kMaxPieces = 32;
constexpr int kPieceRows = 64;  // A run counts once for each block of this many positions.

int64_t CountPieces(const PackedPass& pass) {
  int64_t pieces = 0;
  for (const PackedPass::Run& run : pass.runs) {
    const int first = pass.positions[run.first_row];
    pieces += (first + run.num_rows - 1) / kPieceRows - first / kPieceRows + 1;
  }
  return pieces;
}

}  // namespace

GraphRunner::GraphRunner(Gpu& gpu, Paths& paths)
    : PassRunner(gpu.device()), gpu_(gpu), paths_(paths) {
  gpu_.Attach();
  host_ = gpu_.PinnedBytes(kStagingBytes);
  device_ = at::empty({kStagingBytes}, at::TensorOptions(gpu_.device()).dtype(at::kByte));
}

std::vector<int> GraphRunner::GraphRows() const {
  if (!paths_.AllowGraphs()) return {};
  return {kGraphRows.begin(), kGraphRows.end()};
}

void GraphRunner::Begin(PackedPass& pass, bool replayable) {
  gpu_.Attach();
  staged_bytes_ = 0;
  staging_ = true;
  pieces_ = 0;
  key_.clear();
  const auto* rows = std::ranges::lower_bound(kGraphRows, std::ssize(pass.tokens));
  if (!replayable || !paths_.AllowGraphs() || rows == kGraphRows.end() || pass.read_rows.empty() ||
      CountPieces(pass) > kMaxPieces)
    return;
  pass.Pad(*rows, kGraphReads);
  pieces_ = std::max(kMinPieces, static_cast<int64_t>(std::bit_ceil<uint64_t>(CountPieces(pass))));
}

at::Tensor GraphRunner::Upload(const at::Tensor& table) {
  const auto bytes = static_cast<int64_t>(table.nbytes());
  if (!staging_ || bytes > kStagingBytes - staged_bytes_) {
    pieces_ = 0;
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

at::Tensor GraphRunner::Table(std::span<const int32_t> values, int64_t width) {
  return Upload(at::from_blob(const_cast<int32_t*>(values.data()),
                              {std::ssize(values) / width, width}, at::kInt));
}

at::Tensor GraphRunner::Download(const at::Tensor& result) {
  if (result.numel() > 0) return result.cpu();
  gpu_.Wait();  // So that the pass's time and errors are its own, and its tables have been read.
  return at::empty({0});
}

void GraphRunner::CaptureGraphs(absl::FunctionRef<void()> work) {
  capturing_ = true;
  work();
  capturing_ = false;
}

void GraphRunner::DropGraphs() {
  graphs_.clear();
  num_graphs_ = 0;
  gpu_.Trim();
}

// A graph is kept only if it gives the bits that the same pass has just given without one.
void GraphRunner::Capture(absl::FunctionRef<at::Tensor()> compute, const at::Tensor& expected) {
  try {
    Captured captured;
    captured.graph = gpu_.Capture([&] { captured.result = compute(); });
    captured.result.fill_(0);
    captured.graph->Replay();
    TORCH_CHECK(Download(captured.result).view(at::kInt).equal(expected.view(at::kInt)),
                "a replay differs from its pass");
    graphs_[key_] = std::move(captured);
    ++num_graphs_;
  } catch (const c10::OutOfMemoryError&) {
    Log("warning: there is no memory for more than ", graphs_.size(), " graphs");
    capturing_ = false;
    gpu_.Trim();
  } catch (const c10::Error& error) {
    paths_.SwitchOff(Path::kGraphs, error.what_without_backtrace());
    DropGraphs();
  }
}

at::Tensor GraphRunner::Run(absl::FunctionRef<at::Tensor()> compute) {
  staging_ = false;
  device_.narrow(0, 0, staged_bytes_)
      .copy_(host_.narrow(0, 0, staged_bytes_), /*non_blocking=*/true);
  const auto known = pieces_ > 0 ? graphs_.find(key_) : graphs_.end();
  if (known != graphs_.end()) {
    ++graph_passes_;
    known->second.graph->Replay();
    return Download(known->second.result);
  }
  ++eager_passes_;
  at::Tensor result = Download(compute());
  if (capturing_ && pieces_ > 0 && paths_.AllowGraphs()) Capture(compute, result);
  pieces_ = 0;
  return result;
}

std::optional<GpuStatus> GraphRunner::Status() const {
  GpuStatus status{.memory = gpu_.Memory(),
                   .graphs = num_graphs_,
                   .eager_passes = eager_passes_,
                   .graph_passes = graph_passes_};
  for (size_t i = 0; i < kPathNames.size(); ++i) {
    const auto path = static_cast<Path>(i);
    status.enabled.emplace(kPathNames[i],
                           path == Path::kGraphs ? paths_.AllowGraphs() : paths_.taken(path));
  }
  return status;
}

}  // namespace canvass::cuda
