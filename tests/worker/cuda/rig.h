// What the tests of the GPU path and of ranks share.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>

#include "common/base/gpus.h"
#include "common/base/status.h"
#include "tests/support/random_model.h"
#include "tests/support/random_trees.h"
#include "tests/worker/cuda/emulated_gpu.h"
#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass {

// A real one if this build and this machine have one. The suites that use it are named Gpu*.
inline std::shared_ptr<cuda::Gpu> AnyGpu() {
#ifdef CANVASS_CUDA
  if (CountGpus().ok()) return cuda::OpenGpu(0).value();
#endif
  return std::make_shared<EmulatedGpu>();
}

inline std::unique_ptr<Model> LoadTiny(const RandomModel& files, std::shared_ptr<Kernels> kernels,
                                       int64_t cache_bytes = 1 << 20) {
  return files.Load(std::move(kernels), cache_bytes, /*pass_tokens=*/16);
}

inline std::unique_ptr<Model> LoadTiny(const std::string& family, std::shared_ptr<Kernels> kernels,
                                       int64_t cache_bytes = 1 << 20) {
  static std::map<std::string, RandomModel> made;
  return LoadTiny(made.try_emplace(family, family).first->second, std::move(kernels), cache_bytes);
}

// The reference: the plain kernels on the CPU.
inline std::unique_ptr<Model> LoadPlain(const std::string& family,
                                        c10::ScalarType dtype = c10::kFloat) {
  return LoadTiny(family, std::make_shared<Kernels>(c10::kCPU, dtype));
}

// The absolute differences of all values, in ascending order. A NaN counts as infinite.
inline std::vector<float> Differences(const PassOutput& actual, const PassOutput& expected) {
  std::vector<float> differences;
  EXPECT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(actual.at(i).size(), expected[i].size());
    for (size_t j = 0; j < expected[i].size(); ++j) {
      const float difference = std::abs(actual[i].at(j) - expected[i][j]);
      differences.push_back(std::isnan(difference) ? INFINITY : difference);
    }
  }
  std::ranges::sort(differences);
  return differences;
}

inline float Furthest(const PassOutput& actual, const PassOutput& expected) {
  const std::vector<float> differences = Differences(actual, expected);
  return differences.empty() ? 0 : differences.back();
}

// Passes on one random state, longer than the tiny models' window. They point into this.
class Scenario {
 public:
  Scenario(unsigned seed, const Model::Limits& limits)
      : random_(seed, RandomModel::kVocabSize),
        slot_(limits.num_snapshots > 0 ? static_cast<Slot>(seed % 2) : Segment::kNone),
        pages_(random_.Between(20, 22)) {
    for (Token& token : tokens_) token = random_.Between(0, RandomModel::kVocabSize - 1);
    std::iota(pages_.rbegin(), pages_.rend(), random_.Between(0, 30));
    for (float& number : hint_) number = static_cast<float>(random_.Between(-9, 9)) / 9;
  }

  // The state is stored, and asked two questions.
  Pass Fresh() {
    return {.segments = {
                {.tokens = Tokens(static_cast<int>(pages_.size())), .keep = pages_, .save = slot_},
                Question(0),
                Question(0)}};
  }

  // After Fresh(): questions on the cached state, some of which begin alike.
  Pass Cached() {
    return {
        .prefixes = {pages_},
        .segments = {Question(Segment::kNone), Question(0), Question(0), Question(Segment::kNone)}};
  }

  // After Fresh(): every kind of read-out and of store, and a canvas if the model can have one.
  Pass Unusual() {
    Pass pass = Cached();
    pass.segments[0].keep.resize(pass.segments[0].tokens.size());
    std::iota(pass.segments[0].keep.begin(), pass.segments[0].keep.end(), 60);
    if (slot_ != Segment::kNone) pass.segments[0].save = 1 - slot_;
    pass.segments[0].readouts.push_back({.kind = Readout::Kind::kHiddenState, .layer = 1});
    pass.segments[1].readouts.push_back({.kind = Readout::Kind::kAllLogits});
    pass.segments.push_back({.tokens = Tokens(kCanvas),
                             .parent = 2,
                             .bidirectional = slot_ == Segment::kNone,
                             .readouts = {{.kind = Readout::Kind::kSoftEmbedding}}});
    if (pass.segments.back().bidirectional) pass.segments.back().hint = hint_;
    return pass;
  }

  std::vector<Pass> All() { return {Fresh(), Cached(), Unusual()}; }

 private:
  static constexpr int kCanvas = 3;

  std::span<const Token> Tokens(int count) {
    return std::span(tokens_).subspan(random_.Between(0, 40), count);
  }

  Segment Question(int parent) {
    const int length = random_.Between(1, 3);
    Segment segment{.tokens = Tokens(length),
                    .parent = parent,
                    .readouts = {{.offset = length - 1, .labels = Tokens(random_.Between(2, 9))}}};
    if (parent != Segment::kNone) return segment;
    segment.prefix = 0;
    segment.resume = slot_;
    return segment;
  }

  RandomTrees random_;
  Slot slot_;
  std::vector<Page> pages_;
  std::vector<Token> tokens_ = std::vector<Token>(64);
  std::vector<float> hint_ = std::vector<float>(kCanvas * 48L);
};

// The furthest that `model` is from `reference` on the passes of a scenario.
inline float FurthestOnScenario(Model& model, Model& reference, unsigned seed = 0) {
  Scenario scenario(seed, reference.limits());
  float furthest = 0;
  for (const Pass& pass : scenario.All()) {
    furthest = std::max(furthest, Furthest(model.Run(pass).value(), reference.Run(pass).value()));
  }
  return furthest;
}

}  // namespace canvass
