#include "learn/calibrate/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "common/base/shuffle.h"
#include "learn/calibrate/minimize.h"
#include "scheduler/decision/softmax.h"

namespace canvass {
namespace {

using Numbers = std::vector<double>;

constexpr int kFolds = 5;
// A cascade's floors are set by its held-out heads, which are weaker the fewer cases they see.
constexpr int kProbeFolds = 15;
constexpr int kMaxFitSteps = 100;
// The precisions of the Gaussian priors.
constexpr double kScalePrecision = 2;
constexpr double kBiasPrecision = 0.5;
constexpr std::array kHeadPrecisions = {1.0, 0.2, 0.04, 0.008, 0.0016};
// A head that needs no labels lets the pass stop early, and wins if it is at most this much worse.
constexpr double kEarlyExitAllowance = 1.01;

Numbers Logarithms(std::span<const double> probabilities) {
  Numbers logs(probabilities.size());
  std::ranges::transform(probabilities, logs.begin(), SafeLog);
  return logs;
}

// Subtracts the mean of `rows` from each, and returns it.
Numbers Centre(std::span<Numbers> rows) {
  Numbers mean(rows[0].size());
  for (const Numbers& row : rows) AddScaled(1 / static_cast<double>(rows.size()), row, mean);
  for (Numbers& row : rows) AddScaled(-1, mean, row);
  return mean;
}

double TargetOf(const FitCase& one, size_t outcome) {
  if (!one.teacher.empty()) return one.teacher[outcome];
  return outcome == one.label ? 1 : 0;
}

// Turns logits into the slopes of their log loss, and returns that.
double LossAndSlopes(Numbers& logits, const FitCase& one) {
  ToProbabilities(logits);
  double loss = 0;
  for (size_t k = 0; k < logits.size(); ++k) {
    const double target = TargetOf(one, k);
    if (target > 0) loss -= target * std::log(std::max(logits[k], 1e-300));
    logits[k] -= target;
  }
  return loss;
}

// Hidden states, standardised to a mean length of 1. Where there are fewer cases than numbers, they
// are given in an orthonormal basis of their span, which changes no fit and is much quicker.
class HiddenFeatures {
 public:
  explicit HiddenFeatures(std::span<const FitCase* const> cases) {
    for (const FitCase* one : cases) rows.emplace_back(one->hidden.begin(), one->hidden.end());
    mean_ = Centre(rows);
    factors_.resize(mean_.size());
    for (size_t j = 0; j < mean_.size(); ++j) {
      double squares = 0;
      for (const Numbers& row : rows) squares += row[j] * row[j];
      const double variance = squares / static_cast<double>(rows.size());
      factors_[j] =
          variance > 1e-12 ? 1 / std::sqrt(variance * static_cast<double>(mean_.size())) : 0;
      for (Numbers& row : rows) row[j] *= factors_[j];
    }
    if (rows.size() < mean_.size()) Reduce();
  }

  // Appends the weights on a raw hidden state that act as `weights` do, and returns their bias.
  double Export(std::span<const double> weights, std::vector<float>& raw) const {
    Numbers full(mean_.size());
    if (!reduced_) full.assign(weights.begin(), weights.end());
    for (size_t i = 0; i < basis_.size(); ++i) AddScaled(weights[i], basis_[i], full);
    double bias = 0;
    for (size_t j = 0; j < full.size(); ++j)
      bias -= raw.emplace_back(full[j] * factors_[j]) * mean_[j];
    return bias;
  }

  std::vector<Numbers> rows;  // Each may lack some zeros at its end. The last lacks none.

 private:
  void Reduce() {
    reduced_ = true;
    for (Numbers& row : rows) {
      Numbers rest = std::exchange(row, {});
      for (const Numbers& axis : basis_) AddScaled(-row.emplace_back(Dot(axis, rest)), axis, rest);
      const double length = std::sqrt(Dot(rest, rest));
      if (length < 1e-5) continue;
      row.push_back(length);
      AddScaled(1 / length, rest, basis_.emplace_back(rest.size()));
    }
  }

  Numbers mean_, factors_;
  bool reduced_ = false;
  std::vector<Numbers> basis_;
};

// Logits of scale * logs + biases + weights . features, with those parameters end to end.
struct LinearFit {
  const std::vector<Numbers>& logs;  // Centred.
  const std::vector<const FitCase*>& targets;
  FitPrior prior;
  bool use_logs = true;
  const std::vector<Numbers>* features = nullptr;
  double head_precision = 0;
  size_t anchors = 0;  // So many of the last targets are in every fit.

  size_t outcomes() const { return logs[0].size(); }
  size_t width() const { return features == nullptr ? 0 : features->back().size(); }
  size_t RowOf(size_t outcome) const { return 1 + outcomes() + outcome * width(); }

  Numbers Start() const {
    Numbers x(RowOf(outcomes()));
    x[0] = use_logs ? prior.scale : 0;
    std::ranges::copy(prior.biases, x.begin() + 1);
    return x;
  }

  Numbers Logits(std::span<const double> x, size_t i) const {
    Numbers logits(outcomes());
    for (size_t k = 0; k < logits.size(); ++k)
      logits[k] = x[0] * logs[i][k] + x[1 + k] +
                  (features == nullptr ? 0 : Dot((*features)[i], x.subspan(RowOf(k))));
    return logits;
  }

  void Fit(std::vector<size_t> which, Numbers& start) const {
    for (size_t i = targets.size() - anchors; i < targets.size(); ++i) which.push_back(i);
    const Numbers expected = Start();
    const auto objective = [&](std::span<const double> x, std::span<double> gradient) {
      double loss = 0;
      for (const size_t i : which) {
        Numbers slopes = Logits(x, i);
        loss += LossAndSlopes(slopes, *targets[i]);
        if (use_logs) gradient[0] += Dot(slopes, logs[i]);
        AddScaled(1, slopes, gradient.subspan(1));
        for (size_t k = 0; features != nullptr && k < slopes.size(); ++k)
          AddScaled(slopes[k], (*features)[i], gradient.subspan(RowOf(k)));
      }
      for (size_t j = 0; j < x.size(); ++j) {
        const double precision = j == 0         ? kScalePrecision
                                 : j < RowOf(0) ? kBiasPrecision
                                                : head_precision;
        gradient[j] += precision * (x[j] - expected[j]);
        loss += precision * std::pow(x[j] - expected[j], 2) / 2;
      }
      return loss;
    };
    Minimize(objective, start, kMaxFitSteps);
  }
};

struct Contender {
  FitCases held_out;
  double loss = HUGE_VAL;        // With any allowance.
  std::optional<LinearFit> fit;  // Nothing for a temperature.
  double sharpening = 1;         // Of its logits.
};

class CrossValidation {
 public:
  // Each fold gets its share of every label.
  CrossValidation(const FitCases& cases, int num_folds)
      : cases_(cases), num_folds_(num_folds), order_(cases.size()), folds_(cases.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    Shuffle(order_, 0);
    std::ranges::stable_sort(order_, {}, [&](size_t i) { return cases[i].label; });
    int originals = 0;
    for (const size_t i : order_) {
      if (!cases[i].repeat_of) folds_[i] = originals++ % num_folds_;
    }
    for (const size_t i : order_) folds_[i] = folds_[cases[i].repeat_of.value_or(i)];
  }

  const std::vector<size_t>& all() const { return order_; }

  Contender Temperature() const {
    Contender contender{cases_};
    for (int fold = 0; fold < num_folds_; ++fold) {
      FitCases seen;
      for (const size_t i : Part(fold, /*held_out=*/false)) seen.push_back(cases_[i]);
      const Correction correction{FitScale(seen)};
      for (const size_t i : Part(fold, /*held_out=*/true))
        contender.held_out[i].probabilities = correction.Apply(cases_[i].probabilities, {});
    }
    contender.loss = MeanLogLoss(contender.held_out);
    return contender;
  }

  // `starts` has each fold's parameters from a similar fit, or none.
  Contender Linear(const LinearFit& fit, std::vector<Numbers>& starts) const {
    Contender contender{cases_, 0, fit};
    std::vector<std::future<void>> running;
    running.reserve(num_folds_);
    starts.resize(num_folds_);
    for (int fold = 0; fold < num_folds_; ++fold) {
      running.push_back(std::async(std::launch::async, [&, fold] {
        if (starts[fold].empty()) starts[fold] = fit.Start();
        fit.Fit(Part(fold, /*held_out=*/false), starts[fold]);
        for (const size_t i : Part(fold, /*held_out=*/true))
          ToProbabilities(contender.held_out[i].probabilities = fit.Logits(starts[fold], i));
      }));
    }
    running.clear();
    // The penalty that ranks best leaves a head too timid or too bold.
    if (fit.features != nullptr) contender.sharpening = FitScale(contender.held_out);
    for (FitCase& one : contender.held_out)
      one.probabilities = Correction{contender.sharpening}.Apply(one.probabilities, {});
    contender.loss = MeanLogLoss(contender.held_out) / (fit.use_logs ? 1 : kEarlyExitAllowance);
    return contender;
  }

 private:
  std::vector<size_t> Part(int fold, bool held_out) const {
    std::vector<size_t> part;
    for (const size_t i : order_) {
      if ((folds_[i] == fold) == held_out) part.push_back(i);
    }
    return part;
  }

  const FitCases& cases_;
  int num_folds_;
  std::vector<size_t> order_;
  std::vector<int> folds_;  // One for each case.
};

// Appends the cases' centred log probabilities and the cases, and returns the mean of the
// former.
Numbers AddCentredLogs(const FitCases& cases, std::vector<Numbers>& logs,
                       std::vector<const FitCase*>& targets) {
  for (const FitCase& one : cases) {
    logs.push_back(Logarithms(one.probabilities));
    targets.push_back(&one);
  }
  return Centre(std::span(logs).last(cases.size()));
}

// Fits the winner again, to all the cases.
Correction Refit(const Contender& best, const CrossValidation& validation,
                 const HiddenFeatures& features, const Numbers& mean_logs) {
  const LinearFit& fit = *best.fit;
  Numbers x = fit.Start();
  fit.Fit(validation.all(), x);
  for (double& parameter : x) parameter *= best.sharpening;
  Correction correction{x[0]};
  for (size_t k = 0; k < fit.outcomes(); ++k) {
    const double shift =
        fit.features == nullptr
            ? 0
            : features.Export(std::span(x).subspan(fit.RowOf(k), fit.width()), correction.weights);
    correction.biases.push_back(x[1 + k] - x[0] * mean_logs[k] + shift);
  }
  return correction;
}

}  // namespace

double MeanLogLoss(std::span<const FitCase> cases) {
  double sum = 0;
  for (const FitCase& one : cases) {
    for (size_t k = 0; k < one.probabilities.size(); ++k)
      sum -= TargetOf(one, k) * SafeLog(one.probabilities[k]);
  }
  return sum / static_cast<double>(cases.size());
}

double FitScale(std::span<const FitCase> cases) {
  const auto objective = [&](std::span<const double> x, std::span<double> gradient) {
    gradient[0] = kScalePrecision * (x[0] - 1);
    double loss = gradient[0] * (x[0] - 1) / 2;
    for (const FitCase& one : cases) {
      const Numbers logs = Logarithms(one.probabilities);
      Numbers slopes(logs.size());
      AddScaled(x[0], logs, slopes);
      loss += LossAndSlopes(slopes, one);
      gradient[0] += Dot(slopes, logs);
    }
    return loss;
  };
  Numbers scale = {1};
  Minimize(objective, scale, kMaxFitSteps);
  return std::max(scale[0], 0.0);
}

FitPrior FitSharedPrior(std::span<const FitCases* const> questions) {
  if (questions.size() < 2) return {};
  std::vector<Numbers> logs;
  std::vector<const FitCase*> targets;
  for (const FitCases* cases : questions) AddCentredLogs(*cases, logs, targets);
  std::vector<size_t> all(targets.size());
  std::iota(all.begin(), all.end(), 0);
  const LinearFit fit{logs, targets};
  Numbers x = fit.Start();
  fit.Fit(all, x);
  return {x[0], {x.begin() + 1, x.end()}};
}

FittedCorrection FitCorrection(const FitCases& cases, const FitPrior& prior,
                               const FitCases& anchors) {
  std::vector<Numbers> logs;
  std::vector<const FitCase*> targets;
  const Numbers mean_logs = AddCentredLogs(cases, logs, targets);
  // The model all but copies an anchor's label, so its probabilities would only mislead.
  logs.resize(cases.size() + anchors.size(), Numbers(mean_logs.size()));
  for (const FitCase& anchor : anchors) targets.push_back(&anchor);
  const HiddenFeatures features(targets);
  const CrossValidation validation(cases, kFolds);

  std::optional<Contender> best = validation.Temperature();
  const auto consider = [&](const LinearFit& fit, std::vector<Numbers>& starts) {
    if (Contender next = validation.Linear(fit, starts); next.loss < best->loss)
      best.emplace(std::move(next));
  };
  std::vector<Numbers> starts;
  consider({logs, targets, prior}, starts);
  for (const size_t anchored : std::set<size_t>{0, anchors.size()}) {
    for (const bool use_logs : {true, false}) {
      starts = {};
      for (const double precision : kHeadPrecisions) {
        if (!features.rows.back().empty())
          consider({logs, targets, prior, use_logs, &features.rows, precision, anchored}, starts);
      }
    }
  }
  if (!best->fit) return {{FitScale(cases)}, best->held_out};

  return {Refit(*best, validation, features, mean_logs), best->held_out};
}

std::vector<FittedCorrection> FitHeads(std::span<const FitCases> questions,
                                       bool use_probabilities) {
  std::vector<FittedCorrection> heads;
  std::optional<HiddenFeatures> features;
  const auto state_of = [](const FitCase& one) { return one.hidden.data(); };
  for (const FitCases& cases : questions) {
    std::vector<Numbers> logs;
    std::vector<const FitCase*> targets;
    const Numbers mean_logs = AddCentredLogs(cases, logs, targets);
    if (!features ||
        !std::ranges::equal(cases, questions[heads.size() - 1], {}, state_of, state_of))
      features.emplace(targets);
    const CrossValidation validation(cases, kProbeFolds);
    std::optional<Contender> best;
    std::vector<Numbers> starts;
    for (const double precision : kHeadPrecisions) {
      Contender next = validation.Linear(
          {logs, targets, {}, use_probabilities, &features->rows, precision}, starts);
      if (best && !(next.loss < best->loss)) break;
      best.emplace(std::move(next));
    }
    heads.push_back({Refit(*best, validation, *features, mean_logs), best->held_out});
  }
  return heads;
}

}  // namespace canvass
