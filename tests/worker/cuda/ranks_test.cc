// Every family split over ranks, here threads, against one rank.
#include <ATen/ops/randn.h>

#include <barrier>
#include <future>

#include "tests/worker/cuda/rig.h"
#include "worker/models/sharding.h"
#include "worker/parallel/messages.h"
#include "worker/parallel/nccl_group.h"

namespace canvass {
namespace {

class ThreadGroup final : public Group {
 public:
  struct Meeting {
    explicit Meeting(int ranks) : barrier(ranks), offers(ranks) {}
    std::barrier<> barrier;
    std::vector<std::vector<float>> offers;
  };

  ThreadGroup(Rank rank, Meeting& meeting) : Group(rank), meeting_(meeting) {}

  void Sum(float* values, int64_t count, void* /*stream*/) override {
    meeting_.offers[rank().index].assign(values, values + count);
    meeting_.barrier.arrive_and_wait();
    EXPECT_EQ(rank().count, 2);  // With more, a library would choose the order.
    std::fill_n(values, count, 0);
    for (const std::vector<float>& offer : meeting_.offers) {
      EXPECT_EQ(std::ssize(offer), count);
      for (int64_t i = 0; i < std::min(count, std::ssize(offer)); ++i) values[i] += offer[i];
    }
    meeting_.barrier.arrive_and_wait();
  }

  void Exchange(const float* sent, bool scatter, float* received, int64_t count,
                void* /*stream*/) override {
    meeting_.offers[rank().index].assign(sent, sent + (scatter ? rank().count : 1) * count);
    meeting_.barrier.arrive_and_wait();
    for (const std::vector<float>& offer : meeting_.offers)
      received = std::copy_n(&offer.at(scatter ? rank().index * count : 0), count, received);
    meeting_.barrier.arrive_and_wait();
  }

 private:
  Meeting& meeting_;
};

// Counts the weights that it is given, and can run out of memory.
class RankKernels final : public Kernels {
 public:
  RankKernels() : Kernels(c10::kCPU, c10::kFloat) {}

  std::unique_ptr<Linear> MakeLinear(const at::Tensor& weight, const at::Tensor& bias) override {
    weights += weight.numel();
    return Kernels::MakeLinear(weight, bias);
  }

  at::Tensor Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) override {
    TORCH_CHECK_WITH(OutOfMemoryError, --gates_left != 0, "planted");
    return Kernels::Gate(activation, gate, up);
  }

  int64_t weights = 0;
  int gates_left = 0;
};

// Runs each pass on all ranks, as it comes out of the message that a follower would get.
class ThreadRanks final : public Model {
 public:
  ThreadRanks(const std::string& family, int count) : meeting_(count) {
    for (int index = 0; index < count; ++index) {
      kernels.push_back(std::make_shared<RankKernels>());
      kernels.back()->collectives().Join(
          std::make_shared<ThreadGroup>(Rank{index, count}, meeting_));
      models_.push_back(LoadTiny(family, kernels.back()));
    }
  }

  Limits limits() const override { return models_[0]->limits(); }

  absl::StatusOr<PassOutput> Run(const Pass& pass) override {
    const std::string message = Encoded(pass);
    std::vector<std::future<absl::StatusOr<PassOutput>>> runs;
    runs.reserve(models_.size());
    for (const auto& model : models_) {
      runs.push_back(
          std::async(std::launch::async, &Model::Run, model.get(), Decoded<Pass>(message)));
    }
    absl::StatusOr<PassOutput> output;
    for (auto& run : runs) {
      CANVASS_ASSIGN_OR_RETURN(output, run.get());
    }
    return output;
  }

  std::vector<std::shared_ptr<RankKernels>> kernels;

 private:
  ThreadGroup::Meeting meeting_;
  std::vector<std::unique_ptr<Model>> models_;
};

TEST(RanksTest, EveryFamilyMatchesOneRank) {
  for (const std::string& family : FamilyTypes()) {
    ThreadRanks ranks(family, 2);
    EXPECT_LT(FurthestOnScenario(ranks, *LoadPlain(family)), 1e-4) << family;
  }
}

// Six ranks have two key/value heads between them, and MLP columns that do not divide evenly.
TEST(RanksTest, RanksMayShareAKeyValueHead) {
  ThreadRanks ranks("qwen3_moe", 6);
  EXPECT_LT(FurthestOnScenario(ranks, *LoadPlain("qwen3_moe")), 1e-4);
}

TEST(RanksTest, ManyAddInTheirOwnOrder) {
  constexpr int kRanks = 4;
  const at::Tensor parts = at::randn({kRanks, 7, 33});
  const at::Tensor expected = parts[0].add(parts[1]).add(parts[2]).add(parts[3]);
  ThreadGroup::Meeting meeting(kRanks);
  std::array<std::future<at::Tensor>, kRanks> sums;
  for (int index = 0; index < kRanks; ++index) {
    sums[index] = std::async(std::launch::async, [&, index] {
      Collectives ranks(at::kCPU, nullptr);
      ranks.Join(std::make_shared<ThreadGroup>(Rank{index, kRanks}, meeting));
      return ranks.Sum(parts[index].clone());
    });
  }
  for (auto& sum : sums) EXPECT_TRUE(sum.get().equal(expected));
}

TEST(RanksTest, EachHoldsAboutHalfTheWeights) {
  for (const char* family : {"llama", "qwen3_moe", "qwen3_5_text", "nemotron_labs_diffusion"}) {
    const auto whole = static_cast<double>(ThreadRanks(family, 1).kernels[0]->weights);
    const ThreadRanks ranks(family, 2);
    for (const auto& kernels : ranks.kernels) {
      EXPECT_NEAR(static_cast<double>(kernels->weights) / whole, 0.5, 0.04) << family;
    }
  }
}

TEST(RanksTest, OneThatRunsOutOfMemoryLeavesNoOtherWaiting) {
  for (const char* family : {"qwen3_5_moe_text", "gemma4_text", "qwen4_exp_text"}) {
    ThreadRanks ranks(family, 2);
    for (const int gates : {1, 2, 6}) {
      ranks.kernels[gates % 2]->gates_left = gates;
      Scenario scenario(1, ranks.limits());
      EXPECT_TRUE(absl::IsResourceExhausted(ranks.Run(scenario.Fresh()).status())) << family;
    }
    EXPECT_LT(FurthestOnScenario(ranks, *LoadPlain(family)), 1e-4) << family;
  }
}

TEST(RanksTest, ACountThatDoesNotDivideIsRefused) {
  const DecoderSpec spec{.layers = {{.mixer = AttentionSpec{.heads = 12, .kv_heads = 4}}}};
  EXPECT_TRUE(CheckSharding(spec, 12).ok());
  EXPECT_EQ(CheckSharding(spec, 5).message(),
            "--tensor-parallel 5 does not divide the model's 12 attention heads; it can be 1, 2, "
            "4, 12");
  EXPECT_TRUE(absl::StrContains(CheckSharding(spec, 6).message(), "4 key/value heads"));
}

TEST(RanksTest, TwoGpusMatchTheCpuOverNccl) {
  if (CountGpus().value_or(0) < 2) GTEST_SKIP() << "it needs a CUDA build and two GPUs";
#ifdef CANVASS_CUDA
  const std::string id = NewNcclId().value();
  const std::array references = {LoadPlain("qwen3_5_moe_text"), LoadPlain("qwen3_5_moe_text")};
  const auto rank = [&](int index) {
    const auto kernels =
        std::make_shared<cuda::GpuKernels>(cuda::OpenGpu(index).value(), at::kFloat);
    kernels->paths().Set(cuda::Path::kGraphs, false);
    kernels->collectives().Join(JoinNcclGroup({index, 2}, id, index).value());
    return FurthestOnScenario(*LoadTiny("qwen3_5_moe_text", kernels), *references[index]);
  };
  std::future<float> other = std::async(std::launch::async, rank, 1);
  EXPECT_LT(rank(0), 1e-4);
  EXPECT_LT(other.get(), 1e-4);
#endif
}

}  // namespace
}  // namespace canvass
