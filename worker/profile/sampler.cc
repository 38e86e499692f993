#include "worker/profile/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "common/base/status.h"
#include "common/base/time.h"
#include "common/cost/fit.h"
#include "worker/engine/engine.h"
#include "worker/engine/strategies/strategies.h"

namespace canvass {
namespace {

struct Trial {
  int fresh;   // State tokens to compute.
  int cached;  // State tokens before those.
  int questions;
  int length;  // Of each question.
};

// The most telling for their cost come first, since a slow model gets through only a few.
constexpr size_t kRequiredTrials = 3;
constexpr std::array<Trial, 14> kFixedTrials = {{{8, 0, 1, 8},
                                                 {48, 0, 1, 12},
                                                 {8, 0, 6, 8},
                                                 {0, 32, 1, 16},
                                                 {24, 32, 1, 40},
                                                 {160, 0, 2, 16},
                                                 {0, 32, 4, 36},
                                                 {0, 768, 1, 28},
                                                 {0, 768, 7, 20},
                                                 {80, 768, 1, 12},
                                                 {24, 0, 18, 18},
                                                 {448, 0, 1, 20},
                                                 {12, 32, 1, 12},
                                                 {1536, 0, 40, 20}}};
constexpr size_t kMaxTrials = 120;
constexpr int kMaxRounds = 5;

class Sampler {
 public:
  Sampler(Model& model, int pass_tokens, std::vector<Timing>& timings)
      : engine_(model, pass_tokens),
        planners_(Planners(model.limits().diffusion)),
        vocab_size_(model.limits().vocab_size),
        timings_(timings) {}

  Trial RandomTrial() {
    constexpr std::array kCached = {0, 0, 0, 32, 768, 768, 3072};
    const int cached = kCached[random_() % kCached.size()];
    const bool repeat = cached > 0 && random_() % 2 == 0;
    return {repeat ? 0 : LogUniform(8, 2048), cached, LogUniform(1, 128), LogUniform(8, 64)};
  }

  // Shrinks a trial until the model can hold it.
  Trial Fitted(Trial trial) const {
    while (trial.fresh + trial.cached + trial.length > std::max(2, engine_.max_tokens())) {
      trial = {(trial.fresh + 1) / 2, trial.cached / 2, trial.questions, (trial.length + 1) / 2};
    }
    return trial;
  }

  // A cautious guess at how long Time() would take.
  double GuessMs(const Trial& trial) const {
    double token_ms = HUGE_VAL;
    for (const Timing& timing : timings_)
      token_ms = std::min(token_ms, timing.ms / timing.shape.computed_tokens());
    const int tokens =
        static_cast<int>(planners_.size()) * (trial.fresh + trial.questions * trial.length) +
        std::max(0, trial.cached - static_cast<int>(shared_.size()));
    return 1.1 * token_ms * tokens * (1 + (trial.cached + trial.fresh) / 4096.0);
  }

  // A short timing is the likeliest to be held up, and says the most about the cost of a pass. So
  // it is repeated while `patience` lasts, and each strategy keeps its least.
  absl::Status TimeRepeatedly(const Trial& trial, Clock::duration patience) {
    const Clock::time_point end = Clock::now() + patience;
    const auto first = std::ssize(timings_);
    CANVASS_RETURN_IF_ERROR(Time(trial));
    const size_t kept = timings_.size();
    for (int round = 1; round < kMaxRounds && Clock::now() < end; ++round) {
      CANVASS_RETURN_IF_ERROR(Time(trial));
      for (; timings_.size() > kept; timings_.pop_back()) {
        const Timing& again = timings_.back();
        Timing& least = *std::ranges::find(timings_.begin() + first, timings_.end(), again.strategy,
                                           &Timing::strategy);
        if (again.ms < least.ms) least = again;
      }
    }
    return absl::OkStatus();
  }

  // Times every strategy on one shape, back to back, so that a slow spell falls on all alike.
  absl::Status Time(const Trial& trial) {
    while (std::ssize(shared_) < trial.cached) shared_.push_back(Tokens(1)[0]);
    const std::vector<Token> prefix(shared_.begin(), shared_.begin() + trial.cached);
    std::ranges::shuffle(planners_, random_);
    for (const Planner& planner : planners_) {
      const std::string name(planner.name);
      if (!prefix.empty())
        CANVASS_RETURN_IF_ERROR(engine_.Run({{{.tokens = prefix}}}, name).status());
      TokenTree tree{{{.tokens = prefix}}};
      for (const Token token : Tokens(trial.fresh)) tree.nodes[0].tokens.push_back(token);
      const int state_tokens = trial.cached + trial.fresh;
      const int questions = AddQuestions(trial, planner.consistency == Consistency::kJoint, tree);
      const Shape shape{state_tokens, 0, questions, tree.NumTokens() - state_tokens};
      CANVASS_ASSIGN_OR_RETURN(const JobResult result, engine_.Run(std::move(tree), name));
      timings_.push_back(
          {name, shape.WithCached(result.cached_tokens), std::max(1e-3, result.compute_ms)});
    }
    return absl::OkStatus();
  }

 private:
  // On a joint canvas a question is just the short line before its slot. Returns how many fit.
  int AddQuestions(const Trial& trial, bool joint, TokenTree& tree) {
    const int length = joint ? std::min(trial.length, 3 + trial.length % 3) : trial.length;
    const int room = engine_.max_tokens() - tree.NumTokens();
    const int count = joint ? std::min(trial.questions, room / length) : trial.questions;
    for (int i = 0; i < count; ++i)
      tree.nodes.push_back({joint ? i : 0, Tokens(length), Tokens(2)});
    return count;
  }

  int LogUniform(double low, double high) {
    return static_cast<int>(
        std::exp(std::uniform_real_distribution(std::log(low), std::log(high + 1))(random_)));
  }

  std::vector<Token> Tokens(int count) {
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(random_() % vocab_size_);
    return tokens;
  }

  Engine engine_;
  std::vector<Planner> planners_;
  int vocab_size_;
  std::vector<Timing>& timings_;
  std::mt19937 random_{1};
  std::vector<Token> shared_;  // What cached states begin with.
};

}  // namespace

absl::Status MeasureProfile(Model& model, int pass_tokens, double seconds, Profile& profile) {
  const Clock::time_point end = Clock::now() + FromSeconds(seconds);
  Sampler sampler(model, pass_tokens, profile.timings);
  if (std::min(model.limits().max_positions, model.limits().num_pages) < 2) {
    return Invalid("the cache holds a single token; raise --cache-size");
  }
  CANVASS_RETURN_IF_ERROR(sampler.Time(sampler.Fitted(kFixedTrials[0])));  // To warm up.
  profile.timings.clear();
  for (size_t i = 0; i < (profile.full ? kMaxTrials : kFixedTrials.size()); ++i) {
    const Trial trial =
        sampler.Fitted(i < kFixedTrials.size() ? kFixedTrials[i] : sampler.RandomTrial());
    // No one trial may take most of what is left.
    if (i >= kRequiredTrials && sampler.GuessMs(trial) > Milliseconds(end - Clock::now()) / 2)
      continue;
    CANVASS_RETURN_IF_ERROR(
        sampler.TimeRepeatedly(trial, FromSeconds(std::min(seconds / 20, 1.0))));
  }
  profile.strategies.clear();
  for (const Planner& planner : Planners(model.limits().diffusion)) {
    StrategyCost cost{.name = std::string(planner.name),
                      .consistency = planner.consistency,
                      .pass_tokens = pass_tokens,
                      .wave_tokens = planner.wave_tokens,
                      .family = std::string(planner.Family())};
    profile.strategies.push_back(cost);
  }
  Fit(profile.timings, profile.strategies);
  return absl::OkStatus();
}

}  // namespace canvass
