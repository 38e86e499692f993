// Decides which sequences hold KV pages and which go in the next pass. It works on counts alone.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "worker/pass.h"

namespace canvass {

// A prefill is long if it does not fit in one pass. The lanes fill a pass in this order.
enum class Lane { kLongPrefill, kDecode, kShortPrefill };

// For this many passes after an interactive request, another is expected.
inline constexpr int kInteractivePasses = 32;

struct SequenceState {
  Lane lane = Lane::kShortPrefill;
  std::string_view account;
  double weight = 1;
  // How far its account is ahead of the others in this lane, in tokens divided by weight.
  double lead = 0;
  bool yields = false;  // Whether it should leave passes short for a lighter account's sake.
  bool background = false;
  bool running = false;    // Whether it has pinned pages.
  bool eligible = true;    // Whether it may be in this pass.
  int pages = 0;           // What it would pin after another pass.
  int tokens_left = 0;     // An estimate, since more may be cached by now.
  int context_tokens = 0;  // Those that its next token attends to.
  Depth depth;             // A pass has only sequences that agree on it.
  int passes_without_pages = 0;
};

// What a device's passes cost. A long prefill is cut into chunks that take about as long as a full
// pass does with no context. The defaults suit a CPU.
struct ChunkCosts {
  int double_cost_context = 2048;  // A token costs twice as much with this many before it.
  int least_tokens = 1;            // In a smaller chunk, the pass's fixed cost is most of its time.
};

struct BatchLimits {
  int pass_tokens;
  int pages;
  int running;  // On a hybrid, each running sequence holds a snapshot.
  ChunkCosts costs;
};

struct BatchPlan {
  // A sequence adds tokens until the pass has `fill_to`. But a diffusion block is never cut, and
  // may take a pass beyond that, so the first of each later lane may still add `at_least`.
  struct Turn {
    size_t sequence;
    int fill_to;
    int at_least;
  };

  std::vector<size_t> without_pages;  // Those of them that are running must be preempted.
  std::vector<Turn> turns;
  Depth depth;
  bool interactive = false;  // Whether a live sequence other than a long prefill has a turn.
};

// Within a lane, accounts take turns by weighted fair queueing, and each has its oldest first.
// `sequences` are in order of arrival, and each fits the limits alone. `step` counts the passes.
// `recently_interactive` keeps long and background work to short passes, since a request that
// arrives has to wait for the pass in progress.
BatchPlan PlanBatch(std::span<const SequenceState> sequences, const BatchLimits& limits,
                    int64_t step, bool recently_interactive);

}  // namespace canvass
