#include "worker/engine/generate/reply.h"

#include <gtest/gtest.h>

#include "worker/engine/generate/sampling.h"

namespace canvass {
namespace {

using Texts = std::vector<std::string>;

// The text after each of `pieces`, which are tokens 0, 1 and so on.
Texts Released(const Texts& pieces, Generation generation = {}) {
  generation.spellings = pieces;
  JobOutput output;
  Reply reply(generation, static_cast<int>(pieces.size()), output);
  Texts texts;
  for (Token token = 0; !reply.ended(); ++token) {
    reply.Add(token);
    texts.push_back(output.text);
  }
  return texts;
}

TEST(ReplyTest, HoldsBackHalfACharacter) {
  EXPECT_EQ(Released({"a\xe6", "\x9d", "\xb1!"}), (Texts{"a", "a", "a東!"}));
}

TEST(ReplyTest, ReplacesWhatIsNotUtf8AsPythonDoes) {
  EXPECT_EQ(Released({"\xe6\x9d", "x\xff\xed\xa0\x80", "\xf0\x9f"}).back(), "�x�����");
}

TEST(ReplyTest, EndsBeforeAStopTextThatSpansTokens) {
  EXPECT_EQ(Released({"a<", "b<e", "nd>c", "d"}, {.stop_texts = {"c", "<end>"}}),
            (Texts{"a", "a<b", "a<b"}));
}

TEST(ReplyTest, ReleasesAFalseStartAtTheEnd) {
  EXPECT_EQ(Released({"a<", "e"}, {.stop_texts = {"<end>"}}), (Texts{"a", "a<e"}));
  EXPECT_EQ(Released({"a<", "e", "f"}, {.stop_tokens = {1}, .stop_texts = {"<end>"}}),
            (Texts{"a", "a<"}));
}

TEST(SamplingTest, DrawsFromTheSoftmaxAtTheTemperature) {
  constexpr int kDraws = 20'000;
  constexpr double kTemperature = 0.7;
  const std::vector<float> logits = {1, 0, -1, 0.5};
  std::vector<int> counts(logits.size());
  for (int i = 0; i < kDraws; ++i)
    ++counts[TokenDraw{{}, kTemperature, Noise(3).Of(i)}.From(logits)];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit / kTemperature);
  double chi_square = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double expected = kDraws * std::exp(logits[i] / kTemperature) / total;
    chi_square += std::pow(counts[i] - expected, 2) / expected;
  }
  EXPECT_LT(chi_square, 16.3);  // One in a thousand, at three degrees of freedom.
}

}  // namespace
}  // namespace canvass
