#include "common/cost/fit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

namespace canvass {
namespace {

// Other work on the machine only ever adds time. A timing that takes this many times its prediction
// is taken to have been held up, unless a third of them have been rejected already.
constexpr double kDisturbed = 1.3;
constexpr double kLeastError = 0.05;

double Dot(const Terms& a, const Terms& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

struct Sample {
  Terms per_ms;  // Its amounts, divided by its time.
  double token_ms;

  double TimesPrediction(const Terms& ms) const { return 1 / Dot(per_ms, ms); }
};

Terms LeastSquares(std::span<const Sample> samples) {
  std::array<Terms, kNumTerms> gram{};
  Terms moments{};
  const auto add_equation = [&](const Terms& factors, double target) {
    for (int i = 0; i < kNumTerms; ++i) {
      moments[i] += factors[i] * target;
      for (int j = 0; j < kNumTerms; ++j) gram[i][j] += factors[i] * factors[j];
    }
  };
  for (const Sample& sample : samples) add_equation(sample.per_ms, 1);
  // Short timings say little of attention. So one faint equation holds that a token costs as much
  // as attending to 4,096 others, which is about right for models of a few hundred million weights.
  constexpr double kFaint = 0.03;
  const double token_ms = std::ranges::min(samples, {}, &Sample::token_ms).token_ms;
  Terms prior{};
  prior[kPerPair] = kFaint * 4096 / token_ms;
  add_equation(prior, kFaint);
  // Both kinds of token go through the same layers, so another holds that they cost the same.
  Terms alike{};
  alike[kPerStateToken] = 1 / token_ms;
  alike[kPerQuestionToken] = -1 / token_ms;
  add_equation(alike, 0);
  // A few timings on a busy machine can fit best with tokens that cost nothing.
  Terms least{};
  least[kPerStateToken] = least[kPerQuestionToken] = token_ms / 10;

  // This is coordinate descent on the normal equations.
  Terms ms = least;
  for (int sweep = 0; sweep < 20000; ++sweep) {
    // Where terms cannot be told apart, the first to be fitted takes their time.
    for (const int i :
         {kPerStateToken, kPerQuestionToken, kPerPass, kPerPair, kPerQuestion, kPerRequest}) {
      if (gram[i][i] > 0)
        ms[i] = std::max(least[i], ms[i] + (moments[i] - Dot(gram[i], ms)) / gram[i][i]);
    }
  }
  return ms;
}

Terms FitUndisturbed(std::vector<Sample> samples) {
  Terms ms = LeastSquares(samples);
  for (size_t left = samples.size() / 3; left > 0; --left) {
    const auto worst = std::ranges::max_element(
        samples, {}, [&](const Sample& sample) { return sample.TimesPrediction(ms); });
    if (worst->TimesPrediction(ms) < kDisturbed) break;
    samples.erase(worst);
    ms = LeastSquares(samples);
  }
  return ms;
}

// The rejected timings count here, since they are a sign that the others may be off too.
double SpreadOf(std::span<const Sample> samples, const Terms& ms) {
  std::vector<double> errors;
  for (const Sample& sample : samples) errors.push_back(std::abs(Dot(sample.per_ms, ms) - 1));
  std::ranges::sort(errors);
  // A fit to few timings passes closer to them than it will to new ones.
  const auto count = static_cast<double>(errors.size());
  const double optimism = std::sqrt(count / std::max(1.0, count - int{kNumTerms} / 2.0));
  return std::clamp(optimism * errors[errors.size() * 9 / 10], kLeastError, 1.0);
}

}  // namespace

void Fit(std::span<const Timing> timings, std::span<StrategyCost> costs) {
  std::map<std::string, std::vector<Sample>> by_family;
  for (const Timing& timing : timings) {
    const auto cost = std::ranges::find(costs, timing.strategy, &StrategyCost::name);
    if (cost == costs.end() || !(timing.ms > 0)) continue;
    Sample sample{cost->Amounts(timing.shape),
                  timing.ms / std::max(1, timing.shape.computed_tokens())};
    for (double& amount : sample.per_ms) amount /= timing.ms;
    by_family[cost->Family()].push_back(sample);
  }
  for (const auto& [family, samples] : by_family) {
    const Terms ms = FitUndisturbed(samples);
    for (StrategyCost& cost : costs) {
      if (cost.Family() != family) continue;
      cost.ms = ms;
      cost.error = SpreadOf(samples, ms);
    }
  }
}

}  // namespace canvass
