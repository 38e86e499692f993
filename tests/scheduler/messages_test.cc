#include "scheduler/api/messages.h"

#include <gtest/gtest.h>

#include "scheduler/prompt/content.h"

namespace canvass {
namespace {

v1::ChoiceAnswer Choose(const std::vector<std::string>& names, const std::vector<double>& p) {
  Question question{.kind = Question::Kind::kChoice};
  for (const std::string& name : names) question.outcomes.push_back({.name = name});
  return WriteAnswer(question, p).choice();
}

v1::ScoreAnswer Score(const std::vector<double>& p) {
  return WriteAnswer({.kind = Question::Kind::kScore}, p).score();
}

TEST(WriteAnswerTest, ChoiceConfidenceRunsFromUniformToCertain) {
  const v1::ChoiceAnswer answer = Choose({"wait", "send", "ignore"}, {0.2, 0.7, 0.1});
  EXPECT_EQ(answer.choice(), "send");
  EXPECT_NEAR(answer.confidence(), 0.55, 1e-12);
  EXPECT_EQ(Choose({"a", "b"}, {0.5, 0.5}).confidence(), 0);
  EXPECT_EQ(Choose({"only"}, {1}).confidence(), 1);
}

TEST(WriteAnswerTest, ATieGoesToTheFirstNameInAnyOrder) {
  EXPECT_EQ(Choose({"b", "a"}, {0.5, 0.5}).choice(), "a");
  EXPECT_EQ(Choose({"a", "b"}, {0.5, 0.5}).choice(), "a");
}

TEST(WriteAnswerTest, ScoreIsTheMeanAndConfidenceItsSpreadRoundTheMode) {
  const v1::ScoreAnswer answer = Score({0.1, 0.2, 0.7});
  EXPECT_NEAR(answer.score(), 1.6, 1e-12);
  EXPECT_NEAR(answer.confidence(), 0.4, 1e-12);
  EXPECT_NEAR(Score({0.4, 0.4, 0.2, 0}).confidence(), 0.2, 1e-12);  // From the first of two modes.
  EXPECT_EQ(Score({0.5, 0, 0.5}).confidence(), 0);
  EXPECT_EQ(Score({1}).confidence(), 1);
}

TEST(JsonAsTextTest, KeepsTheOrderOfKeysButNotSpacingOrEscapes) {
  EXPECT_EQ(JsonAsText("{\"z\":[1,\n 2.5,null],\"a\":{\"\\u00e9\":true}}").value(),
            R"({"z": [1, 2.5, null], "a": {"é": true}})");
  EXPECT_EQ(JsonAsText(R"("a\nb")").value(), "a\nb");
}

TEST(JsonAsTextTest, KeepsEveryDigitOfAnInteger) {
  EXPECT_EQ(JsonAsText("[9007199254740993, 123456789012345678901234567890]").value(),
            R"([9007199254740993, "123456789012345678901234567890"])");
}

TEST(JsonAsTextTest, ALoneSurrogateReadsAsTheReplacementCharacter) {
  EXPECT_EQ(JsonAsText(R"("a\ud83d \uDE00\ud83d\ud83d\ude00\\ud83d\ud83d")").value(),
            R"(a� ��😀\ud83d�)");
}

TEST(JsonAsTextTest, RefusesWhatIsNotContent) {
  EXPECT_EQ(JsonAsText("7").status().message(),
            "must be a JSON string, object or array, not a number");
  EXPECT_EQ(JsonAsText(std::string(100000, '[')).status().message(),
            "not valid JSON: nested more than 64 levels deep");
}

}  // namespace
}  // namespace canvass
