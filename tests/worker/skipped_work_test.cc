// What a pass leaves uncomputed, counted in the rows that its projections are given.
#include <ATen/core/Tensor.h>

#include <map>
#include <numeric>

#include "tests/support/random_model.h"

namespace canvass {
namespace {

// How many products had each number of rows, among those with `outputs` columns.
class CountingKernels final : public Kernels {
 public:
  explicit CountingKernels(int64_t outputs) : Kernels(c10::kCPU, c10::kFloat), outputs_(outputs) {}

  std::unique_ptr<Linear> MakeLinear(const at::Tensor& weight, const at::Tensor& bias) override {
    std::unique_ptr<Linear> linear = Kernels::MakeLinear(weight, bias);
    if (weight.size(0) != outputs_) return linear;
    return std::make_unique<Counted>(std::move(linear), products);
  }

  std::map<int64_t, int> products;

 private:
  struct Counted final : Linear {
    Counted(std::unique_ptr<Linear> inner, std::map<int64_t, int>& products)
        : inner(std::move(inner)), products(products) {}
    at::Tensor Apply(const at::Tensor& x) override {
      ++products[x.size(0)];
      return inner->Apply(x);
    }
    std::unique_ptr<Linear> inner;
    std::map<int64_t, int>& products;
  };

  int64_t outputs_;
};

// For a pass of 40 rows, of which 2 are read.
std::map<int64_t, int> CountProducts(const std::string& family, int64_t outputs) {
  const auto kernels = std::make_shared<CountingKernels>(outputs);
  const auto model = RandomModel(family).Load(kernels, 1 << 20);
  std::vector<Token> tokens(40);
  std::iota(tokens.begin(), tokens.end(), 0);
  const Pass pass{.segments = {{.tokens = tokens, .readouts = {{.offset = 20}, {.offset = 39}}}}};
  EXPECT_TRUE(model->Run(pass).ok());
  return kernels->products;
}

// The MLPs' gate and up projections. Of the four layers, the second is the last with its own keys.
TEST(SkippedWorkTest, LayersThatShareKeysRunOnlyOnRowsThatAreRead) {
  EXPECT_EQ(CountProducts("gemma4_text", 104), (std::map<int64_t, int>{{40, 2}, {2, 6}}));
}

TEST(SkippedWorkTest, EachExpertRunsOnceOnTheRowsThatChoseIt) {
  int products = 0;
  int64_t rows = 0;
  for (const auto& [size, count] : CountProducts("qwen3_moe", 16)) {
    products += count;
    rows += size * count;
  }
  // Three layers of three experts, with a gate and an up projection each. A row chooses two.
  EXPECT_LE(products, 3 * 3 * 2);
  EXPECT_EQ(rows, (40 + 40 + 2) * 2 * 2);
}

}  // namespace
}  // namespace canvass
