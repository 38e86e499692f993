#include "learn/tune/objective.h"

#include <cmath>

#include "common/base/status.h"
#include "worker/engine/strategies/noise.h"
#include "worker/engine/strategies/spread.h"
#include "worker/tune/training_pass.h"

namespace canvass {
namespace {

// Only the reply is noised. Draw 0 is what a canvas sees: masks, after one known token. The others
// have blocks at any offset and any share of masks.
NoisedText NoiseReply(const Prompter::Exchange& exchange, const Diffusion& diffusion, int draw,
                      const Noise& noise) {
  const int start = static_cast<int>(exchange.prompt.size());
  NoisedText text{.clean = exchange.prompt, .block = diffusion.block};
  text.first_block = draw == 0 ? (start - 1) % text.block : noise.Below(text.block, 0);
  text.clean.insert(text.clean.end(), exchange.reply.begin(), exchange.reply.end());
  text.noised = text.clean;
  text.noised.resize(text.clean.size() + text.block, diffusion.mask);
  for (int at = start; at < std::ssize(text.clean); ++at) {
    if (draw == 0 || noise.Uniform(2 + at) < noise.Uniform(1)) text.noised[at] = diffusion.mask;
  }
  return text;
}

struct Tally {
  double answers = 0, predictions = 0;  // In the whole batch.
  TuneScore score;
};

// One pass's share of a batch.
class Chunk {
 public:
  int tokens() const { return pass_.tokens(); }

  void Add(const TuneExample& example, std::span<const NoisedText> texts) {
    members_.emplace_back(&example, pass_.Add(example.prompt.tokens.tree));
    for (const NoisedText& text : texts) pass_.Add(text);
  }

  absl::Status Run(LoraModel& model, bool brier, bool learn, Tally& tally) {
    const Pass& pass = pass_.Finish();
    CANVASS_ASSIGN_OR_RETURN(const PassOutput output, model.Run(pass));
    PassOutput slopes;
    for (const std::vector<float>& values : output) slopes.emplace_back(values.size());
    for (const auto& [example, tickets] : members_)
      ScoreLabels(*example, tickets, brier, output, slopes, tally);
    for (const auto& [place, target] : pass_.predictions()) {
      const double log_total = Spread(output[place]).log_total;
      tally.score.loss += (log_total - output[place][target]) / tally.predictions;
      for (Token token = 0; token < std::ssize(output[place]); ++token)
        slopes[place][token] = static_cast<float>(
            (std::exp(output[place][token] - log_total) - (token == target ? 1 : 0)) /
            tally.predictions);
    }
    if (!std::isfinite(tally.score.loss))
      return absl::InternalError("the loss is not finite; lower --learning-rate");
    return learn ? model.Backward(pass, slopes) : absl::OkStatus();
  }

 private:
  void ScoreLabels(const TuneExample& example, std::span<const int> tickets, bool brier,
                   const PassOutput& output, PassOutput& slopes, Tally& tally) const {
    std::vector<std::pair<size_t, size_t>> places;  // By the example's own tickets.
    std::vector<float> logits;
    for (const int logit : example.prompt.tokens.logit_of_ticket) {
      const auto [row, column] = places.emplace_back(pass_.Place(tickets[logit]));
      logits.push_back(output[row][column]);
    }
    std::vector<float> gradient(logits.size());
    for (size_t i = 0; i < example.labels.size(); ++i) {
      const LabelTree& labels = example.prompt.readings[i].labels[0];
      const std::vector<double> p = labels.Probabilities(logits);
      const size_t label = example.labels[i];
      std::vector<double> pull(p.size());
      for (size_t k = 0; brier && k < p.size(); ++k) {
        const double error = p[k] - (k == label ? 1 : 0);
        tally.score.loss += error * error / tally.answers;
        pull[k] = 2 * error / tally.answers;
      }
      if (!brier) {
        const double truth = std::max(p[label], 1e-300);
        tally.score.loss -= std::log(truth) / tally.answers;
        pull[label] = -1 / truth / tally.answers;
      }
      if (p[label] == std::ranges::max(p)) tally.score.accuracy += 1 / tally.answers;
      labels.AddGradient(logits, pull, gradient);
    }
    for (size_t i = 0; i < places.size(); ++i)
      slopes[places[i].first][places[i].second] += gradient[i];
  }

  TrainingPass pass_;
  std::vector<std::pair<const TuneExample*, std::vector<int>>> members_;
};

}  // namespace

absl::StatusOr<TuneScore> TuneObjective::Measure(LoraModel& model,
                                                 std::span<const TuneExample* const> examples,
                                                 uint64_t seed, bool learn) const {
  Tally tally;
  std::vector<std::vector<NoisedText>> texts(examples.size());
  for (size_t i = 0; i < examples.size(); ++i) {
    tally.answers += static_cast<double>(examples[i]->labels.size());
    for (const Prompter::Exchange& exchange : examples[i]->exchanges) {
      for (const int draw : {0, 1}) {
        const NoisedText& text = texts[i].emplace_back(
            NoiseReply(exchange, diffusion, draw, Noise(seed).Of(i).Of(texts[i].size())));
        for (size_t at = 0; at < text.clean.size(); ++at)
          tally.predictions += text.noised[at] != text.clean[at] ? 1 : 0;
      }
    }
  }
  for (size_t next = 0; next < examples.size();) {
    Chunk chunk;
    for (int growth = 0; next < examples.size() && chunk.tokens() + growth <= pass_tokens; ++next) {
      const int before = chunk.tokens();
      chunk.Add(*examples[next], texts[next]);
      growth = before == 0 ? 0 : chunk.tokens() - before;
    }
    CANVASS_RETURN_IF_ERROR(chunk.Run(model, brier, learn, tally));
  }
  return tally.score;
}

}  // namespace canvass
