#include "worker/engine/generate/drafter.h"

#include <functional>
#include <ranges>
#include <unordered_map>

#include "worker/engine/strategies/spread.h"
#include "worker/engine/strategies/tree_walk.h"

namespace canvass {
namespace {

Drafter::Proposal Graded(std::span<const float> logits, const TokenDraw& draw) {
  const double top = std::exp(std::ranges::max(logits) - Spread(logits).log_total);
  return {draw.From(logits), top > 0.9 ? 3 : top > 0.6 ? 2 : top > 0.3 ? 1 : 0};
}

class NgramDrafter final : public Drafter {
 public:
  explicit NgramDrafter(std::span<const std::string> spellings) : spellings_(spellings) {}

  std::optional<Layout> Begin(std::span<const Token> text, int /*count*/) override {
    for (; indexed_ < text.size(); ++indexed_) {
      for (int length = 1; length <= std::min<int>(kGrades, static_cast<int>(indexed_)); ++length) {
        std::vector<Token>& followers = followers_[Ngram(text.first(indexed_).last(length))];
        std::erase(followers, text[indexed_]);
        if (followers.size() == kMaxFollowers) followers.erase(followers.begin());
        followers.push_back(text[indexed_]);
      }
    }
    return std::nullopt;
  }

  // Takes the latest allowed token that followed the longest match.
  std::optional<Proposal> Propose(std::span<const Token> text, const TokenDraw& draw) override {
    for (int length = std::min<int>(kGrades, static_cast<int>(text.size())); length > 0; --length) {
      const auto found = followers_.find(Ngram(text.last(length)));
      if (found == followers_.end()) continue;
      for (const Token token : found->second | std::views::reverse) {
        if (draw.mask.Allows(token)) return Proposal{token, length - 1};
      }
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kMaxFollowers = 16;

  size_t Ngram(std::span<const Token> tokens) const {
    size_t hash = 0;
    for (const Token token : tokens) hash = hash * 1'000'003 + Word(token) + 1;
    return hash;
  }

  // A copied phrase loses its first space to the quote before it.
  size_t Word(Token token) const {
    std::string_view spelling =
        token < std::ssize(spellings_) ? spellings_[token] : std::string_view();
    if (spelling.starts_with(' ')) spelling.remove_prefix(1);
    return spelling.empty() ? token : std::hash<std::string_view>()(spelling);
  }

  std::span<const std::string> spellings_;
  std::unordered_map<size_t, std::vector<Token>> followers_;  // By n-gram, with the latest last.
  size_t indexed_ = 0;  // The tokens of the text that are in `followers_`.
};

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(DraftModel& draft, CacheScope scope) : draft_(draft), scope_(std::move(scope)) {}

  // A long prompt is read a part at a time, since other requests are waiting for the next pass.
  std::optional<Layout> Begin(std::span<const Token> text, int /*count*/) override {
    const size_t cached = draft_.cache.Peek(scope_.name, scope_.Keys(text));
    const size_t goal = std::min(text.size() - 1, cached + kPartTokens);
    ready_ = goal + 1 == text.size();
    if (goal > cached + kFewTokens || !ready_) Read(text.first(goal), {});
    return std::nullopt;
  }

  std::optional<Proposal> Propose(std::span<const Token> text, const TokenDraw& draw) override {
    if (!ready_ || !Knows(draw.mask.listed)) return std::nullopt;
    const PassOutput output = Read(text, {draw.Wanted()});
    if (output.empty()) return std::nullopt;
    const Proposal proposal = Graded(output[0], draw);
    return draw.mask.Allows(proposal.token) ? std::optional(proposal) : std::nullopt;
  }

 private:
  static constexpr int kPartTokens = 512;
  static constexpr int kFewTokens = 16;

  bool Knows(std::span<const Token> tokens) const {
    return std::ranges::all_of(tokens,
                               [&](Token token) { return token < draft_.limits.vocab_size; });
  }

  // Nothing, if the small model cannot read `text`.
  PassOutput Read(std::span<const Token> text, std::vector<Readout> readouts) {
    const Model::Limits& limits = draft_.limits;
    if (std::ssize(text) > std::min(limits.max_positions, limits.num_pages) || !Knows(text))
      return {};
    const Layout layout{{{.tokens = {text.begin(), text.end()}, .readouts = std::move(readouts)}}};
    absl::StatusOr<PassOutput> output = PassOutput();
    for (TreeWalk walk(layout, draft_.cache, scope_, limits.snapshot_interval);
         output.ok() && !walk.done();) {
      Pass pass;
      if (walk.AddTo(pass, kPartTokens, /*state_only=*/false) == 0) return {};
      output = draft_.model.Run(pass);
      if (!output.ok()) break;
      std::span<const std::vector<float>> unread = *output;
      walk.Collect(unread);
    }
    if (!output.ok()) draft_.cache.Clear();
    return std::move(output).value_or(PassOutput());
  }

  DraftModel& draft_;
  const CacheScope scope_;
  bool ready_ = false;
};

class CanvasDrafter final : public Drafter {
 public:
  explicit CanvasDrafter(const Diffusion& diffusion) : diffusion_(diffusion) {}

  std::optional<Layout> Begin(std::span<const Token> text, int count) override {
    start_ = text.size();
    Layout::Node canvas{.parent = 0, .tokens = {text.back()}, .canvas = true};
    for (int offset = 1; offset <= std::min(count, diffusion_.block - 1); ++offset) {
      canvas.tokens.push_back(diffusion_.mask);
      canvas.readouts.push_back({.offset = offset, .kind = Readout::Kind::kAllLogits});
    }
    return Layout{{{.tokens = {text.begin(), text.end() - 1}}, std::move(canvas)}};
  }

  void Take(std::span<const std::vector<float>> values) override {
    logits_.assign(values.begin(), values.end());
  }

  std::optional<Proposal> Propose(std::span<const Token> text, const TokenDraw& draw) override {
    if (text.size() - start_ >= logits_.size()) return std::nullopt;
    return Graded(logits_[text.size() - start_], draw);
  }

 private:
  const Diffusion diffusion_;
  size_t start_ = 0;
  PassOutput logits_;  // For each position from `start_`.
};

}  // namespace

std::unique_ptr<Drafter> MakeNgramDrafter(std::span<const std::string> spellings) {
  return std::make_unique<NgramDrafter>(spellings);
}

std::unique_ptr<Drafter> MakeModelDrafter(DraftModel& draft, CacheScope scope) {
  return std::make_unique<ModelDrafter>(draft, std::move(scope));
}

std::unique_ptr<Drafter> MakeCanvasDrafter(const Diffusion& diffusion) {
  return std::make_unique<CanvasDrafter>(diffusion);
}

}  // namespace canvass
