#include "worker/models/cache_budget.h"

#include <algorithm>

namespace canvass {

Pass LargestPass(std::span<const Token> tokens) {
  constexpr size_t kStateTokens = 240;
  constexpr size_t kBranchTokens = 16;
  constexpr size_t kAllLogitsRows = 64;
  Pass pass;
  for (size_t row = 0; row < tokens.size();) {
    const size_t count = std::min(row == 0 ? kStateTokens : kBranchTokens, tokens.size() - row);
    Segment& segment =
        pass.segments.emplace_back(tokens.first(count), row == 0 ? Segment::kNone : 0);
    for (int offset = 0; offset < std::ssize(segment.tokens); ++offset, ++row) {
      segment.readouts.push_back({.offset = offset, .labels = tokens.first(1)});
      if (row < kAllLogitsRows)
        segment.readouts.push_back({.offset = offset, .kind = Readout::Kind::kAllLogits});
    }
  }
  return pass;
}

int64_t CacheBudget(const GpuMemory& memory, int64_t graphs, int attention_layers) {
  constexpr int64_t kGraphBytes = 4 << 20;  // The driver's copy of its launches, and its result.
  constexpr int64_t kHostReserveBytes = int64_t{4} << 30;
  int64_t bytes = memory.free - memory.free / 20;
  if (memory.unified) bytes -= std::min(kHostReserveBytes, memory.total / 8);
  // The graphs share one more working memory.
  bytes -= 2 * (memory.peak - memory.allocated) + graphs * kGraphBytes;
  // A layer may gather all the keys that it has cached, which takes as much as one more layer.
  if (attention_layers > 0) bytes -= bytes / (attention_layers + 1);
  return std::clamp<int64_t>(bytes, 0, memory.unified ? memory.total / 4 : memory.total);
}

}  // namespace canvass
