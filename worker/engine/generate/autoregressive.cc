#include "worker/engine/generate/autoregressive.h"

#include <array>
#include <deque>

#include "common/base/time.h"
#include "worker/engine/generate/reply.h"

namespace canvass {
namespace {

// Each forced token needs a mask, and other requests wait for those. Longer text takes more rounds.
constexpr int kMaxForcedTokens = 64;

// Each round's first node is the text so far, which grows in place. Drafts follow as a chain of
// nodes, so nothing has to be taken back from the model when one is refused.
class Autoregressive final : public Task {
 public:
  Autoregressive(std::vector<Token> prompt, Generation generation, int max_new_tokens,
                 Speculation speculation, const Model::Limits& limits)
      : Task(static_cast<int>(prompt.size()) + max_new_tokens),
        generation_(std::move(generation)),
        speculation_(std::move(speculation)),
        keep_drafts_(limits.num_snapshots == 0),
        reply_(generation_, max_new_tokens, output_),
        prompt_tokens_(prompt.size()),
        text_(std::move(prompt)) {
    output_.drafter = speculation_.name;
    mask_ = NextMask();
    CommitForced();
    layout_ = {.nodes = {{.tokens = text_}}, .extends_previous = true};
    if (!ended()) LayOut();
  }

  void Spend(double ms) override { round_ms_ += ms; }
  void Take(std::span<const std::vector<float>> values) override {
    values_.insert(values_.end(), values.begin(), values.end());
  }
  absl::Status status() const override { return status_; }

  bool NextRound() override {
    if (ended()) return false;
    const PassOutput values = std::exchange(values_, {});
    const double ms = std::exchange(round_ms_, 0);
    if (std::exchange(drafters_round_, false)) {
      speculation_.drafter->Take(values);
      setup_ms_ = ms;
    } else {
      if (speculation_.policy != nullptr && output_.evaluations > 0)
        speculation_.policy->SeePass(rows_, ms);
      Verify(values);
      if (!ended()) BeginDrafts();
    }
    ++output_.evaluations;
    if (!ended() && !drafters_round_) LayOut();
    return !ended();
  }

 private:
  // One position of a round.
  struct Step {
    TokenMask mask;
    bool read;                   // Whether the model is asked. If not, the grammar forces a token.
    std::optional<Token> token;  // What the later steps assume.
    int grade = -1;              // Of the draft, if that is one.
  };

  bool ended() const { return reply_.ended() || !status_.ok(); }
  int Room() const { return depth() - static_cast<int>(text_.size()); }
  bool Forces(const TokenMask& mask) const { return generation_.forced_text && mask.forced(); }

  // For the token after `text_`.
  TokenDraw DrawUnder(const TokenMask& mask) const {
    return {mask, generation_.temperature,
            Noise(generation_.seed).Of(text_.size() - prompt_tokens_)};
  }

  TokenMask NextMask() {
    if (generation_.grammar == nullptr) return {};
    absl::StatusOr<TokenMask> mask = generation_.grammar->Next();
    status_.Update(mask.status());
    return std::move(mask).value_or(TokenMask{.complete = true});
  }

  TokenMask Append(Token token) {
    text_.push_back(token);
    if (generation_.grammar != nullptr) status_.Update(generation_.grammar->Advance(token));
    return NextMask();
  }

  void Commit(Token token) {
    if (mask_.Ends(token)) return reply_.Stop();
    reply_.Add(token);
    mask_ = Append(token);
    if (mask_.complete) reply_.Stop();
  }

  void CommitForced() {
    for (int count = 0; count < kMaxForcedTokens && !ended() && Forces(mask_); ++count) {
      Commit(mask_.listed[0]);
      ++output_.forced_tokens;
    }
  }

  void Verify(std::span<const std::vector<float>> values) {
    auto drafts = static_cast<int>(
        std::ranges::count_if(steps_, [](const Step& step) { return step.grade >= 0; }));
    auto value = values.begin();
    for (const Step& step : steps_) {
      const Token token = step.read ? DrawUnder(step.mask).From(*value++) : step.mask.listed[0];
      Commit(token);
      output_.forced_tokens += step.read ? 0 : 1;
      if (step.grade >= 0) {
        const bool accepted = token == step.token;
        speculation_.policy->SeeVerdict(step.grade, accepted);
        refusals_[step.grade] = accepted ? 0 : refusals_[step.grade] + 1;
        output_.drafts.accepted += accepted ? 1 : 0;
        drafts -= accepted ? 1 : 0;
      }

      if (ended() || token != step.token) break;
      cached_tokens_ += keep_drafts_ ? 1 : 0;
    }
    output_.drafts.refused_by_model += drafts;
    CommitForced();
  }

  void BeginDrafts() {
    if (speculation_.drafter == nullptr) return;
    plan_ = generation_.draft_tokens > 0
                ? DraftPolicy::Plan{generation_.draft_tokens, /*probe=*/true}
                : speculation_.policy->Next();
    plan_.count = std::min(plan_.count, Room() - 1);
    if (plan_.count == 0) return;
    if (std::optional<Layout> own = speculation_.drafter->Begin(text_, plan_.count)) {
      layout_.nodes = std::move(own->nodes);
      drafters_round_ = true;
      cached_tokens_ = text_.size() - 1;
    }
  }

  // The next draft under `mask`, if one is worth checking.
  std::optional<Drafter::Proposal> Propose(const TokenMask& mask) {
    if (proposals_ == plan_.count) return std::nullopt;
    const Clock::time_point start = Clock::now();
    const auto proposal = speculation_.drafter->Propose(text_, DrawUnder(mask));
    proposals_ms_ += Milliseconds(Clock::now() - start);
    ++proposals_;
    if (!proposal) return std::nullopt;
    chance_ *= speculation_.policy->Chance(proposal->grade, refusals_[proposal->grade]);
    if (plan_.probe || speculation_.policy->WorthChecking(chance_)) return proposal;
    if (proposals_ == 1) speculation_.policy->SeeWaste();
    return std::nullopt;
  }

  // All of a round's drafts, made as if there were no grammar.
  std::deque<Drafter::Proposal> ProposeUnmasked() {
    std::deque<Drafter::Proposal> drafts;
    while (const auto proposal = Propose({})) text_.push_back(drafts.emplace_back(*proposal).token);
    text_.resize(text_.size() - drafts.size());
    return drafts;
  }

  std::optional<Drafter::Proposal> Guess(const Step& step,
                                         std::deque<Drafter::Proposal>& unmasked) {
    std::optional<Drafter::Proposal> guess;
    if (!generation_.unmasked_drafts) {
      guess = step.read ? Propose(step.mask) : Drafter::Proposal{step.mask.listed[0], -1};
    } else if (!unmasked.empty()) {
      guess = unmasked.front();
      unmasked.pop_front();
    }
    if (!guess || step.mask.Allows(guess->token)) return guess;
    output_.drafts.refused_by_grammar += 1 + static_cast<int>(unmasked.size());
    return std::nullopt;
  }

  // Walks the grammar along the drafts for each position's mask, and then rolls it back.
  void LayOut() {
    const size_t length = text_.size();
    layout_.nodes.resize(1);
    std::vector<Token>& laid_out = layout_.nodes[0].tokens;
    laid_out.insert(laid_out.end(), text_.begin() + std::ssize(laid_out), text_.end());
    steps_.clear();
    chance_ = 1;
    proposals_ = 0;
    proposals_ms_ = 0;
    auto unmasked =
        generation_.unmasked_drafts ? ProposeUnmasked() : std::deque<Drafter::Proposal>();
    for (TokenMask mask = mask_;;) {
      const bool full = std::ssize(steps_) == kMaxForcedTokens;
      const bool read = steps_.empty() || !Forces(mask);
      Step& step = steps_.emplace_back(std::move(mask), read);
      if (read) layout_.nodes.back().readouts = {DrawUnder(step.mask).Wanted()};
      const auto guess = Room() > 1 && !full ? Guess(step, unmasked) : std::nullopt;
      if (!guess || step.mask.Ends(guess->token)) break;
      mask = Append(guess->token);
      if (mask.complete) break;
      step.token = guess->token;
      step.grade = guess->grade;
      // On a hybrid each cached draft would need a snapshot; reading the accepted ones again costs
      // less.
      if (read)
        layout_.nodes.push_back(
            {.parent = static_cast<int>(layout_.nodes.size()) - 1, .lasting = keep_drafts_});
      layout_.nodes.back().tokens.push_back(guess->token);
    }
    if (layout_.nodes.back().readouts.empty()) layout_.nodes.pop_back();

    if (generation_.grammar != nullptr && text_.size() > length)
      status_.Update(generation_.grammar->RollBack(text_.size() - length));
    text_.resize(length);
    rows_ = -static_cast<int>(std::min(std::exchange(cached_tokens_, length), length - 1));
    for (const Layout::Node& node : layout_.nodes) rows_ += static_cast<int>(node.tokens.size());
    if (plan_.count > 0) speculation_.policy->SeeDrafting(setup_ms_, proposals_, proposals_ms_);
  }

  const Generation generation_;
  const Speculation speculation_;
  const bool keep_drafts_;
  Reply reply_;
  const size_t prompt_tokens_;
  std::vector<Token> text_;
  TokenMask mask_;  // For the token after `text_`.
  absl::Status status_;
  size_t cached_tokens_ = 0;  // Of `text_`, unless the cache has lost some.
  // For each grade, the drafts refused since one was last accepted.
  std::array<int, Drafter::kGrades> refusals_ = {};

  // Of the present round:
  bool drafters_round_ = false;
  DraftPolicy::Plan plan_;
  std::deque<Step> steps_;
  PassOutput values_;
  int rows_ = 0;
  int proposals_ = 0;
  double chance_ = 1;  // That all drafts so far are accepted.
  double round_ms_ = 0, setup_ms_ = 0, proposals_ms_ = 0;
};

}  // namespace

std::unique_ptr<Task> StartAutoregressive(std::vector<Token> prompt, Generation generation,
                                          int max_new_tokens, Speculation speculation,
                                          const Model::Limits& limits) {
  if (generation.grammar != nullptr)
    generation.end_tokens = {};  // The masks say where they end the text.
  return std::make_unique<Autoregressive>(std::move(prompt), std::move(generation), max_new_tokens,
                                          std::move(speculation), limits);
}

}  // namespace canvass
