#include "worker/kernels/cuda/self_check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>
#include <c10/core/InferenceMode.h>

#include <cmath>
#include <numeric>

namespace canvass::cuda {
namespace {

// Runs operations on seeded inputs of awkward sizes, and keeps what they give.
class Exercise {
 public:
  explicit Exercise(Kernels& kernels)
      : kernels_(kernels), random_(at::detail::createCPUGenerator(1)) {}

  std::vector<at::Tensor> Of(Path path) && {
    switch (path) {
      case Path::kProduct:
        Products();
        break;
      case Path::kAddNorm:
        Norms();
        break;
      case Path::kNormRope:
        Ropes();
        break;
      case Path::kGate:
        Gates();
        break;
      case Path::kConvolve:
        Convolutions();
        break;
      case Path::kLabelHead:
        Labels();
        break;
      case Path::kDeltaRule:
        DeltaRules();
        break;
      case Path::kAttention:
        Attentions({{3, 1, 10}, {1, 1, 136}});
        break;
      case Path::kFlashAttention:
        Attentions({{4, 2, 64}, {2, 1, 128}, {1, 1, 256}});
        break;
      case Path::kGroupedProduct:
        GroupedProducts(37, 45);
        break;
      case Path::kLibraryGroupedProduct:
        GroupedProducts(72, 136);
        break;
      case Path::kGraphs:
        Passes();
        break;
    }
    return std::move(results_);
  }

 private:
  struct Heads {
    int64_t queries, keys, dim;
  };

  at::Tensor Floats(at::IntArrayRef shape) {
    return at::randn(shape, random_).to(kernels_.device());
  }
  at::Tensor Narrow(at::IntArrayRef shape) { return Floats(shape).to(kernels_.dtype()); }
  at::Tensor Indices(const std::vector<int32_t>& values) {
    return kernels_.runner().Indices(values);
  }
  void Keep(const at::Tensor& result) { results_.push_back(result.cpu().clone()); }

  std::span<const Token> Tokens(int count) const { return std::span(tokens_).first(count); }

  void Products() {
    for (const auto& [outputs, inputs] : {std::pair{1, 19}, {200, 136}}) {
      const at::Tensor weight = Narrow({outputs, inputs});
      const auto linear = kernels_.MakeLinear(weight, Floats({outputs}));
      for (const int rows : {1, 49}) Keep(linear->Apply(Narrow({rows, inputs})));
    }
  }

  void Norms() {
    for (const int width : {3, 100, 2563}) {
      const at::Tensor residual = Floats({5, width});
      const at::Tensor weight = Floats({3, width});
      Keep(kernels_.AddNorm(residual, Floats({5, width}), weight[0], 0.1F));
      Keep(kernels_.AddNorm(residual, {}, weight[1], 0.1F));
      Keep(residual);
      Keep(kernels_.Norm(Floats({2, 3, width}), weight, 0.1F));
    }
  }

  void Ropes() {
    const at::Tensor rows = Indices({0, 3, 4});
    const at::Tensor pages = Indices({6, 0, 2});
    const at::Tensor page_of_row = Indices({6, -1, -1, 0, 2});
    for (const auto& [dim, pairs] : {std::pair{2, 1}, {24, 3}, {128, 64}, {256, 32}}) {
      const at::Tensor angles = Floats({5, pairs});
      const at::Tensor weight = Floats({dim});
      const at::Tensor pools = Narrow({2, 7, 3, dim});
      Keep(kernels_.NormRope(Floats({5, 3, dim}), {}, 0.1F, angles.cos(), angles.sin()));
      Keep(kernels_.KeepKeys(Floats({5, 3, dim}), weight, 0.1F, angles.cos(), angles.sin(),
                             {rows, pages, page_of_row, pools[0]}));
      Keep(kernels_.KeepValues(Floats({5, 3, dim}), {rows, pages, page_of_row, pools[1]}));
      Keep(pools);
    }
  }

  void Gates() {
    for (const auto kind : {Activation::kSilu, Activation::kGeluTanh, Activation::kSigmoid}) {
      for (const double scale : {1, 300}) {
        const at::Tensor gate = Floats({11, 107}).mul(scale);
        Keep(kernels_.Activate(kind, gate.clone()));
        Keep(kernels_.Gate(kind, gate, Floats({11, 107})));
      }
    }
  }

  void Convolutions() {
    for (const auto& [taps, width] : {std::pair{1, 5}, {4, 1031}}) {
      std::vector<int32_t> sources(9L * taps);
      for (int i = 0; i < std::ssize(sources); ++i) sources[i] = i * 5 % 16;
      const at::Tensor rows = Floats({16, width});
      Keep(kernels_.Convolve(rows.slice(0, 9), rows.slice(0, 0, 9), Indices(sources),
                             Floats({taps, width})));
    }
  }

  void Labels() {
    for (const int width : {7, 2563}) {
      const at::Tensor normed = Floats({3, width});
      Keep(kernels_.LabelLogits(normed, Narrow({11, width}), Indices({0, 2, 2, 1, 0}),
                                Indices({10, 0, 3, 3, 7})));
    }
  }

  void DeltaRules() {
    // Not in depth-first order. One run resumes from a snapshot that the pass itself saves.
    const Pass pass{.prefixes = {std::vector<Page>(9)},
                    .segments = {{.tokens = Tokens(9), .save = 0},
                                 {.tokens = Tokens(1), .parent = 0},
                                 {.tokens = Tokens(4), .parent = 0, .save = 1},
                                 {.tokens = Tokens(2)},
                                 {.tokens = Tokens(3), .parent = 1},
                                 {.tokens = Tokens(2), .parent = 2},
                                 {.tokens = Tokens(3), .prefix = 0, .resume = 0},
                                 {.tokens = Tokens(3), .prefix = 0, .resume = 2}}};
    const PackedPass packed(pass);
    const auto rows = std::ssize(packed.tokens);
    for (const DeltaShape& shape : {DeltaShape{2, 6, 18, 5}, {1, 1, 128, 128}}) {
      const at::Tensor snapshots =
          Floats({3, shape.value_heads, kernels_.DeltaSnapshotWidth(shape)});
      Keep(kernels_.DeltaRule({.pass = packed,
                               .shape = shape,
                               .qkv = Floats({rows, shape.qkv_width()}),
                               .log_decay = Floats({rows, shape.value_heads}).sub(2).exp().neg(),
                               .beta = Floats({rows, shape.value_heads}).sigmoid(),
                               .snapshots = snapshots,
                               .plan = kernels_.PlanDeltaRule(packed)}));
      Keep(snapshots);
    }
  }

  // Every kind of part, with a chain of blocks, and with sequences that have no keys.
  Pass Forest(int state_tokens) const {
    Pass pass{.prefixes = {std::vector<Page>(20), {7, 3, 9}},
              .segments = {{.tokens = Tokens(state_tokens), .prefix = 0},
                           {.tokens = Tokens(1), .parent = 0},
                           {.tokens = Tokens(5), .parent = 0},
                           {.tokens = Tokens(4), .parent = 2, .bidirectional = true},
                           {.tokens = Tokens(4), .parent = 3, .bidirectional = true},
                           {.tokens = Tokens(3), .parent = 1},
                           {.tokens = Tokens(2), .parent = 0},
                           {.tokens = Tokens(2), .prefix = 1},
                           {.tokens = Tokens(3), .prefix = 1},
                           {.tokens = Tokens(kForestRows - 24 - state_tokens)}}};
    std::iota(pass.prefixes[0].rbegin(), pass.prefixes[0].rend(), 10);
    return pass;
  }

  static std::vector<int32_t> ForestRows() {
    std::vector<int32_t> rows(kForestRows);
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }

  void Attentions(std::initializer_list<Heads> shapes) {
    const Pass pass = Forest(21);
    const PackedPass packed(pass);
    for (const Heads& heads : shapes) {
      const at::Tensor fresh = Narrow({2, kForestRows, heads.keys, heads.dim});
      const at::Tensor pools = Narrow({2, 30, heads.keys, heads.dim});
      for (const std::vector<int32_t>& rows : {ForestRows(), {0, 20, 21, 28, 37, 43}, {26}}) {
        const at::Tensor queries = Narrow({std::ssize(rows), heads.queries, heads.dim});
        const float scale = 1.5F / std::sqrt(static_cast<float>(heads.dim));
        for (const int window : {0, 7}) {
          Keep(kernels_.PlanAttention(packed, rows, window)
                   ->Attend({queries, fresh[0], fresh[1], pools[0], pools[1], scale}));
        }
      }
    }
  }

  void GroupedProducts(int64_t outputs, int64_t inputs) {
    const std::vector<int32_t> ends = {0, 1, 1, 41, 46, 46};
    const at::Tensor weights = Narrow({std::ssize(ends), outputs, inputs});
    const at::Tensor x = Narrow({ends.back(), inputs});
    if (const auto grouped = kernels_.MakeGroupedLinear(weights.unbind())) {
      return Keep(grouped->Apply(x, Indices(ends).to(at::kInt)));
    }
    std::vector<at::Tensor> products;
    for (int64_t i = 1; i < std::ssize(ends); ++i) {
      products.push_back(
          kernels_.MakeLinear(weights[i], {})->Apply(x.slice(0, ends[i - 1], ends[i])));
    }
    Keep(at::cat(products));
  }

  // A small layer on passes of one form. The last two are replays, on trees not seen before.
  void Passes() {
    constexpr int64_t kDim = 64;
    const at::Tensor embeddings = Floats({kForestRows + GraphRunner::kSightings + 2, kDim});
    const at::Tensor weight = Floats({kDim});
    const at::Tensor pool = Narrow({30, 1, kDim});
    const auto linear = kernels_.MakeLinear(Floats({kDim, kDim}).div(8), {});
    for (int round = 0; round < GraphRunner::kSightings + 2; ++round) {
      const Pass pass = Forest(21 - round);
      const PackedPass packed(pass);
      std::vector<int32_t> rows = ForestRows();
      kernels_.runner().Begin(/*replayable=*/true);
      const auto attention = kernels_.PlanAttention(packed, rows, 0);
      for (int32_t& row : rows) row += round;
      const at::Tensor tokens = Indices(rows);
      Keep(kernels_.runner().Run([&] {
        const at::Tensor residual = embeddings.index_select(0, tokens);
        const at::Tensor x = kernels_.AddNorm(residual, {}, weight, 0.1F).unsqueeze(1);
        return residual.add(linear->Apply(attention->Attend({x, x, x, pool, pool, 0.05F})));
      }));
    }
  }

  static constexpr int kForestRows = 48;

  Kernels& kernels_;
  at::Generator random_;
  std::vector<Token> tokens_ = std::vector<Token>(kForestRows);
  std::vector<at::Tensor> results_;
};

double Compare(GpuKernels& kernels, Path path) {
  Kernels plain(kernels.device(), kernels.dtype());
  const std::vector<at::Tensor> expected = Exercise(plain).Of(path);
  const std::vector<at::Tensor> actual = Exercise(kernels).Of(path);
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    worst = std::max(worst, Discrepancy(actual[i], expected[i]));
  }
  return worst;
}

}  // namespace

std::map<std::string, double> SelfCheck(GpuKernels& kernels) {
  const c10::InferenceMode inference;
  kernels.gpu().Attach();
  // bf16 numbers are up to 2^-7 apart, and attention rounds to them more than once.
  const double tolerance = kernels.dtype() == at::kFloat ? 1e-4 : 3e-2;
  Paths& paths = kernels.paths();
  std::vector<Path> candidates;
  for (size_t i = 0; i < kPathNames.size(); ++i) {
    if (paths.on(static_cast<Path>(i))) candidates.push_back(static_cast<Path>(i));
  }
  paths.SetAll(false);
  // One at a time, so that no path is blamed for a later one.
  std::map<std::string, double> discrepancies;
  for (const Path path : candidates) {
    double& found = discrepancies[std::string(kPathNames[static_cast<size_t>(path)])] = HUGE_VAL;
    paths.Set(path, true);
    try {
      found = Compare(kernels, path);
      if (found <= tolerance) continue;
      paths.SwitchOff(path, absl::StrCat("it differs from libtorch by ", found));
    } catch (const c10::Error& error) {
      paths.SwitchOff(path, error.what_without_backtrace());
      kernels.runner().ReleaseMemory();
    }
  }
  kernels.runner().ReleaseMemory();
  return discrepancies;
}

}  // namespace canvass::cuda
