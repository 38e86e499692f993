#include "worker/engine/generate/block_diffusion.h"

#include <algorithm>

#include "worker/engine/generate/reply.h"
#include "worker/engine/generate/sampling.h"
#include "worker/engine/strategies/spread.h"

namespace canvass {
namespace {

// A finished block joins the clean text, which the next block's first step commits to the cache.
// Positions count from the start of the prompt.
class BlockDiffusion final : public Task {
 public:
  BlockDiffusion(std::vector<Token> prompt, const Generation& generation, int max_new_tokens,
                 const BlockSchedule& schedule, const Model::Limits& limits)
      : Task(static_cast<int>(prompt.size()) + max_new_tokens),
        schedule_(schedule),
        limits_(limits),
        temperature_(generation.temperature),
        noise_(generation.seed),
        reply_(generation, max_new_tokens, output_),
        text_(std::move(prompt)),
        end_(static_cast<int>(text_.size())),
        last_end_(end_ + schedule.length) {
    BeginBlock();
    LayOut();
  }

  void Take(std::span<const std::vector<float>> values) override {
    if (!values.empty() && std::exchange(awaits_last_clean_, false)) {
      last_clean_ = values.front();
      values = values.subspan(1);
    }
    if (!values.empty()) Denoise(values);
  }

  bool NextRound() override {
    // Shifted, a block's first position is read from the clean text, and may be all that is open.
    if (layout_.nodes.back().readouts.empty()) Denoise({});
    if (++step_ == schedule_.steps || Open().empty()) {
      for (int position = begin_; position < end_; ++position) reply_.Add(text_[position]);
      if (reply_.ended()) return false;
      BeginBlock();
    }
    LayOut();
    return true;
  }

 private:
  enum Purpose { kSampling, kRemasking, kRandomTokens };

  struct Proposal {
    int position;
    Token token;
    double confidence;
  };

  Noise NoiseFor(Purpose purpose) const { return noise_.Of(purpose).Of(output_.evaluations); }
  Token RandomToken(int position) const {
    return NoiseFor(kRandomTokens).Below(limits_.vocab_size, position);
  }

  // A position where the model has written the mask token is still open.
  std::vector<int> Open() const {
    std::vector<int> positions;
    for (int position = begin_; position < end_; ++position) {
      if (text_[position] == schedule_.mask) positions.push_back(position);
    }
    return positions;
  }

  void BeginBlock() {
    using enum Diffusion::Attention;
    const Diffusion::Attention attention = limits_.diffusion.attention;
    begin_ = end_;
    // The prompt's last tokens may share the first block.
    clean_ = attention == kBlockCausal ? begin_ - begin_ % schedule_.block : begin_;
    end_ = clean_ + schedule_.block;
    if (attention == kBidirectional) clean_ = 0;
    text_.resize(attention == kBidirectional ? last_end_ : end_, schedule_.mask);
    step_ = 0;
    hint_.clear();
    awaits_last_clean_ = schedule_.shift_logits;
  }

  void LayOut() {
    layout_.nodes.clear();
    if (clean_ > 0) {
      const bool causal = limits_.diffusion.attention == Diffusion::Attention::kCausalPrefix;
      layout_.nodes.push_back({.tokens = {text_.begin(), text_.begin() + clean_},
                               .block = causal ? 0 : schedule_.block});
      if (awaits_last_clean_) layout_.nodes[0].readouts = {{.kind = Readout::Kind::kAllLogits}};
    }
    Layout::Node canvas{.parent = clean_ > 0 ? 0 : -1,
                        .tokens = {text_.begin() + clean_, text_.end()},
                        .canvas = true,
                        .hint = std::exchange(hint_, {})};
    for (const int position : Open()) {
      const int row = position - clean_ - (schedule_.shift_logits ? 1 : 0);
      if (row >= 0) canvas.readouts.push_back({.offset = row, .kind = Readout::Kind::kAllLogits});
      if (limits_.diffusion.random_noise) canvas.tokens[row] = RandomToken(position);
    }
    if (limits_.diffusion.random_noise && step_ + 1 < schedule_.steps) {
      for (int row = 0; row < std::ssize(canvas.tokens); ++row)
        canvas.readouts.push_back({.offset = row, .kind = Readout::Kind::kSoftEmbedding});
    }
    layout_.nodes.push_back(std::move(canvas));
  }

  Proposal Propose(int position, std::span<const float> logits) const {
    const Token token = TokenDraw{{}, temperature_, NoiseFor(kSampling).Of(position)}.From(logits);
    if (schedule_.neg_entropy) return {position, token, -Spread(logits).entropy};
    if (schedule_.random_remasking)
      return {position, token, NoiseFor(kRemasking).Uniform(position)};
    return {position, token, std::exp(logits[token] - Spread(logits).log_total)};
  }

  // `values` are the canvas's read-outs.
  void Denoise(std::span<const std::vector<float>> values) {
    std::vector<Proposal> proposals;
    auto next = values.begin();
    for (const int position : Open()) {
      const bool from_clean = schedule_.shift_logits && position == clean_;
      proposals.push_back(Propose(position, from_clean ? last_clean_ : *next++));
    }
    for (; next != values.end(); ++next) hint_.insert(hint_.end(), next->begin(), next->end());

    std::ranges::stable_sort(proposals, std::greater(), &Proposal::confidence);
    const int masks = end_ - begin_;
    const int due = masks / schedule_.steps + (step_ < masks % schedule_.steps ? 1 : 0);
    // A threshold may leave masks behind, but random tokens would pass for text.
    const bool all = limits_.diffusion.random_noise && step_ + 1 == schedule_.steps;
    for (int i = 0; i < std::ssize(proposals); ++i) {
      const Proposal& proposal = proposals[i];
      if (all ||
          (schedule_.threshold ? i == 0 || proposal.confidence >= *schedule_.threshold : i < due))
        text_[proposal.position] = proposal.token;
    }
    ++output_.evaluations;
  }

  const BlockSchedule schedule_;
  const Model::Limits limits_;
  const double temperature_;
  const Noise noise_;
  Reply reply_;
  std::vector<Token> text_;
  int clean_ = 0;  // Where the canvas begins.
  int begin_ = 0;  // The positions being generated are [begin_, end_).
  int end_;
  const int last_end_;
  int step_ = 0;
  bool awaits_last_clean_ = false;
  std::vector<float> last_clean_;  // The logits after the clean text.
  std::vector<float> hint_;
};

}  // namespace

std::unique_ptr<Task> StartBlockDiffusion(std::vector<Token> prompt, const Generation& generation,
                                          int max_new_tokens, const BlockSchedule& schedule,
                                          const Model::Limits& limits) {
  return std::make_unique<BlockDiffusion>(std::move(prompt), generation, max_new_tokens, schedule,
                                          limits);
}

}  // namespace canvass
