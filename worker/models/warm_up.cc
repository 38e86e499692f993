#include "worker/models/warm_up.h"

#include <numeric>

#include "common/base/status.h"

namespace canvass {
namespace {

// With these, a pass of any size comes in each width that a graph can have.
constexpr std::array kBranchCounts = {0, 4, 8, 24};

std::vector<int> GraphSizes(const PassRunner& runner, int pass_tokens) {
  std::vector<int> sizes = runner.GraphRows();
  const auto last = std::ranges::lower_bound(sizes, pass_tokens);
  if (last != sizes.end()) sizes.erase(last + 1, sizes.end());
  return sizes;
}

// A state and `branches` tokens after it, or else just a state, read at the ends.
Pass Fan(std::span<const Token> tokens, int branches, Readout::Kind kind) {
  Pass pass{.segments = {{.tokens = tokens.subspan(branches)}}};
  pass.segments.resize(1 + branches, {.tokens = tokens.first(1), .parent = 0});
  for (Segment& leaf : std::span(pass.segments).last(std::max(1, branches)))
    leaf.readouts = {{static_cast<int>(leaf.tokens.size()) - 1, kind, tokens.first(1)}};
  return pass;
}

Segment ReadAtEnd(std::span<const Token> tokens, std::span<const Token> labels) {
  return {.tokens = tokens,
          .readouts = {{.offset = static_cast<int>(tokens.size()) - 1, .labels = labels}}};
}

}  // namespace

int64_t MaxGraphs(const PassRunner& runner, int pass_tokens) {
  const auto sizes = std::ssize(GraphSizes(runner, pass_tokens));
  return sizes == 0 ? 0 : (sizes + 1) * std::ssize(kBranchCounts);
}

absl::Status CaptureUsualPasses(Model& model, PassRunner& runner, int pass_tokens) {
  const std::vector<int> sizes = GraphSizes(runner, pass_tokens);
  absl::Status status;
  const auto run = [&](int rows, Readout::Kind kind) {
    const std::vector<Token> tokens(rows);
    for (const int branches : kBranchCounts)
      status.Update(model.Run(Fan(tokens, branches, kind)).status());
  };
  runner.CaptureGraphs([&] {
    // The largest come first, so that the others fit in their memory.
    for (auto rows = sizes.rbegin(); rows != sizes.rend(); ++rows)
      run(*rows, Readout::Kind::kLabelLogits);
    if (!sizes.empty()) run(sizes.front(), Readout::Kind::kAllLogits);  // The steps of generation.
  });
  return absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
}

absl::StatusOr<bool> HasIdenticalBits(Model& model, int pass_tokens) {
  constexpr int kLongTokens = 300;  // Enough for attention to read its keys in two parts.
  const Model::Limits limits = model.limits();
  std::vector<Token> text(std::max(2, std::min({kLongTokens, limits.max_tokens(), pass_tokens})));
  for (int i = 0; i < std::ssize(text); ++i) text[i] = (i * 7919 + 1) % limits.vocab_size;
  const std::span<const Token> tokens = text;
  const auto labels = tokens.first(std::min<size_t>(16, tokens.size()));
  const std::array prompts = {ReadAtEnd(tokens.first(2), labels), ReadAtEnd(tokens, labels)};
  PassOutput alone;
  for (const Segment& prompt : prompts) {
    CANVASS_ASSIGN_OR_RETURN(const PassOutput output, model.Run({.segments = {prompt}}));
    alone.push_back(output[0]);
  }

  // A library chooses how to multiply by the number of rows.
  for (int rows = 16; rows <= pass_tokens;
       rows += std::max(rows < 64 ? rows : 64, rows / 512 * 256)) {
    const size_t count = rows > std::ssize(tokens) + 2 ? 2 : 1;
    Pass pass;
    for (size_t left = rows - 2 - (count - 1) * tokens.size(); left > 0;
         left -= pass.segments.back().tokens.size())
      pass.segments.push_back({.tokens = tokens.last(std::min(left, tokens.size()))});
    std::copy_n(prompts.begin(), count, std::back_inserter(pass.segments));
    CANVASS_ASSIGN_OR_RETURN(const PassOutput together, model.Run(pass));
    if (!std::ranges::equal(together, std::span(alone).first(count))) return false;
  }

  const Slot slot = limits.num_snapshots > 0 ? 0 : Segment::kNone;
  std::vector<Page> pages(tokens.size() * 2 / 3);
  std::iota(pages.begin(), pages.end(), 0);
  CANVASS_RETURN_IF_ERROR(
      model.Run({.segments = {{.tokens = tokens.first(pages.size()), .keep = pages, .save = slot}}})
          .status());
  Segment rest = ReadAtEnd(tokens.subspan(pages.size()), labels);
  rest.prefix = 0;
  rest.resume = slot;
  CANVASS_ASSIGN_OR_RETURN(const PassOutput cached, model.Run({{pages}, {rest}}));
  return cached[0] == alone[1];
}

}  // namespace canvass
