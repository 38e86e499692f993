// An escalation goes on from the layers that its probes have read, and its logits keep their bits.
#include <gtest/gtest.h>

#include "tests/support/identical_bits.h"
#include "worker/kernels/cpu/tuned_kernels.h"

namespace canvass {
namespace {

constexpr int kDepthPercent = 25;

std::unique_ptr<Model> TunedModel(const std::string& family, bool int8) {
  const auto kernels = std::make_shared<cpu::TunedKernels>(int8 ? at::kBFloat16 : at::kFloat, int8,
                                                           cpu::Instructions::Detect());
  return RandomModel(family).Load(kernels, /*cache_bytes=*/int8 ? 300'000 : 600'000);
}

// Reads the first `tokens` of each question for its hidden state.
TokenTree ProbeTree(const std::vector<Token>& state,
                    std::span<const RandomTrees::Question> questions, size_t tokens,
                    uint32_t ticket) {
  TokenTreeBuilder builder(state);
  for (const RandomTrees::Question& question : questions) {
    const auto own = std::span(question.tokens).first(std::min(tokens, question.tokens.size()));
    builder.ReadExtra(builder.Extend(TokenTreeBuilder::kEndOfState, own), {kDepthPercent});
  }
  TokenTree tree = builder.Build().tree;
  tree.probe = {kDepthPercent, ticket};
  return tree;
}

struct CascadeTally {
  int escalations = 0;
  int resumed = 0;    // Escalations.
  int different = 0;  // Logits.
};

// Submits a probe's stage, and returns the escalation of some of its questions.
Job Probe(Engine& engine, const Topic& topic, RandomTrees& random, CascadeTally& tally) {
  const CacheScope scope{.public_tokens =
                             random.Between(0, 1) == 0 ? std::optional(3) : std::nullopt};
  const auto asked = std::span(topic.questions).first(random.Between(1, 6));
  const auto ticket = static_cast<uint32_t>(random.Between(0, 3));
  engine.Submit(
      {.tree = ProbeTree(topic.state, asked, random.Between(1, 25), ticket),
       .strategy = "single_pass",
       .scope = scope,
       .finish = [](const absl::StatusOr<JobResult>& result) { EXPECT_TRUE(result.ok()); }});
  RandomTrees::Request request = random.Either(
      topic.state, {topic.questions.begin(), topic.questions.begin() + random.Between(1, 6)});
  request.tree.probe = {kDepthPercent, ticket};
  const auto check = [&, places = request.logits](const absl::StatusOr<JobResult>& result) {
    ++tally.escalations;
    tally.resumed += result.value().resumed_tokens > 0 ? 1 : 0;
    tally.different += topic.CountDifferent(*result, places);
  };
  return {.tree = request.tree, .strategy = random.Strategy(), .scope = scope, .finish = check};
}

class EscalationTest : public testing::TestWithParam<std::tuple<std::string, bool>> {};

// The cache is small, so a probe's pages may be gone, wholly or in part, by its escalation.
TEST_P(EscalationTest, KeepsItsBitsWhateverTheProbesHaveLeft) {
  const auto& [family, int8] = GetParam();
  const std::unique_ptr<Model> model = TunedModel(family, int8);
  RandomTrees random(1, RandomModel::kVocabSize);
  CascadeTally tally;
  std::vector<Topic> topics;
  while (topics.size() < 4) {
    topics.emplace_back(*model, random,
                        random.Tokens(150, topics.empty() ? std::vector<Token>() : topics[0].state),
                        false);
  }
  for (int round = 0; round < (family == "qwen3" ? 90 : 6); ++round) {
    Engine engine(*model, round % 3 == 0 ? 1024 : random.Between(9, 120));
    for (int wave = 0; wave < 2; ++wave) {
      std::vector<Job> escalations;
      for (int n = random.Between(1, 3); n > 0; --n)
        escalations.push_back(Probe(engine, topics[random.Between(0, 3)], random, tally));
      for (int steps = random.Between(1, 20); steps > 0; --steps) engine.Step();
      for (Job& job : escalations) engine.Submit(std::move(job));
    }
    while (!engine.idle()) engine.Step();
  }
  EXPECT_EQ(tally.different, 0);
  if (model->limits().resumable_layers > 0) {
    EXPECT_GT(tally.resumed, tally.escalations / 3);
  } else {
    EXPECT_EQ(tally.resumed, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Families, EscalationTest,
                         testing::Combine(testing::ValuesIn(CausalFamilies()), testing::Bool()),
                         [](const auto& test) {
                           return std::get<0>(test.param) +
                                  (std::get<1>(test.param) ? "_int8" : "");
                         });

class ResumedTokensTest : public testing::Test {
 protected:
  // After a probe with ticket 7 has read the state and 4 tokens of the question.
  JobResult Escalate(uint32_t ticket, std::vector<Extra> extras = {}) {
    Engine engine(*model_, 1024);
    EXPECT_TRUE(engine.Run(ProbeTree(state_, questions_, 4, 7), "single_pass").ok());
    TokenTree tree = RandomTrees::Merge(state_, questions_).tree;
    tree.probe = {kDepthPercent, ticket};
    tree.nodes.back().extras = std::move(extras);
    return engine.Run(tree, "single_pass").value();
  }

  std::unique_ptr<Model> model_ = TunedModel("granite", /*int8=*/false);
  std::vector<Token> state_ = std::vector<Token>(30, 5);
  std::vector<RandomTrees::Question> questions_ = {{{1, 2, 3, 4, 5, 6}, {0, 1}}};
};

TEST_F(ResumedTokensTest, AreAllThatTheProbeRead) { EXPECT_EQ(Escalate(7).resumed_tokens, 34); }

TEST_F(ResumedTokensTest, AreOnlyTheStateWithAnotherTicket) {
  EXPECT_EQ(Escalate(8).resumed_tokens, 30);
}

TEST_F(ResumedTokensTest, GiveTheSameHiddenStateAtTheProbesDepth) {
  const JobResult resumed = Escalate(7, {{kDepthPercent}});
  EXPECT_EQ(resumed.resumed_tokens, 34);
  TokenTree plain = RandomTrees::Merge(state_, questions_).tree;
  plain.nodes.back().extras = {{kDepthPercent}};
  EXPECT_EQ(resumed.extras, Engine(*model_, 1024).Run(plain, "single_pass").value().extras);
}

}  // namespace
}  // namespace canvass
