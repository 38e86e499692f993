#include "worker/tune/training_pass.h"

#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "tests/support/random_model.h"
#include "worker/tune/lora.h"

namespace canvass {
namespace {

constexpr int kTextLength = 14;
constexpr int kNoisedOffset = 30;

// Every token tells its position and its half.
NoisedText NumberedText(int first_block, int block) {
  NoisedText text{std::vector<Token>(kTextLength), std::vector<Token>(kTextLength), first_block,
                  block};
  std::iota(text.clean.begin(), text.clean.end(), 0);
  std::iota(text.noised.begin(), text.noised.end(), kNoisedOffset);
  return text;
}

// The mask of sbd_block_diff over [noised | clean].
std::set<Token> SeenByDefinition(Token query, int first_block, int block) {
  const auto block_of = [&](int position) { return (position - first_block + block) / block; };
  const int position = query % kNoisedOffset;
  std::set<Token> seen;
  for (int key = 0; key < kTextLength; ++key) {
    if (query < kNoisedOffset ? key <= position : block_of(key) < block_of(position))
      seen.insert(key);
    if (query >= kNoisedOffset && block_of(key) == block_of(position))
      seen.insert(kNoisedOffset + key);
  }
  return seen;
}

TEST(TrainingPassTest, TheMaskAndThePositionsAreThoseOfTheDoubledSequence) {
  for (const auto& [first_block, block] : {std::pair{4, 4}, {0, 4}, {1, 3}, {2, 16}}) {
    TrainingPass training;
    training.Add(NumberedText(first_block, block));
    const PackedPass packed(training.Finish());
    EXPECT_EQ(training.predictions().size(), kTextLength);
    for (int row = 0; row < std::ssize(packed.tokens); ++row) {
      const int run = packed.run_of_row[row];
      std::set<Token> seen;
      for (const int key : packed.Lineage(run)) {
        if (key <= row || packed.runs[run].bidirectional) seen.insert(packed.tokens[key]);
      }
      EXPECT_EQ(seen, SeenByDefinition(packed.tokens[row], first_block, block));
      EXPECT_EQ(packed.positions[row], packed.tokens[row] % kNoisedOffset);
    }
  }
}

TEST(TrainingPassTest, ACleanTokenChangesLaterBlocksAndNeverItsOwn) {
  const RandomModel files("qwen3");
  const auto model = LoraModel::Load(ReadArchitecture(files.config_path()).value().spec,
                                     MapSafetensors(std::vector{files.weights_path()}).value(), {})
                         .value();
  const auto logits = [&](const NoisedText& text) {
    TrainingPass training;
    training.Add(text);
    return model->Run(training.Finish()).value();
  };
  const PassOutput before = logits(NumberedText(4, 4));
  for (int changed = 0; changed < kTextLength; ++changed) {
    NoisedText text = NumberedText(4, 4);
    text.clean[changed] = 60;
    const PassOutput after = logits(text);
    for (int position = 0; position < kTextLength; ++position)
      EXPECT_EQ(after[position] == before[position], position / 4 <= changed / 4)
          << changed << " " << position;
  }
}

}  // namespace
}  // namespace canvass
