// Each tuned kernel against its plain version, at awkward sizes, on every instruction set here.
#include "worker/kernels/cpu/tuned_kernels.h"

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include <numeric>

#include "hwy/targets.h"

namespace canvass {
namespace {

using Setting = std::tuple<int64_t, at::ScalarType>;

class TunedKernelsTest : public testing::TestWithParam<Setting> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(std::get<0>(GetParam()));
    at::manual_seed(1);
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  at::Tensor Random(at::IntArrayRef shape) const { return at::randn(shape).to(dtype_); }

  void ExpectClose(const at::Tensor& actual, const at::Tensor& expected) const {
    ASSERT_EQ(actual.sizes(), expected.sizes());
    ASSERT_EQ(actual.scalar_type(), expected.scalar_type());
    // bf16 results may round to neighbouring numbers, which are up to 2^-7 apart.
    const double relative = actual.scalar_type() == at::kFloat ? 1e-5 : 8e-3;
    EXPECT_TRUE(actual.to(at::kFloat).allclose(expected.to(at::kFloat), relative, 1e-4))
        << "off by " << actual.to(at::kFloat).sub(expected).abs().max().item<float>();
  }

  at::ScalarType dtype_ = std::get<1>(GetParam());
  Kernels plain_{at::kCPU, dtype_};
  cpu::TunedKernels tuned_{dtype_};
};

TEST_P(TunedKernelsTest, Linear) {
  for (const auto& [outputs, inputs] : {std::pair{1, 1}, {37, 19}, {64, 96}, {200, 130}}) {
    const at::Tensor weight = Random({outputs, inputs});
    const at::Tensor bias = inputs % 2 == 0 ? at::randn({outputs}) : at::Tensor();
    const auto linear = tuned_.MakeLinear(weight, bias);
    // The plain bf16 product rounds its result, so f32 on the same numbers is the reference.
    const auto reference = Kernels(at::kCPU, at::kFloat).MakeLinear(weight, bias);
    for (const int rows : {1, 5, 6, 49, 300}) {
      const at::Tensor x = Random({rows, inputs});
      ExpectClose(linear->Apply(x), reference->Apply(x.to(at::kFloat)));
    }
  }
}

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

TEST_P(TunedKernelsTest, NormRope) {
  for (const int dim : {2, 24, 128}) {
    for (const at::Tensor& weight : {at::randn({dim}), at::Tensor()}) {
      const at::Tensor x = at::randn({70, 3, dim});
      const at::Tensor angles = at::randn({70, dim / 2});
      ExpectClose(tuned_.NormRope(x.clone(), weight, 0.1F, angles.cos(), angles.sin()),
                  plain_.NormRope(x, weight, 0.1F, angles.cos(), angles.sin()));
    }
  }
}

TEST_P(TunedKernelsTest, SwiGlu) {
  for (const double scale : {1, 300}) {
    const at::Tensor gate = at::randn({200, 107}).mul(scale);
    const at::Tensor up = at::randn({200, 107});
    ExpectClose(tuned_.SwiGlu(gate.clone(), up), plain_.SwiGlu(gate, up));
  }
}

TEST_P(TunedKernelsTest, TreeAttention) {
  const std::vector<Token> tokens(100);
  const auto run = [&](int count) { return std::span(tokens).first(count); };
  Pass pass{.prefixes = {std::vector<Page>(150), {7, 3, 9}}};
  std::iota(pass.prefixes[0].rbegin(), pass.prefixes[0].rend(), 10);
  pass.segments = {{.tokens = run(70), .prefix = 0},
                   {.tokens = run(1), .parent = 0},
                   {.tokens = run(9), .parent = 0},
                   {.tokens = run(40), .parent = 2, .bidirectional = true},
                   {.tokens = run(5), .parent = 1},
                   {.tokens = run(3), .prefix = 1},
                   {.tokens = run(100)},
                   {.tokens = run(2)}};
  const PackedPass packed(pass);
  std::vector<int32_t> all(packed.tokens.size());
  std::iota(all.begin(), all.end(), 0);

  for (const auto& [heads, kv_heads, dim] : {std::tuple{2, 2, 6}, {7, 1, 64}, {4, 2, 128}}) {
    for (const std::vector<int32_t>& rows : {all, {0, 69, 70, 85, 124, 127, 229}}) {
      const at::Tensor queries = Random({std::ssize(rows), heads, dim});
      const at::Tensor fresh = Random({2, std::ssize(all), kv_heads, dim});
      const at::Tensor pools = Random({2, 160, kv_heads, dim});
      const auto attend = [&](Kernels& kernels) {
        return kernels.PlanAttention(packed, rows)
            ->Attend({queries, fresh[0], fresh[1], pools[0], pools[1], 0.4F});
      };
      ExpectClose(attend(tuned_), attend(plain_));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, TunedKernelsTest,
                         testing::Combine(testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                                          testing::Values(at::kFloat, at::kBFloat16)),
                         [](const auto& test) {
                           return std::string(hwy::TargetName(std::get<0>(test.param))) + "_" +
                                  c10::toString(std::get<1>(test.param));
                         });

}  // namespace
}  // namespace canvass
