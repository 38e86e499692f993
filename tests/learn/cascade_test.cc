#include "learn/calibrate/cascade.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "scheduler/decision/softmax.h"

namespace canvass {
namespace {

constexpr size_t kQuestions = 6;

// Made-up states. The teacher's logit for question q is three times the q-th number of the mean,
// plus a part that only the question's own hidden state shows, unless that is `useless`.
struct World {
  World(unsigned seed, size_t states, bool useless) : labelled(states), cases(kQuestions) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    readings.answers.reserve(states * kQuestions);
    for (const LabelledCase& one : labelled) {
      std::vector<float> mean(2 * kQuestions);
      for (float& value : mean) value = normal(random);
      readings.states[&one] = {{mean}, 10, 10 + 30 * kQuestions};
      for (size_t q = 0; q < kQuestions; ++q) {
        CaseReading& reading = readings.answers.emplace_back(CaseReading{{}, &one, q});
        reading.question_state.resize(mean.size());
        for (float& value : reading.question_state) value = normal(random);
        reading.question_tokens = 10;
        const double logit = 3 * mean[q] + (useless ? normal(random) : reading.question_state[0]);
        const double yes = 1 / (1 + std::exp(-logit));
        const std::vector teacher = {yes, 1 - yes};
        cases[q].push_back(
            {&reading, {teacher, {}, Likeliest(teacher), teacher}, Likeliest(teacher)});
      }
    }
  }

  std::vector<LabelledCase> labelled;
  Readings readings;
  std::vector<std::vector<CascadeCase>> cases;
};

struct Served {
  bool question_probes;
  double escalated = 0;
  double differing = 0;
};

// Fits a cascade with a bound of 2%, and applies it to new states as a scheduler would.
Served FitAndServe(bool useless) {
  const World train(1, 600, useless);
  std::vector<QuestionCalibration> entries(kQuestions, {{.outcomes = {{}, {}}}});
  Calibration calibration;
  EXPECT_TRUE(FitCascade({0.02, {50}}, /*against_labels=*/false, train.readings, train.cases,
                         entries, calibration)
                  .ok());
  const Cascade cascade = calibration.cascade.value_or(Cascade());
  const World test(2, 3000, useless);
  Served served{entries[0].question_probe.has_value()};
  const double each = 1 / static_cast<double>(test.readings.answers.size());
  for (size_t q = 0; q < kQuestions; ++q) {
    for (const CascadeCase& one : test.cases[q]) {
      const auto decision = cascade.Decide(entries[q], entries[q].question,
                                           test.readings.states.at(one.reading->labelled).means[0],
                                           one.reading->question_state);
      if (!decision) served.escalated += each;
      if (decision && Likeliest(decision->probabilities) != one.target.label)
        served.differing += each;
    }
  }
  return served;
}

TEST(CascadeTest, QuestionProbesAreTakenWhereTheyPayAndThePromiseHoldsEitherWay) {
  const Served with = FitAndServe(/*useless=*/false);
  const Served without = FitAndServe(/*useless=*/true);
  EXPECT_TRUE(with.question_probes);
  EXPECT_FALSE(without.question_probes);
  EXPECT_LT(with.escalated, without.escalated / 2);
  EXPECT_LE(with.differing, 0.02);
  EXPECT_LE(without.differing, 0.02);
}

}  // namespace
}  // namespace canvass
