// The tuned projections against plain f32 ones, and that no row's bits depend on the others.
#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>

#include <cmath>

#include "tests/support/cpu_variants.h"
#include "worker/kernels/cpu/quantize.h"

namespace canvass {
namespace {

// The last is summed in several parts.
constexpr std::pair<int, int> kProductShapes[] = {
    {1, 1}, {37, 19}, {64, 96}, {200, 130}, {330, 4608}};

at::Tensor PlainProduct(const at::Tensor& x, const at::Tensor& weight,
                        const at::Tensor& bias = {}) {
  return Kernels(at::kCPU, at::kFloat).MakeLinear(weight, bias)->Apply(x.to(at::kFloat));
}

double RelativeError(const at::Tensor& actual, const at::Tensor& expected) {
  return actual.sub(expected).norm().div(expected.norm()).item<double>();
}

class ProductsTest : public CpuVariantTest {
 protected:
  void ExpectIndependentRows(Kernels& kernels) {
    for (const auto& [outputs, inputs] : kProductShapes) {
      const auto linear = kernels.MakeLinear(Random({outputs, inputs}), at::randn({outputs}));
      const at::Tensor x = Random({210, inputs});
      x[7][0].fill_(NAN);
      x[8][0].fill_(INFINITY);
      x[9].mul_(1e6);
      at::set_num_threads(3);
      const at::Tensor together = linear->Apply(x);
      EXPECT_FALSE(together.narrow(0, 7, 2).isfinite().any().item<bool>());
      at::set_num_threads(1);
      for (const auto& [first, count] : {std::pair{6, 1}, {10, 5}, {13, 70}, {208, 2}}) {
        EXPECT_TRUE(
            linear->Apply(x.narrow(0, first, count)).equal(together.narrow(0, first, count)))
            << outputs << " by " << inputs << ", from row " << first;
      }
    }
  }

  void ExpectAddingLikeApplying(Kernels& kernels) {
    for (const auto& [outputs, inputs] : kProductShapes) {
      const auto linear = kernels.MakeLinear(Random({outputs, inputs}), at::randn({outputs}));
      const at::Tensor x = Random({115, inputs});
      const at::Tensor sum = at::randn({115, outputs});
      const at::Tensor expected = sum.add(linear->Apply(x));
      ASSERT_TRUE(linear->TryAdd(x, sum));
      EXPECT_TRUE(sum.equal(expected)) << outputs << " by " << inputs;
    }
  }

  void ExpectGatedLikeTwoProducts(Kernels& kernels) {
    for (const auto& [outputs, inputs] : kProductShapes) {
      const auto both =
          kernels.Join(kernels.MakeLinear(Random({outputs, inputs}).div(std::sqrt(inputs)), {}),
                       kernels.MakeLinear(Random({outputs, inputs}), at::randn({outputs})));
      for (const int rows : {1, 200}) {
        const at::Tensor x = Random({rows, inputs});
        ExpectClose(kernels.GatedProducts(Activation::kSilu, *both, x),
                    plain_.Gate(Activation::kSilu, both->part(0).Apply(x), both->part(1).Apply(x)));
      }
    }
  }
};

TEST_P(ProductsTest, MatchPlainOnes) {
  for (const auto& [outputs, inputs] : kProductShapes) {
    const at::Tensor weight = Random({outputs, inputs}).div(std::sqrt(inputs));
    const at::Tensor bias = inputs % 2 == 0 ? at::randn({outputs}) : at::Tensor();
    const auto linear = tuned_.MakeLinear(weight, bias);
    for (const int rows : {0, 1, 5, 6, 49, 300}) {
      const at::Tensor x = Random({rows, inputs});
      ExpectClose(linear->Apply(x), PlainProduct(x, weight, bias));
    }
  }
}

TEST_P(ProductsTest, RowsAreIndependent) { ExpectIndependentRows(tuned_); }

TEST_P(ProductsTest, AddToASumWithTheSameBits) { ExpectAddingLikeApplying(tuned_); }

TEST_P(ProductsTest, GatedAreLikeTwo) { ExpectGatedLikeTwoProducts(tuned_); }

INSTANTIATE_TEST_SUITE_P(Cpus, ProductsTest, testing::ValuesIn(CpuVariants()),
                         testing::PrintToStringParamName());

class Int8ProductsTest : public ProductsTest {
 protected:
  cpu::TunedKernels int8_{dtype_, true, GetParam().has};
  double bound_ = GetParam().has.vnni ? 0.015 : 0.025;
};

TEST_P(Int8ProductsTest, AreNearPlainOnes) {
  for (const auto& [outputs, inputs] : kProductShapes) {
    const at::Tensor weight = Random({outputs, inputs});
    const at::Tensor bias = inputs % 2 == 0 ? at::randn({outputs}).mul(10) : at::Tensor();
    const at::Tensor x = Random({200, inputs});
    const double error =
        RelativeError(int8_.MakeLinear(weight, bias)->Apply(x), PlainProduct(x, weight, bias));
    EXPECT_LT(error, bound_) << outputs << " by " << inputs;
    EXPECT_TRUE(inputs == 1 || error > 1e-3) << "it was not rounded";
  }
}

// Unrotated, most of the other inputs would round to zero.
TEST_P(Int8ProductsTest, SurviveAnOutlierThatTheWeightsIgnore) {
  const at::Tensor weight = Random({100, 1024});
  const at::Tensor x = Random({10, 1024});
  weight.select(1, 5).zero_();
  x.select(1, 5).fill_(300);
  EXPECT_LT(RelativeError(int8_.MakeLinear(weight, {})->Apply(x), PlainProduct(x, weight)), 0.2);
}

// A row times itself puts each largest input on a largest weight. The width is not rotated.
TEST_P(Int8ProductsTest, DoNotOverflow) {
  constexpr int kWidth = 1001;
  ASSERT_EQ(cpu::RotatedBlock(kWidth), 1);
  const at::Tensor rows = Random({80, kWidth}).sign();
  rows[0].fill_(1);
  rows[1].fill_(-1);
  const at::Tensor squares = int8_.MakeLinear(rows, {})->Apply(rows).diagonal().div(kWidth);
  EXPECT_TRUE(squares.allclose(at::ones({80}), 0.02)) << squares;
}

TEST_P(Int8ProductsTest, KeepZeros) {
  const at::Tensor x = Random({2, 64});
  const at::Tensor weight = Random({20, 64});
  x[0].zero_();
  weight[3].zero_();
  const at::Tensor y = int8_.MakeLinear(weight, {})->Apply(x);
  EXPECT_EQ(y.count_nonzero().item<int>(), 19);
}

TEST_P(Int8ProductsTest, LeaveANarrowProjectionInBf16) {
  const at::Tensor weight = Random({4, 128});
  const at::Tensor x = Random({9, 128});
  ExpectClose(int8_.MakeLinear(weight, {})->Apply(x), PlainProduct(x, weight));
}

TEST_P(Int8ProductsTest, RowsAreIndependent) { ExpectIndependentRows(int8_); }

TEST_P(Int8ProductsTest, AddToASumWithTheSameBits) { ExpectAddingLikeApplying(int8_); }

TEST_P(Int8ProductsTest, GatedAreLikeTwo) { ExpectGatedLikeTwoProducts(int8_); }

std::vector<CpuVariant> Bf16Variants() {
  std::vector<CpuVariant> variants = CpuVariants();
  std::erase_if(variants, [](const CpuVariant& each) { return each.dtype != at::kBFloat16; });
  return variants;
}

INSTANTIATE_TEST_SUITE_P(Cpus, Int8ProductsTest, testing::ValuesIn(Bf16Variants()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace canvass
