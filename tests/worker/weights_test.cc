#include "worker/layers/weights.h"

#include <gtest/gtest.h>

namespace canvass {
namespace {

StoredTensor FilledTensor(int64_t rows, int64_t columns, float value) {
  const auto values = std::make_shared<std::vector<float>>(rows * columns, value);
  return {"F32",
          {rows, columns},
          {values, reinterpret_cast<const std::byte*>(values->data())},
          values->size() * sizeof(float)};
}

TEST(WeightsTest, AnUpdateFarBelowOneStepOfBf16IsKeptOnAverage) {
  StoredTensors tensors = {{"w", FilledTensor(300, 300, 1)}};
  tensors["w"].update =
      std::make_shared<LowRankUpdate>(FilledTensor(1, 300, 1), FilledTensor(300, 1, 1), 5e-4);
  Kernels kernels(c10::kCPU, c10::kBFloat16);
  const at::Tensor rounded = Weights(tensors, kernels).View("w", {300, 300}).to(at::kBFloat16);
  EXPECT_NEAR(rounded.to(at::kDouble).mean().item<double>() - 1, 5e-4, 5e-5);
}

}  // namespace
}  // namespace canvass
