// The tree pass: the one thing that a model computes.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "common/text/token_tree.h"

namespace canvass {

// A page of the key/value pool. It holds one token's keys and values for every layer.
using Page = int32_t;

// A place in the snapshot pool. A model with recurrent layers cannot continue a prompt from its
// pages alone: it also needs what those layers held after the prompt's last token.
using Slot = int32_t;

// Something wanted from one token of a segment.
struct Readout {
  // A soft embedding is the mean of the tokens' embeddings, weighted by their probabilities.
  // Pointer rows are read as labels are, from the pointer head: its queries, and then its keys.
  enum class Kind { kLabelLogits, kAllLogits, kHiddenState, kSoftEmbedding, kPointerRows };

  int offset = 0;  // Within the segment.
  Kind kind = Kind::kLabelLogits;
  std::span<const Token> labels;  // For kLabelLogits and kPointerRows.
  int layer = 0;                  // For kHiddenState: the residual after this many layers.
};

// A run of tokens. Each attends to the segment's ancestors and to the segment itself, at the
// position it would have if those were the whole prompt.
struct Segment {
  static constexpr int kNone = -1;

  std::span<const Token> tokens;  // Not empty.
  // What it continues: an earlier segment, or one of the pass's prefixes, or neither.
  int parent = kNone;
  int prefix = kNone;
  bool bidirectional = false;  // Whether attention also sees the later tokens in it.
  std::vector<Page> keep;      // Where to store its keys and values: a page per token, or none.
  std::vector<Readout> readouts;
  // For a model with snapshots. With a prefix goes the snapshot of its end, which an earlier
  // segment of this pass may save. No segment saves to a slot that an earlier one has used.
  Slot resume = kNone;
  Slot save = kNone;  // Where to store the snapshot of this segment's end.
  // For a canvas of a self-conditioned model: each token's soft embedding at the step before, end
  // to end. Empty at the first step.
  std::span<const float> hint;
  // The pages in which an earlier pass kept its first tokens as far as the probed layers go. It has
  // any only if all the tokens of its ancestors have.
  std::vector<Page> probed;
};

// The layers that a pass runs.
struct Depth {
  // If positive, only this many layers run, and only hidden states may be read. What the pass keeps
  // then serves only passes that are no deeper.
  int layers = 0;
  // If positive, a pass that stops after this many layers also keeps the residual there. A deeper
  // one goes on from there with the tokens that have `probed` pages, and reads no earlier layer.
  int probed_layers = 0;

  bool keeps_residual() const { return probed_layers > 0 && probed_layers == layers; }
  bool resumes() const { return probed_layers > 0 && probed_layers != layers; }
  auto operator<=>(const Depth&) const = default;
};

// The spans in a pass must outlive it. To batch requests, put their segments in one pass.
struct Pass {
  // Cached beginnings, as the page of each token in order. A page that this pass keeps may already
  // stand in a prefix, since each layer stores before it attends.
  std::vector<std::vector<Page>> prefixes;
  std::vector<Segment> segments;
  Depth depth;
};

// The values of each read-out, in order of segment and then of read-out.
using PassOutput = std::vector<std::vector<float>>;

// A pass laid out as rows, one per token, with the segments end to end.
struct PackedPass {
  struct Run {
    int first_row;
    int num_rows;
    int parent;  // An earlier run, or Segment::kNone.
    bool bidirectional;
    std::span<const Page> prefix;  // Of its topmost ancestor.
    // Recurrent layers continue from the end of the earlier run `previous`, or else from the
    // snapshot `resume`, which this pass does not write, or else from nothing.
    int previous;
    Slot resume;
    Slot save;
  };

  // `count` entries from `first` of a list of rows, which all lie in `run`.
  struct Stretch {
    int first;
    int count;
    int run;
  };

  // `pass` must outlive this.
  explicit PackedPass(const Pass& pass);

  // Adds a run that nothing sees, and read rows that nothing reads, until there are this many.
  void Pad(int64_t rows, int64_t reads);

  // The rows of `run` and of its ancestors, in order of position. They follow the run's prefix.
  std::vector<int32_t> Lineage(int run) const;
  // The first position that `row` sees through a window, or through none if that is 0. All rows of
  // a bidirectional run see as far back as its first.
  int FirstSeen(int row, int window) const;
  // Cuts ascending `rows` where the run changes, and so that no stretch exceeds `max_count`.
  std::vector<Stretch> Stretches(std::span<const int32_t> rows, int max_count) const;

  std::vector<Run> runs;  // One per segment, and perhaps one of padding.
  // One per row:
  std::vector<Token> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> run_of_row;
  // Row kept_rows[i] is stored in kept_pages[i].
  std::vector<int32_t> kept_rows;
  std::vector<Page> kept_pages;
  // The rows that have a read-out, ascending and distinct.
  std::vector<int32_t> read_rows;
};

}  // namespace canvass
