// Each tuned kernel against its plain version, at awkward sizes, on every kind of CPU.
#include <numeric>

#include "tests/support/cpu_variants.h"

namespace canvass {
namespace {

class TunedKernelsTest : public CpuVariantTest {};

TEST_P(TunedKernelsTest, AddNorm) {
  for (const int width : {3, 16, 100, 1024}) {
    for (const at::Tensor& update : {at::randn({33, width}), at::Tensor()}) {
      const at::Tensor weight = at::randn({width});
      const at::Tensor residual = at::randn({33, width});
      const at::Tensor copy = residual.clone();
      ExpectClose(tuned_.AddNorm(residual, update, weight, 0.1F),
                  plain_.AddNorm(copy, update, weight, 0.1F));
      EXPECT_TRUE(residual.equal(copy));
    }
  }
}

TEST_P(TunedKernelsTest, Norm) {
  for (const at::Tensor& weight : {at::randn({37}), at::randn({3, 37})}) {
    const at::Tensor x = at::randn({200, 3, 37});
    ExpectClose(tuned_.Norm(x.clone(), weight, 0.1F), plain_.Norm(x, weight, 0.1F));
  }
}

TEST_P(TunedKernelsTest, NormRope) {
  for (const auto& [dim, pairs] : {std::pair{2, 1}, {24, 12}, {24, 3}, {128, 64}, {256, 32}}) {
    for (const at::Tensor& weight : {at::randn({dim}), at::Tensor()}) {
      const at::Tensor x = at::randn({70, 3, dim});
      const at::Tensor angles = at::randn({70, pairs});
      ExpectClose(tuned_.NormRope(x.clone(), weight, 0.1F, angles.cos(), angles.sin()),
                  plain_.NormRope(x, weight, 0.1F, angles.cos(), angles.sin()));
    }
  }
}

TEST_P(TunedKernelsTest, KeepKeysAndValues) {
  const at::Tensor x = at::randn({4, 3, 10});
  const at::Tensor weight = at::randn({10});
  const at::Tensor angles = at::randn({4, 5});
  const at::Tensor page_of_row = plain_.runner().Indices(std::vector{5, -1, 0, 2});
  const at::Tensor pool = Random({6, 3, 10});
  const at::Tensor plain_pool = pool.clone();
  const CacheWrite write{page_of_row, pool};
  const CacheWrite plain_write{page_of_row, plain_pool};
  ExpectClose(tuned_.KeepKeys(x.clone(), weight, 0.1F, angles.cos(), angles.sin(), write),
              plain_.KeepKeys(x.clone(), weight, 0.1F, angles.cos(), angles.sin(), plain_write));
  ExpectClose(pool, plain_pool);
  ExpectClose(tuned_.KeepValues(x.clone(), write), plain_.KeepValues(x, plain_write));
  ExpectClose(pool, plain_pool);
}

TEST_P(TunedKernelsTest, LabelLogits) {
  const at::Tensor normed = at::randn({3, 107});
  const at::Tensor rows = plain_.runner().Indices(std::vector{2, 0, 0, 1});
  const at::Tensor labels = plain_.runner().Indices(std::vector{19, 4, 0, 4});
  for (const auto stored : {at::kFloat, at::kBFloat16, at::kHalf}) {
    const at::Tensor head = at::randn({20, 107}).to(stored);
    ExpectClose(tuned_.LabelLogits(normed, head, rows, labels),
                plain_.LabelLogits(normed, head, rows, labels));
  }
}

TEST_P(TunedKernelsTest, ActivateAndGate) {
  for (const auto kind : {Activation::kSilu, Activation::kGeluTanh, Activation::kSigmoid}) {
    for (const double scale : {1, 300}) {
      const at::Tensor gate = at::randn({200, 107}).mul(scale);
      const at::Tensor up = at::randn({200, 107});
      ExpectClose(tuned_.Activate(kind, gate.clone()), plain_.Activate(kind, gate));
      ExpectClose(tuned_.Gate(kind, gate.clone(), up), plain_.Gate(kind, gate, up));
    }
  }
}

TEST_P(TunedKernelsTest, Convolve) {
  const std::vector<Token> tokens(190);
  const Pass pass{
      .prefixes = {{0}},
      .segments = {{.tokens = tokens, .save = 0},
                   {.tokens = std::span(tokens).first(8), .parent = 0},
                   {.tokens = std::span(tokens).first(2), .prefix = 0, .resume = 2, .save = 1}}};
  const PackedPass packed(pass);
  for (const int taps : {1, 4, 9}) {
    const Lookback lookback(packed, taps, 1, plain_.runner());
    const at::Tensor pool = at::randn({3, taps - 1, 107});
    const at::Tensor plain_pool = pool.clone();
    const at::Tensor x = at::randn({200, 107});
    const at::Tensor weight = at::randn({taps, 107});
    ExpectClose(tuned_.Convolve(x, lookback, pool, weight),
                plain_.Convolve(x, lookback, plain_pool, weight));
    EXPECT_TRUE(pool.equal(plain_pool));
  }
}

// Random inputs of the delta rule, and snapshots for one set of kernels.
class DeltaRig {
 public:
  DeltaRig(Kernels& kernels, const DeltaShape& shape)
      : kernels_(kernels),
        shape_(shape),
        snapshots_(at::randn({3, shape.value_heads, kernels.DeltaSnapshotWidth(shape)})) {
    at::manual_seed(2);
    qkv_ = at::randn({400, shape.qkv_width()});
    // Some tokens forget next to nothing, and some everything.
    log_decay_ = at::randn({400, shape.value_heads}).mul(3).sub(5).exp().neg();
    beta_ = at::randn({400, shape.value_heads}).sigmoid();
  }

  // The pass's rows take the inputs from `first` on.
  at::Tensor Run(const Pass& pass, int first) {
    const PackedPass packed(pass);
    const auto rows = [&](const at::Tensor& all) {
      return all.narrow(0, first, std::ssize(packed.tokens));
    };
    return kernels_.DeltaRule(
        {packed, shape_, rows(qkv_), rows(log_decay_), rows(beta_), snapshots_});
  }

 private:
  Kernels& kernels_;
  DeltaShape shape_;
  at::Tensor snapshots_, qkv_, log_decay_, beta_;
};

std::span<const Token> AnyTokens(int count) {
  static const std::vector<Token> kTokens(200);
  return std::span(kTokens).first(count);
}

TEST_P(TunedKernelsTest, DeltaRule) {
  // Neither is in depth-first order, and the first resumes from a snapshot that it saves.
  const Pass first{.prefixes = {std::vector<Page>(70)},
                   .segments = {{.tokens = AnyTokens(70), .save = 0},
                                {.tokens = AnyTokens(1), .parent = 0},
                                {.tokens = AnyTokens(26), .parent = 0, .save = 1},
                                {.tokens = AnyTokens(5)},
                                {.tokens = AnyTokens(80), .parent = 1},
                                {.tokens = AnyTokens(9), .parent = 2},
                                {.tokens = AnyTokens(30), .prefix = 0, .resume = 0}}};
  const Pass second{.prefixes = {std::vector<Page>(70), std::vector<Page>(96)},
                    .segments = {{.tokens = AnyTokens(40), .prefix = 0, .resume = 0},
                                 {.tokens = AnyTokens(2), .prefix = 0, .resume = 0},
                                 {.tokens = AnyTokens(33), .prefix = 1, .resume = 1},
                                 {.tokens = AnyTokens(3)},
                                 {.tokens = AnyTokens(3), .prefix = 0, .resume = 0},
                                 {.tokens = AnyTokens(35), .parent = 0}}};
  for (const DeltaShape& shape : {DeltaShape{1, 1, 3, 5}, {2, 6, 18, 40}, {2, 2, 128, 128}}) {
    DeltaRig tuned(tuned_, shape);
    DeltaRig plain(plain_, shape);
    ExpectClose(tuned.Run(first, 0), plain.Run(first, 0));
    ExpectClose(tuned.Run(second, 250), plain.Run(second, 250));
  }
}

TEST_P(TunedKernelsTest, DeltaRuleGivesTheSameBitsWhereverAPromptIsCut) {
  DeltaRig rig(tuned_, {1, 2, 18, 40});
  const at::Tensor whole = rig.Run({.segments = {{.tokens = AnyTokens(100)}}}, 0);
  for (const int cut : {1, 31, 32, 45, 99}) {
    rig.Run({.segments = {{.tokens = AnyTokens(cut), .save = 2}}}, 0);
    const Pass rest{.prefixes = {std::vector<Page>(cut)},
                    .segments = {{.tokens = AnyTokens(100 - cut), .prefix = 0, .resume = 2}}};
    EXPECT_TRUE(rig.Run(rest, cut).equal(whole.slice(0, cut))) << cut;
  }
}

TEST_P(TunedKernelsTest, TreeAttention) {
  Pass pass{.prefixes = {std::vector<Page>(150), {7, 3, 9}}};
  std::iota(pass.prefixes[0].rbegin(), pass.prefixes[0].rend(), 10);
  pass.segments = {{.tokens = AnyTokens(70), .prefix = 0},
                   {.tokens = AnyTokens(1), .parent = 0},
                   {.tokens = AnyTokens(9), .parent = 0},
                   {.tokens = AnyTokens(40), .parent = 2, .bidirectional = true},
                   {.tokens = AnyTokens(5), .parent = 1},
                   {.tokens = AnyTokens(3), .prefix = 1},
                   {.tokens = AnyTokens(100)},
                   {.tokens = AnyTokens(2)}};
  const PackedPass packed(pass);
  std::vector<int32_t> all(packed.tokens.size());
  std::iota(all.begin(), all.end(), 0);

  for (const auto& [heads, kv_heads, dim] : {std::tuple{2, 2, 6}, {7, 1, 64}, {4, 2, 128}}) {
    for (const std::vector<int32_t>& rows : {all, {0, 69, 70, 85, 124, 127, 229}}) {
      const at::Tensor queries = Random({std::ssize(rows), heads, dim});
      const at::Tensor fresh = Random({2, std::ssize(all), kv_heads, dim});
      const at::Tensor pools = Random({2, 160, kv_heads, dim});
      // Each query selects its own group, and about half of the others.
      const at::Tensor selected = at::randn({std::ssize(rows), 90}).gt(0);
      for (int i = 0; i < std::ssize(rows); ++i) {
        selected[i][packed.positions[rows[i]] / 3].fill_(true);
      }
      using Limit = std::pair<int, const at::Tensor*>;
      for (const auto& [window, groups] : {Limit{0, {}}, {1, {}}, {75, {}}, {0, &selected}}) {
        const auto attend = [&](Kernels& kernels) {
          return kernels.PlanAttention(packed, rows, window, dim)
              ->Attend({queries, fresh[0], fresh[1], pools[0], pools[1], 0.4F, groups, 3});
        };
        // bf16 products round the softmax too.
        ExpectClose(attend(tuned_), attend(plain_), GetParam().has.bf16 ? 1e-2 : 1e-4);
        if (dtype_ == at::kBFloat16) ExpectClose(attend(shorts_), attend(plain_), 4e-3);
      }
    }
  }
}

// The first key draws most of the weight and has a small value, as in a real model. Heads are of
// any size, one is all zeros, and those whose numbers are all alike give the largest sums.
TEST_P(TunedKernelsTest, AttentionInShortsKeepsSmallWeightsAndDoesNotOverflow) {
  if (dtype_ != at::kBFloat16) return;
  constexpr int kTokens = 200;
  const Pass pass{.segments = {{.tokens = AnyTokens(kTokens)}}};
  const PackedPass packed(pass);
  std::vector<int32_t> rows(kTokens);
  std::iota(rows.begin(), rows.end(), 0);
  for (const double size : {1e-4, 1.0, 1e6}) {
    const at::Tensor queries = Random({kTokens, 3, 256}).add(1);
    const at::Tensor keys = Random({kTokens, 3, 256});
    const at::Tensor values = Random({kTokens, 3, 256});
    keys[0].fill_(0.6);
    values[0].mul_(1e-3);
    for (const at::Tensor& heads : {queries, keys, values}) {
      heads.select(1, 1).fill_(1);
      heads[5][2].zero_();
    }
    const auto attend = [&](Kernels& kernels) {
      const at::Tensor pool = Random({1, 3, 256});
      return kernels.PlanAttention(packed, rows, 0, 256)
          ->Attend({queries.mul(size), keys.div(size), values.mul(size), pool, pool, 1 / 16.0F})
          .to(at::kFloat)
          .unflatten(1, {3, 256});
    };
    const at::Tensor expected = attend(plain_);
    const at::Tensor errors = attend(shorts_).sub(expected).norm(2, 2);
    EXPECT_TRUE(errors.le(expected.norm(2, 2).mul(0.01)).all().item<bool>()) << size;
  }
}

INSTANTIATE_TEST_SUITE_P(Cpus, TunedKernelsTest, testing::ValuesIn(CpuVariants()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace canvass
