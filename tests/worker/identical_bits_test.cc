// On the tuned kernels, a logit has the same bits however it comes to be computed.
#include <ATen/Parallel.h>

#include <bit>

#include "tests/support/cpu_variants.h"
#include "tests/support/random_model.h"
#include "tests/support/random_trees.h"
#include "worker/engine/engine.h"

namespace canvass {
namespace {

// A state with its questions, and each one's logits when it is a prompt of its own.
struct Topic {
  Topic(Model& model, RandomTrees& random, std::vector<Token> tokens)
      : state(std::move(tokens)), questions(random.Questions(6, 20)) {
    for (const RandomTrees::Question& question : questions) {
      TokenTree prompt{{{-1, state, question.labels}}};
      std::ranges::copy(question.tokens, std::back_inserter(prompt.nodes[0].tokens));
      alone.push_back(Engine(model, 1024).Run(prompt, "single_pass").value().logits);
    }
  }

  std::vector<Token> state;
  std::vector<RandomTrees::Question> questions;
  std::vector<std::vector<float>> alone;
};

struct Tally {
  int requests = 0;
  int different = 0;  // Logits.
  int fresh = 0, partly_cached = 0, cached = 0;
  int shared_passes = 0;
};

void Ask(Engine& engine, const Topic& topic, RandomTrees& random, Tally& tally) {
  auto asked = topic.questions;
  asked.resize(random.Between(1, static_cast<int>(asked.size())));
  const RandomTrees::Request request = random.Either(topic.state, asked);
  const auto check = [&, places = request.logits](const absl::StatusOr<JobResult>& result) {
    ++tally.requests;
    const size_t cached = result.value().cached_tokens;
    ++(cached == 0                   ? tally.fresh
       : cached < topic.state.size() ? tally.partly_cached
                                     : tally.cached);
    for (size_t q = 0; q < places.size(); ++q) {
      for (size_t i = 0; i < places[q].size(); ++i) {
        tally.different += std::bit_cast<int>(result->logits.at(places[q][i])) !=
                           std::bit_cast<int>(topic.alone[q][i]);
      }
    }
  };
  engine.Submit({.tree = request.tree, .strategy = random.Strategy(), .finish = check});
}

// Each request has a random strategy, tree, neighbours, size of pass and number of threads, and
// finds in a small cache whatever the ones before it have left.
Tally AskAtRandom(const std::string& family, const std::shared_ptr<Kernels>& kernels,
                  int requests) {
  const RandomModel files(family);
  const auto model = LoadDecoder(ReadArchitecture(files.config_path()).value().spec,
                                 MapSafetensors(std::vector{files.weights_path()}).value(), kernels,
                                 /*cache_bytes=*/kernels->dtype() == at::kFloat ? 800'000 : 500'000)
                         .value();
  RandomTrees random(1, RandomModel::kVocabSize);
  Tally tally;
  while (tally.requests < requests) {
    at::set_num_threads(1);
    std::vector<Topic> topics = {{*model, random, random.Tokens(170)}};
    topics.emplace_back(*model, random, random.Tokens(100, topics[0].state));
    topics.emplace_back(*model, random, random.Tokens(170));
    for (const int pass_tokens : {random.Between(9, 40), random.Between(41, 200), 1024}) {
      Engine engine(*model, pass_tokens);
      for (int left = 12; left > 0 || !engine.idle();) {
        for (int n = random.Between(0, 3) / 2 * random.Between(1, 3); n > 0 && left > 0;
             --n, --left)
          Ask(engine, topics[random.Between(0, 2)], random, tally);
        at::set_num_threads(random.Between(1, 3));
        for (int steps = random.Between(1, 12); steps > 0; --steps)
          tally.shared_passes += engine.Step().jobs > 1;
      }
    }
  }
  return tally;
}

std::shared_ptr<Kernels> Tuned(const std::string& dtype,
                               cpu::Instructions has = cpu::Instructions::Detect()) {
  return std::make_shared<cpu::TunedKernels>(dtype == "f32" ? at::kFloat : at::kBFloat16,
                                             dtype == "int8", has);
}

class IdenticalBitsTest : public testing::TestWithParam<std::tuple<std::string, const char*>> {};

TEST_P(IdenticalBitsTest, WhateverTheStrategyNeighboursLoadAndCache) {
  const auto& [family, dtype] = GetParam();
  const bool thorough = family == "qwen3" || family == "qwen3_5_text";
  const Tally tally = AskAtRandom(family, Tuned(dtype), thorough ? 1000 : 70);
  EXPECT_EQ(tally.different, 0);
  EXPECT_GT(std::min({tally.fresh, tally.partly_cached, tally.cached, tally.shared_passes}),
            thorough ? 30 : 0);
}

INSTANTIATE_TEST_SUITE_P(Families, IdenticalBitsTest,
                         testing::Combine(testing::ValuesIn(CausalFamilies()),
                                          testing::Values("f32", "bf16", "int8")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

class IdenticalBitsOnOtherCpusTest : public CpuVariantTest {};

TEST_P(IdenticalBitsOnOtherCpusTest, Hold) {
  for (const char* dtype : {"f32", "bf16", "int8"}) {
    if ((dtype == std::string("f32")) != (dtype_ == at::kFloat)) continue;
    for (const char* family : {"gemma3_text", "qwen3_5_text"})
      EXPECT_EQ(AskAtRandom(family, Tuned(dtype, GetParam().has), 30).different, 0) << family;
  }
}

INSTANTIATE_TEST_SUITE_P(Cpus, IdenticalBitsOnOtherCpusTest, testing::ValuesIn(CpuVariants()),
                         testing::PrintToStringParamName());

TEST(IdenticalBitsControlTest, ThePlainKernelsLackThem) {
  EXPECT_GT(AskAtRandom("qwen3", std::make_shared<Kernels>(at::kCPU, at::kFloat), 30).different, 0);
}

}  // namespace
}  // namespace canvass
