#include "worker/engine/batch_policy.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace canvass {
namespace {

// Once the oldest long or decoding sequence has gone this long without pages, it comes first.
constexpr int kMaxPassesWithoutPages = 16;
constexpr int kInteractiveDivisor = 4;
// In a smaller chunk than this part of a pass, reading the weights would take most of the time.
constexpr int kMaxChunkDivisor = 32;

// The sequences by the running sum of `cost` over their account and `group`, divided by weight.
template <typename Group, typename Cost, typename Start>
std::vector<size_t> ByRunningSum(std::span<const SequenceState> sequences, Group group, Cost cost,
                                 Start start) {
  std::map<std::tuple<std::string_view, bool, int>, double> sums;
  std::vector<double> tags;
  for (const SequenceState& one : sequences) {
    double& sum = sums[{one.account, one.background, group(one)}];
    sum += cost(one) / one.weight;
    tags.push_back(start(one) + sum);
  }
  std::vector<size_t> order(sequences.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return tags[i]; });
  return order;
}

// The order in which they would finish their next pass's work, if each account had its share.
std::vector<size_t> FairOrder(std::span<const SequenceState> sequences, int pass_tokens) {
  return ByRunningSum(
      sequences, [](const SequenceState& one) { return static_cast<int>(one.lane); },
      [&](const SequenceState& one) {
        return one.lane == Lane::kDecode ? 1 : std::clamp(one.tokens_left, 1, pass_tokens);
      },
      [](const SequenceState& one) { return one.lead; });
}

// Each account's oldest comes first, then each one's second, and so on. Unlike the fair order, this
// does not change from pass to pass, so no two sequences keep evicting each other.
std::vector<size_t> BySeniority(std::span<const SequenceState> sequences) {
  return ByRunningSum(
      sequences, [](const SequenceState& one) { return one.lane == Lane::kShortPrefill ? 1 : 0; },
      [](const SequenceState& /*one*/) { return 1; },
      [](const SequenceState& one) { return -1 / one.weight; });
}

// The sequences in the order in which they get pages.
std::vector<size_t> ByPriority(std::span<const SequenceState> sequences,
                               std::span<const size_t> fair_order, int pass_tokens) {
  enum Rank { kStarved, kRunningShort, kShort, kLong, kLaterShort, kBackground, kNumRanks };
  std::array<std::vector<size_t>, kNumRanks> ranks;
  int64_t short_tokens = 0;
  for (const size_t i : fair_order) {
    const SequenceState& sequence = sequences[i];
    if (sequence.background || sequence.lane != Lane::kShortPrefill) continue;
    // One that this pass has no room for should not preempt another.
    const Rank waiting = short_tokens < pass_tokens ? kShort : kLaterShort;
    ranks[sequence.running ? kRunningShort : waiting].push_back(i);
    short_tokens += sequence.tokens_left;
  }
  for (const size_t i : BySeniority(sequences)) {
    const SequenceState& sequence = sequences[i];
    if (!sequence.background && sequence.lane == Lane::kShortPrefill) continue;
    const bool oldest = ranks[kStarved].empty() && ranks[kLong].empty();
    const bool starved = oldest && sequence.passes_without_pages >= kMaxPassesWithoutPages;
    ranks[sequence.background ? kBackground : starved ? kStarved : kLong].push_back(i);
  }
  for (int rank = 1; rank < kNumRanks; ++rank)
    ranks[0].insert(ranks[0].end(), ranks[rank].begin(), ranks[rank].end());
  return ranks[0];
}

// Shares the pass among `chosen`, which are all live or all in the background.
void AddTurns(std::span<const SequenceState> sequences, std::span<const size_t> chosen,
              const BatchLimits& limits, int64_t step, bool recently_interactive, BatchPlan& plan) {
  const int pass_tokens = limits.pass_tokens;
  std::array<std::vector<size_t>, 3> lanes;
  for (const size_t i : chosen) lanes[static_cast<int>(sequences[i].lane)].push_back(i);
  auto& [long_prefills, decodes, short_prefills] = lanes;
  const bool background = sequences[chosen[0]].background;
  const bool only_long = decodes.empty() && short_prefills.empty();
  plan.interactive = !background && !only_long;
  const int divisor = recently_interactive || plan.interactive ? kInteractiveDivisor : 1;
  const int room = std::max(1, pass_tokens / (background ? divisor : 1));

  // For the account that is due, its oldest long prefill and that nearest to its end take turns.
  if (step % 2 == 0 && !long_prefills.empty()) {
    std::ranges::stable_sort(
        long_prefills, {}, [&, due = sequences[long_prefills[0]].account](size_t i) {
          return std::pair(sequences[i].account != due, sequences[i].tokens_left);
        });
  }
  int long_tokens = 0;
  for (const size_t i : long_prefills) {
    const int shrink =
        (1 + sequences[i].context_tokens / limits.costs.double_cost_context) * divisor;
    const int chunk =
        std::max(limits.costs.least_tokens, pass_tokens / std::min(shrink, kMaxChunkDivisor));
    plan.turns.push_back({i, std::min(chunk, only_long ? room : (room + 1) / 2), 0});
    long_tokens = std::max(long_tokens, plan.turns.back().fill_to);
  }
  const int decode_end = short_prefills.empty() ? room : (long_tokens + room + 1) / 2;
  for (const size_t i : decodes)
    plan.turns.push_back({i, decode_end, i == decodes[0] ? room / 4 : 0});
  const int short_pass = std::min(room, long_tokens + std::max(1, room / kInteractiveDivisor));
  for (const size_t i : short_prefills)
    plan.turns.push_back(
        {i, sequences[i].yields ? short_pass : room, i == short_prefills[0] ? room / 4 : 0});
}

}  // namespace

BatchPlan PlanBatch(std::span<const SequenceState> sequences, const BatchLimits& limits,
                    int64_t step, bool recently_interactive) {
  BatchPlan plan;
  BatchLimits left = limits;
  const std::vector<size_t> fair_order = FairOrder(sequences, limits.pass_tokens);
  std::vector<bool> has_pages(sequences.size());
  for (const size_t i : ByPriority(sequences, fair_order, limits.pass_tokens)) {
    if (sequences[i].pages > left.pages || left.running == 0) {
      plan.without_pages.push_back(i);
      continue;
    }
    left.pages -= sequences[i].pages;
    --left.running;
    has_pages[i] = true;
  }
  std::array<std::vector<size_t>, 2> ready;  // The live ones, and those in the background.
  for (const size_t i : fair_order) {
    if (has_pages[i] && sequences[i].eligible) ready[sequences[i].background ? 1 : 0].push_back(i);
  }
  std::vector<size_t>& chosen = ready[ready[0].empty() ? 1 : 0];
  if (chosen.empty()) return plan;

  // Sequences that run different layers take turns of two passes.
  std::set<Depth> depths;
  for (const size_t i : chosen) depths.insert(sequences[i].depth);
  plan.depth = *std::next(depths.begin(), step / 2 % std::ssize(depths));
  std::erase_if(chosen, [&](size_t i) { return sequences[i].depth != plan.depth; });
  AddTurns(sequences, chosen, limits, step, recently_interactive, plan);
  return plan;
}

}  // namespace canvass
