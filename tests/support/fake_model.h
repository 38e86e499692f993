// A model of hashes, for testing what plans its passes.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "worker/models/model.h"

namespace canvass {

inline constexpr int kVocabSize = 11;

inline uint32_t Mix(uint32_t hash, uint32_t value) {
  return (hash * 2654435761U + value + 1) % 1000003;
}

// What FakeModel gives for a label after one ordinary prompt.
inline float Expected(std::vector<Token> state, const std::vector<Token>& question, Token label) {
  state.insert(state.end(), question.begin(), question.end());
  uint32_t context = 0;
  for (const Token token : state) context = Mix(context, Mix(context, token));
  return static_cast<float>(Mix(context, label));
}

// Each token's "key" is a hash of all that it sees, so any wrong, stale or overwritten page shows.
// With snapshots, a segment must also resume from the hash of its prefix.
class FakeModel final : public Model {
 public:
  explicit FakeModel(int num_pages, int num_snapshots = 0, int interval = 0)
      : pool_(num_pages), snapshots_(num_snapshots), interval_(interval) {}

  Limits limits() const override {
    return {
        kVocabSize, 4096,     static_cast<int>(pool_.size()), static_cast<int>(snapshots_.size()),
        interval_,  diffusion};
  }

  absl::StatusOr<PassOutput> Run(const Pass& pass) override {
    pass_sizes.push_back(static_cast<int>(PackedPass(pass).tokens.size()));
    const bool too_large = pass_sizes.back() > most_tokens;
    for (const Segment& segment : pass.segments) {
      if (!too_large && std::ranges::count(segment.tokens, poison) == 0) continue;
      // What a failed pass was to write may be anything.
      for (const Segment& spoilt : pass.segments) {
        for (const Page page : spoilt.keep) pool_.at(page) = 0;
        if (spoilt.save != Segment::kNone) snapshots_.at(spoilt.save) = 0;
      }
      return too_large ? absl::ResourceExhaustedError("out of memory")
                       : absl::InternalError("fault");
    }
    // A real model stores all of a pass's keys before it attends, which the second round mimics.
    Sweep(pass, /*recurrent=*/false);
    return Sweep(pass, !snapshots_.empty());
  }

  Diffusion diffusion;
  std::vector<int> pass_sizes;
  std::set<Slot> touched_slots;
  int most_tokens = 1 << 30;  // A larger pass runs out of memory.
  Token poison = -1;          // A pass that has this token fails.

 private:
  static std::vector<float> Logits(uint32_t context, const Readout& readout) {
    std::vector<float> logits;
    for (const Token label : readout.labels)
      logits.push_back(static_cast<float>(Mix(context, label)));
    for (Token token = 0; token < kVocabSize && readout.kind == Readout::Kind::kAllLogits; ++token)
      logits.push_back(static_cast<float>(Mix(Mix(token, context), token)));
    return logits;
  }

  // Returns the context after the segment.
  uint32_t Store(const Segment& segment, uint32_t context) {
    uint32_t whole = 0;
    for (const Token token : segment.tokens) whole = segment.bidirectional ? Mix(whole, token) : 0;
    for (size_t i = 0; i < segment.tokens.size(); ++i) {
      const uint32_t key = Mix(context, segment.tokens[i]) + whole;
      if (!segment.keep.empty()) pool_.at(segment.keep.at(i)) = key;
      context = Mix(context, key);
    }
    return context;
  }

  PassOutput Sweep(const Pass& pass, bool recurrent) {
    PassOutput output;
    std::set<Slot> used;
    std::vector<uint32_t> ends;
    for (const Segment& segment : pass.segments) {
      uint32_t context = segment.parent == Segment::kNone ? 0 : ends.at(segment.parent);
      if (segment.prefix != Segment::kNone) {
        for (const Page page : pass.prefixes.at(segment.prefix))
          context = Mix(context, pool_.at(page));
      }
      if (recurrent && segment.prefix != Segment::kNone) {
        EXPECT_EQ(snapshots_.at(segment.resume), context);
        used.insert(segment.resume);
      }
      context = Store(segment, context);
      ends.push_back(context);
      if (recurrent && segment.save != Segment::kNone) {
        EXPECT_TRUE(used.insert(segment.save).second);
        snapshots_.at(segment.save) = context;
        touched_slots.insert(segment.save);
      }
      for (const Readout& readout : segment.readouts)
        output.push_back(Logits(context + (segment.bidirectional ? readout.offset : 0), readout));
    }
    return output;
  }

  std::vector<uint32_t> pool_;
  std::vector<uint32_t> snapshots_;
  int interval_;
};

}  // namespace canvass
