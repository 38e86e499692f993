// A fixture for the tuned kernels on each kind of CPU that this one can stand in for.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "hwy/targets.h"
#include "worker/kernels/cpu/tuned_kernels.h"

namespace canvass {

struct CpuVariant {
  int64_t target;
  at::ScalarType dtype;
  cpu::Instructions has;
};

inline void PrintTo(const CpuVariant& variant, std::ostream* out) {
  *out << hwy::TargetName(variant.target) << "_" << variant.dtype << (variant.has.bf16 ? "_dp" : "")
       << (variant.has.vnni ? "_vnni" : "") << (variant.has.amx ? "_amx" : "");
}

inline std::vector<CpuVariant> CpuVariants() {
  const cpu::Instructions here = cpu::Instructions::Detect();
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::vector<CpuVariant> variants;
  for (const int64_t target : targets) {
    // Narrower vectors imitate the product instructions, but for AVX-VNNI.
    const cpu::Instructions has = {
        .bf16 = target != HWY_AVX3 || here.bf16,
        .vnni = target > HWY_AVX2 || (target == targets.front() && here.vnni)};
    variants.insert(variants.end(), {{target, at::kFloat, {}}, {target, at::kBFloat16, {}}});
    if (has.bf16 || has.vnni) variants.push_back({target, at::kBFloat16, has});
    // Without AMX, oneDNN takes the same layout with the other instructions.
    if (target == HWY_AVX3 && has.vnni)
      variants.push_back({target, at::kBFloat16, {.bf16 = has.bf16, .vnni = true, .amx = true}});
  }
  return variants;
}

class CpuVariantTest : public testing::TestWithParam<CpuVariant> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam().target);
    at::manual_seed(1);
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  at::Tensor Random(at::IntArrayRef shape) const { return at::randn(shape).to(dtype_); }

  static void ExpectClose(const at::Tensor& actual, const at::Tensor& expected,
                          double absolute = 1e-4) {
    ASSERT_EQ(actual.sizes(), expected.sizes());
    ASSERT_EQ(actual.scalar_type(), expected.scalar_type());
    // bf16 results may round to neighbouring numbers, which are up to 2^-7 apart.
    const double relative = actual.scalar_type() == at::kFloat ? 1e-5 : 8e-3;
    EXPECT_TRUE(actual.to(at::kFloat).allclose(expected.to(at::kFloat), relative, absolute))
        << "off by " << actual.to(at::kFloat).sub(expected).abs().max().item<float>();
  }

  at::ScalarType dtype_ = GetParam().dtype;
  Kernels plain_{at::kCPU, dtype_};
  cpu::TunedKernels tuned_{dtype_, false, GetParam().has};
  cpu::TunedKernels shorts_{dtype_, true, {.vnni = GetParam().has.vnni}};  // For their attention.
};

}  // namespace canvass
