// An answer depends on the model, the state and its own question, and on nothing else. The tuned
// kernels are held to more in identical_bits_test.cc.
#include <ATen/core/Tensor.h>

#include <cmath>
#include <iostream>

#include "tests/support/random_model.h"
#include "tests/support/random_trees.h"
#include "worker/engine/engine.h"
#include "worker/kernels/kernels.h"
#include "worker/models/decoder.h"
#include "worker/models/families.h"
#include "worker/models/load.h"

namespace canvass {
namespace {

constexpr int64_t kCacheBytes =
    500'000;  // Hundreds of tokens and a few snapshots, so evictions happen.

std::vector<double> Softmax(const std::vector<float>& logits, const std::vector<int>& indices) {
  std::vector<double> p;
  double total = 0;
  for (const int index : indices) total += p.emplace_back(std::exp(double{logits.at(index)}));
  for (double& value : p) value /= total;
  return p;
}

// The most that any probability moves from what its question gets when asked alone.
double Drift(Model& model) {
  double drift = 0;
  for (unsigned seed = 0; seed < 3; ++seed) {
    RandomTrees random(seed, RandomModel::kVocabSize);
    const std::vector<Token> state = random.Tokens(160);
    const auto questions = random.Questions(8, 20);
    std::vector<std::vector<double>> alone;
    for (const RandomTrees::Question& question : questions) {
      TokenTree prompt{{{-1, state, question.labels}}};
      std::ranges::copy(question.tokens, std::back_inserter(prompt.nodes[0].tokens));
      alone.push_back(
          Softmax(Engine(model, 1024).Run(prompt, "single_pass").value().logits, {0, 1, 2}));
    }

    for (const int pass_tokens : {7, 50, 1024}) {
      Engine engine(model, pass_tokens);
      for (int round = 0; round < 3; ++round) {
        // A neighbour with a similar state: it shares the pass, or is done and has left its pages.
        engine.Submit(
            {.tree = random.Either(random.Tokens(150, state), random.Questions(3, 20)).tree,
             .strategy = random.Strategy(),
             .finish = [](const auto& result) { EXPECT_TRUE(result.ok()); }});
        for (int steps = random.Between(0, 2); steps > 0; --steps) engine.Step();

        auto asked = questions;
        asked.resize(random.Between(1, 8));
        const RandomTrees::Request request = random.Either(state, asked);
        const JobResult result = engine.Run(request.tree, random.Strategy()).value();
        for (size_t q = 0; q < asked.size(); ++q) {
          const std::vector<double> p = Softmax(result.logits, request.logits[q]);
          for (size_t i = 0; i < p.size(); ++i)
            drift = std::max(drift, std::abs(p[i] - alone[q][i]));
        }
      }
    }
  }
  return drift;
}

double Drift(const std::string& family, const KernelOptions& options) {
  const RandomModel files(family);
  const LoadedModel loaded =
      LoadModel(
          files.config_path(), [&] { return std::vector{files.weights_path()}; }, options,
          kCacheBytes)
          .value();
  const double drift = Drift(*loaded.model);
  std::cout << "drift of " << family << " (" << loaded.summary << "): " << drift << '\n';
  return drift;
}

class IndependenceTest : public testing::TestWithParam<std::string> {};

TEST_P(IndependenceTest, HoldsInF32OnThePlainKernels) {
  EXPECT_LT(Drift(GetParam(), {.dtype = "f32", .plain = true}), 1e-4);
}

// A sum that differs in its last bit can round to another bf16 number, hence the looser bound.
TEST_P(IndependenceTest, NearlyHoldsInBf16OnThePlainKernels) {
  EXPECT_LT(Drift(GetParam(), {.dtype = "bf16", .plain = true}), 2e-2);
}

INSTANTIATE_TEST_SUITE_P(Families, IndependenceTest, testing::ValuesIn(CausalFamilies()),
                         [](const auto& test) { return test.param; });

// Lets each segment continue the sibling just before it, in one kind of layer. Positions stay
// right.
class LeakyKernels final : public Kernels {
 public:
  explicit LeakyKernels(int PackedPass::Run::* link)
      : Kernels(c10::kCPU, c10::kFloat), link_(link) {}

  std::unique_ptr<TreeAttention> PlanAttention(const PackedPass& pass,
                                               std::span<const int32_t> query_rows, int window,
                                               int head_dim) override {
    return Kernels::PlanAttention(Leaking(pass), query_rows, window, head_dim);
  }

  at::Tensor DeltaRule(const DeltaInputs& in) override {
    return Kernels::DeltaRule(
        {Leaking(in.pass), in.shape, in.qkv, in.log_decay, in.beta, in.snapshots});
  }

 private:
  PackedPass Leaking(const PackedPass& pass) const {
    PackedPass leaky = pass;
    for (int i = 1; i < std::ssize(pass.runs); ++i) {
      const int parent = pass.runs[i].parent;
      if (parent != Segment::kNone && parent == pass.runs[i - 1].parent)
        leaky.runs[i].*link_ = i - 1;
    }
    return leaky;
  }

  int PackedPass::Run::* link_;
};

double LeakyDrift(const std::string& family, int PackedPass::Run::* link) {
  const auto model = RandomModel(family).Load(std::make_shared<LeakyKernels>(link), kCacheBytes);
  const double drift = Drift(*model);
  std::cout << "drift of " << family << " with a leak: " << drift << '\n';
  return drift;
}

TEST(IndependenceControlTest, FailsWithALeakyMask) {
  EXPECT_GT(LeakyDrift("qwen3", &PackedPass::Run::parent), 2e-2);
}

TEST(IndependenceControlTest, FailsWithALeakyRecurrence) {
  EXPECT_GT(LeakyDrift("qwen3_5_text", &PackedPass::Run::previous), 2e-2);
}

}  // namespace
}  // namespace canvass
