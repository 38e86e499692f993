#include "learn/cases/labels.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace canvass {
namespace {

using Texts = std::vector<std::string>;

// Each label's outcome, or the first letter of its fault: unknown or ambiguous.
std::string ReadLabels(Question::Kind kind, const Texts& outcomes, const Texts& labels) {
  Question question{.id = "q", .kind = kind};
  for (const std::string& text : outcomes) question.outcomes.push_back({text, text});
  const LabelReader reader(question, {labels.begin(), labels.end()});
  return absl::StrJoin(labels, " ", [&](std::string* out, const std::string& label) {
    const absl::StatusOr<size_t> outcome = reader.Read(label);
    if (outcome.ok()) return absl::StrAppend(out, *outcome);
    *out += outcome.status().message().find("unknown") != std::string::npos ? "u" : "a";
  });
}

std::string Levels(const Texts& levels, const Texts& labels) {
  return ReadLabels(Question::Kind::kScore, levels, labels);
}

TEST(LabelsTest, ALevelsOwnNumberWinsOverItsPlace) {
  EXPECT_EQ(Levels({"1", "2", "3", "4", "5"}, {"1", "2", "4.0", " 5", "0"}), "0 1 3 4 u");
  EXPECT_EQ(Levels({"2", "1", "0"}, {"0", "2"}), "2 0");
  EXPECT_EQ(Levels({"-1", "0", "1"}, {"-1", "0", "1", "2"}), "0 1 2 u");
}

TEST(LabelsTest, APlaceNamesALevelWhereNothingClashes) {
  EXPECT_EQ(Levels({"low", "high"}, {"0", "1.0", "HIGH", "2"}), "0 1 1 u");
  EXPECT_EQ(Levels({"10", "20"}, {"0", "1", "10", "20.0"}), "0 1 0 1");
  EXPECT_EQ(Levels({"0-5 min", "5-10 min", "10 min or more"}, {"1", "2"}), "1 2");
}

TEST(LabelsTest, TheOtherLabelsSettleWhatANumberOfStarsMeans) {
  const Texts stars = {"1 star", "2 stars", "3 stars"};
  EXPECT_EQ(Levels(stars, {"1", "3"}), "0 2");
  EXPECT_EQ(Levels(stars, {"0", "1"}), "0 1");
  EXPECT_EQ(Levels(stars, {"1", "2", "2 Stars"}), "a a 1");
  EXPECT_EQ(Levels(stars, {"0", "3"}), "a a");
}

TEST(LabelsTest, CaseSpacesHyphensAndUnderscoresCountOnlyToTellOptionsApart) {
  const auto choose = [](const Texts& options, const Texts& labels) {
    return ReadLabels(Question::Kind::kChoice, options, labels);
  };
  EXPECT_EQ(
      choose({"top_ups", "café"}, {"Top Ups", "TOP-UPS ", "top\u00a0ups", "CAFE\u0301", "tops"}),
      "0 0 0 1 u");
  EXPECT_EQ(choose({"us", "US"}, {"us", "US", "Us"}), "0 1 a");
  EXPECT_EQ(choose({"1", "A"}, {"1.0", "-1", "A-"}), "0 u u");
  EXPECT_EQ(ReadLabels(Question::Kind::kYesNo, {"", ""}, {"Y", "FALSE", "1.0", "0", "2"}),
            "0 1 0 1 u");
}

}  // namespace
}  // namespace canvass
