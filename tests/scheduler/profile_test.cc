#include "common/cost/profile.h"

#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_replace.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/cost/choice.h"
#include "common/cost/fit.h"

namespace canvass {
namespace {

Shape RandomShape(std::mt19937& random) {
  const auto upto = [&](int bits) {
    return 1 + static_cast<int>(random() % (2U << random() % bits));
  };
  const int cached = random() % 2 == 0 ? 0 : upto(12);
  const int questions = upto(6);
  return {cached + upto(11), cached, questions, questions * (4 + upto(6))};
}

TEST(FitTest, PredictsShapesThatItHasNotSeenFromNoisyTimings) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    std::normal_distribution<double> noise(1, 0.05);
    const StrategyCost truth{
        .name = "s", .wave_tokens = seed % 2 == 0 ? 0 : 256, .ms = {2, 20, 0.5, 1.5, 1.7, 1e-3}};
    std::vector<Timing> timings = {{"other", {10, 0, 1, 10}, 1e6}};
    for (int i = 0; i < 60; ++i) {
      const Shape shape = RandomShape(random);
      timings.push_back({"s", shape, truth.PredictMs(shape) * noise(random)});
    }
    StrategyCost fitted{.name = "s", .wave_tokens = truth.wave_tokens};
    Fit(timings, {&fitted, 1});
    EXPECT_GE(std::ranges::min(fitted.ms), 0);
    for (int i = 0; i < 100; ++i) {
      const Shape shape = RandomShape(random);
      ASSERT_NEAR(fitted.PredictMs(shape) / truth.PredictMs(shape), 1, 0.12) << seed;
    }
  }
}

TEST(FitTest, ThreeShortTimingsStillPriceALongStateSensibly) {
  const StrategyCost truth{.name = "s", .ms = {0, 200, 0, 20, 20, 2e-3}};
  std::vector<Timing> timings;
  for (const Shape shape : {Shape{8, 0, 1, 8}, Shape{48, 0, 1, 12}, Shape{8, 0, 6, 48}}) {
    timings.push_back({"s", shape, truth.PredictMs(shape) * (timings.size() == 1 ? 1.03 : 1)});
  }
  StrategyCost fitted{.name = "s"};
  Fit(timings, {&fitted, 1});
  EXPECT_NEAR(fitted.PredictMs({4000, 0, 1, 20}) / truth.PredictMs({4000, 0, 1, 20}), 1, 0.5);
}

TEST(FitTest, TimingsThatWereHeldUpDoNotMakeTokensFree) {
  const std::vector<Timing> timings = {
      {"s", {8, 0, 1, 8}, 213.3}, {"s", {48, 0, 1, 12}, 37.5}, {"s", {8, 0, 6, 48}, 808.9}};
  StrategyCost fitted{.name = "s", .pass_tokens = 6};
  Fit(timings, {&fitted, 1});
  const double short_ms = fitted.PredictMs({8, 0, 1, 8});
  EXPECT_GT(fitted.PredictMs({4000, 0, 1, 8}), 2 * short_ms);
  EXPECT_GT(fitted.PredictMs({8, 0, 1, 4000}), 2 * short_ms);
}

std::vector<StrategyCost> OneFamily(const Terms& ms) {
  return {{.name = "together", .ms = ms, .family = "f"},
          {.name = "waves", .wave_tokens = 256, .ms = ms, .family = "f"}};
}

TEST(FitTest, TimingsThatWereHeldUpLeaveTheRatioOfTwoStrategiesTrue) {
  const std::vector<StrategyCost> truth = OneFamily({1, 40, 0.1, 5, 5, 1e-3});
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<Timing> timings;
    for (int i = 0; i < 14; ++i) {
      const Shape shape = i == 0 ? Shape{8, 0, 1, 8} : RandomShape(random);
      for (const StrategyCost& cost : truth)
        timings.push_back(
            {cost.name, shape, cost.PredictMs(shape) * (timings.size() % 5 == 4 ? 2.5 : 1)});
    }
    std::vector<StrategyCost> fitted = OneFamily({});
    Fit(timings, fitted);
    EXPECT_EQ(fitted[0].ms, fitted[1].ms);
    EXPECT_GT(fitted[0].error, 0.3);
    for (const int questions : {1, 4, 16, 64, 256}) {
      const Shape shape = kScenarios[0].With(questions);
      for (const int i : {0, 1})
        EXPECT_NEAR(fitted[i].PredictMs(shape) / truth[i].PredictMs(shape), 1, 0.05) << seed;
    }
  }
}

TEST(FitTest, RejectingOneSlowTimingDoesNotCondemnAllThatAreLikeIt) {
  // These were measured on a quiet machine, on which a token of the state took about 1.3 ms.
  const std::vector<std::tuple<Shape, double, double>> measured = {
      {{8, 0, 1, 8}, 27.1, 42.4},         {{48, 0, 1, 12}, 83.5, 86.8},
      {{8, 0, 6, 48}, 78.6, 94.4},        {{32, 32, 1, 16}, 31.9, 31.7},
      {{56, 32, 1, 40}, 107.2, 115.9},    {{160, 0, 2, 32}, 341.8, 336.7},
      {{32, 32, 4, 144}, 185.4, 186.4},   {{768, 768, 1, 28}, 86.8, 90.1},
      {{768, 768, 7, 140}, 355.7, 360.1}, {{848, 768, 1, 12}, 171.3, 213.6},
      {{24, 0, 18, 324}, 441.1, 469.0},   {{44, 32, 1, 12}, 35.6, 40.7}};
  std::vector<Timing> timings;
  for (const auto& [shape, together, waves] : measured)
    timings.insert(timings.end(), {{"together", shape, together}, {"waves", shape, waves}});
  std::vector<StrategyCost> fitted = OneFamily({});
  Fit(timings, fitted);
  EXPECT_NEAR(fitted[0].ms[kPerStateToken], 1.3, 0.2);
}

TEST(FitTest, ALeadThatTheProfileCannotBeSureOfIsATie) {
  std::vector<StrategyCost> costs = {{.name = "first", .ms = {105}},
                                     {.name = "second", .ms = {100}}};
  EXPECT_EQ(Choose(costs, {}, {})->chosen().strategy, "second");
  costs[0].error = costs[1].error = 0.2;
  EXPECT_EQ(Choose(costs, {}, {})->chosen().strategy, "first");
  EXPECT_STREQ(Choose(costs, {}, {})->ReasonName(), "tie");
  costs[0].family = costs[1].family = "f";  // Their errors then cancel.
  EXPECT_EQ(Choose(costs, {}, {})->chosen().strategy, "second");
}

TEST(FitTest, AnyTimingsGiveAProfileThatOpens) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::lognormal_distribution<double> ms(3, 2);
    Profile profile;
    for (unsigned i = 0; i <= seed % 5; ++i)
      profile.timings.push_back({"s", RandomShape(random), ms(random)});
    profile.strategies = {{.name = "s", .pass_tokens = 1 << seed % 11}};
    Fit(profile.timings, profile.strategies);
    EXPECT_EQ(ParseProfile(FormatProfile(profile)).status(), absl::OkStatus()) << seed;
  }
}

std::string Version1() { return ReadFile(FIXTURES "/profile-v1.json").value(); }

TEST(ProfileTest, FormatVersion1OpensWhole) {
  const absl::StatusOr<Profile> profile = ParseProfile(Version1());
  ASSERT_TRUE(profile.ok()) << profile.status();
  const auto written = nlohmann::json::parse(FormatProfile(*profile));
  for (const auto& change : nlohmann::json::diff(nlohmann::json::parse(Version1()), written))
    EXPECT_TRUE(change["op"] == "add" || change["path"] == "/format_version") << change;
  // Two passes, and 10 * (90 + 5) + 40 * (100 + 10) pairs.
  EXPECT_DOUBLE_EQ(profile->strategies[1].PredictMs({100, 90, 2, 40}),
                   1 + 2 * 20 + 2 * 0.5 + 10 * 1.5 + 40 * 1.75 + 5350 * 0.001);
}

TEST(ProfileTest, AFaultIsNamed) {
  const auto fault = [](std::string_view from, std::string_view to) {
    return std::string(
        ParseProfile(absl::StrReplaceAll(Version1(), {{from, to}})).status().message());
  };
  EXPECT_EQ(fault(R"("format_version": 1)", R"("format_version": 3)"),
            "it has format version 3, and this release reads up to 2");
  EXPECT_EQ(fault(R"("pass": 20.0)", R"("pass": -1)"),
            "pass must be a number from 0 to 1073741824");
  EXPECT_EQ(fault(R"("exact")", R"("loose")"), "consistency must be exact, isolated or joint");
  EXPECT_EQ(fault(R"("strategies")", R"("other")"), "strategies must be one or more");
}

TEST(ProfileTest, EachRevisionPrecisionAndDeviceHasItsOwnFile) {
  const Profile key = *ParseProfile(Version1());
  for (const auto field :
       {&Profile::model, &Profile::revision, &Profile::dtype, &Profile::device}) {
    Profile other = key;
    (other.*field).insert(0, "x");
    EXPECT_NE(ProfilePath("d", other), ProfilePath("d", key));
  }
}

}  // namespace
}  // namespace canvass
