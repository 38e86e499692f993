#include "worker/kernels/cuda/self_check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <c10/core/InferenceMode.h>

#include <cmath>
#include <numeric>

namespace canvass::cuda {
namespace {

// Runs operations on seeded inputs, and keeps what they give.
class Exercise {
 public:
  Exercise(Kernels& kernels, const ModelShapes& model)
      : kernels_(kernels), model_(model), random_(at::detail::createCPUGenerator(1)) {}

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
        Attentions({{3, 1, 10}, {1, 1, 136}}, /*flash=*/false);
        break;
      case Path::kFlashAttention:
        Attentions({{4, 2, 64}, {2, 1, 128}, {1, 1, 256}}, /*flash=*/true);
        break;
      case Path::kGroupedProduct:
        Mixtures({45, 37, 37, 3});
        break;
      case Path::kLibraryGroupedProduct:
        Mixtures({136, 72, 6, 2});
        break;
      case Path::kGraphs:
        Passes();
        break;
    }
    return std::move(results_);
  }

 private:
  // The rows of a state at the model's own shapes: several tiles of every kernel.
  static constexpr int kLongRows = 421;
  static constexpr int kShortRows = 21;
  static constexpr int kBranchRows = 27;
  static constexpr int kCachedTokens = 250;  // The short state then crosses a tile's boundary.

  at::Tensor Floats(at::IntArrayRef shape) {
    return at::randn(shape, random_).to(kernels_.device());
  }
  at::Tensor Narrow(at::IntArrayRef shape) { return Floats(shape).to(kernels_.dtype()); }
  at::Tensor Indices(const std::vector<int32_t>& values) {
    return kernels_.runner().Indices(values);
  }
  void Keep(const at::Tensor& result) { results_.push_back(result.cpu().clone()); }

  std::span<const Token> Tokens(int count) const { return std::span(tokens_).first(count); }

  // Columns of a wider tensor, as a JoinedLinear gives them on a GPU.
  at::Tensor Projected(int64_t rows, int64_t width) {
    const at::Tensor columns = Narrow({rows, width + 8}).narrow(1, 8, width);
    return kernels_.runner().Status() ? columns : DenseFloats(columns);
  }

  void Products() {
    std::set<MlpShape> shapes = model_.mlps;
    shapes.insert({{19, 1}, {136, 200}});
    for (const MlpShape& shape : shapes) {
      const bool biased = !model_.mlps.contains(shape);
      const at::Tensor weights = Narrow({2, shape.width, shape.hidden});
      const at::Tensor bias = biased ? Floats({shape.width}) : at::Tensor();
      const auto down = kernels_.MakeLinear(weights[0].t(), {});
      const auto joined = kernels_.Join(kernels_.MakeLinear(weights[0], bias), nullptr,
                                        kernels_.MakeLinear(weights[1], {}));
      for (const int rows : {1, 49, kLongRows}) {
        const at::Tensor x = Narrow({rows, shape.hidden});
        for (const at::Tensor& some : {x, x.narrow(0, 0, 1)}) {
          const std::vector<at::Tensor> results = joined->Apply(x, 2, some);
          Keep(results[0]);
          Keep(results[2]);
        }
        Keep(down->Apply(Narrow({rows, shape.width})));
      }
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
    const at::Tensor page_of_row = Indices({6, -1, -1, 0, 2});
    std::set<AttentionShape> shapes = model_.attention;
    shapes.insert({{3, 3, 2}, {3, 1, 24}, {4, 2, 256}});
    for (const auto& [heads, kv_heads, dim] : shapes) {
      const auto by_head = [&](int64_t rows, int64_t count) {
        return Projected(rows, count * dim).unflatten(1, {count, dim});
      };
      const at::Tensor angles = Floats({5, dim % 8 == 0 && dim != 128 ? dim / 8 : dim / 2});
      const at::Tensor weight = Floats({dim});
      const at::Tensor pools = Narrow({2, 7, kv_heads, dim});
      const std::array<Heads, 3> all = {
          {{by_head(5, kv_heads), weight, angles.cos(), angles.sin(), {page_of_row, pools[0]}},
           {.x = by_head(5, kv_heads), .write = {page_of_row, pools[1]}},
           {by_head(2, heads), {}, angles.narrow(0, 0, 2).cos(), angles.narrow(0, 0, 2).sin()}}};
      for (const at::Tensor& result : kernels_.PrepareHeads(all, 0.1F)) Keep(result);
      Keep(pools);
    }
  }

  void Gates() {
    for (const auto kind : {Activation::kSilu, Activation::kGeluTanh, Activation::kSigmoid}) {
      for (const double scale : {1, 300})
        Keep(kernels_.Activate(kind, Floats({11, 107}).mul(scale)));
      for (const int width : {111, 1110}) {
        const at::Tensor gate = Projected(5, width);
        const at::Tensor x = Floats({5, 3, width / 3});
        Keep(kernels_.GatedNorm(kind, gate.clone(), x, Floats({width / 3}), 0.1F));
        Keep(kernels_.Gate(kind, gate, Projected(5, width)));
      }
    }
  }

  // Not in depth-first order. One run resumes from a snapshot that the pass itself saves.
  Pass RecurrentForest(int state_tokens) const {
    return {.prefixes = {std::vector<Page>(state_tokens)},
            .segments = {{.tokens = Tokens(state_tokens), .save = 0},
                         {.tokens = Tokens(33), .parent = 0},
                         {.tokens = Tokens(4), .parent = 0, .save = 1},
                         {.tokens = Tokens(2)},
                         {.tokens = Tokens(3), .parent = 1},
                         {.tokens = Tokens(2), .parent = 2},
                         {.tokens = Tokens(1), .parent = 1},
                         {.tokens = Tokens(1), .parent = 1},
                         {.tokens = Tokens(1), .parent = 2},
                         {.tokens = Tokens(3), .prefix = 0, .resume = 0},
                         {.tokens = Tokens(1), .prefix = 0, .resume = 2, .save = 3}}};
  }

  void Convolutions() {
    const Pass pass = RecurrentForest(kShortRows);
    const PackedPass packed(pass);
    for (const auto& [taps, width] : {std::pair{1, 5}, {4, 261}}) {
      const Lookback lookback(packed, taps, 2, kernels_.runner());
      const at::Tensor pool = Floats({4, Lookback::Reach(taps, 2), width});
      const at::Tensor x = Floats({std::ssize(packed.tokens), width});
      Keep(kernels_.Convolve(x, lookback, pool, Floats({taps, width})));
      Keep(pool);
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
    constexpr int kTaps = 4;
    std::set<DeltaShape> shapes = model_.delta;
    shapes.insert({{2, 6, 18, 5}, {1, 1, 128, 128}});
    for (const DeltaShape& shape : shapes) {
      const Pass pass = RecurrentForest(model_.delta.contains(shape) ? kLongRows : 35);
      const PackedPass packed(pass);
      const auto rows = std::ssize(packed.tokens);
      const DeltaLayer layer{shape,
                             Floats({kTaps, shape.qkv_width()}),
                             Floats({4, kTaps - 1, shape.qkv_width()}),
                             Floats({shape.value_heads}).sub(2).exp().neg(),
                             Floats({shape.value_heads}),
                             Floats({4, shape.value_heads, kernels_.DeltaSnapshotWidth(shape)})};
      Keep(kernels_.GatedDeltaNet(
          layer, {packed, Lookback(packed, kTaps, 1, kernels_.runner()),
                  kernels_.PlanDeltaRule(packed), Projected(rows, shape.qkv_width()),
                  Projected(rows, shape.value_heads), Projected(rows, shape.value_heads)}));
      Keep(layer.history);
      Keep(layer.snapshots);
    }
  }

  // Every kind of part, with a chain of blocks, and with sequences that have no keys.
  Pass Forest(int state_tokens, bool canvases = true) const {
    Pass pass{.prefixes = {std::vector<Page>(kCachedTokens), {7, 3, 9}},
              .segments = {{.tokens = Tokens(state_tokens), .prefix = 0},
                           {.tokens = Tokens(1), .parent = 0, .readouts = {{}}},
                           {.tokens = Tokens(5), .parent = 0},
                           {.tokens = Tokens(4), .parent = 2, .bidirectional = canvases},
                           {.tokens = Tokens(4), .parent = 3, .bidirectional = canvases},
                           {.tokens = Tokens(3), .parent = 1},
                           {.tokens = Tokens(2), .parent = 0},
                           {.tokens = Tokens(2), .prefix = 1},
                           {.tokens = Tokens(3), .prefix = 1},
                           {.tokens = Tokens(kBranchRows - 24)}}};
    std::iota(pass.prefixes[0].rbegin(), pass.prefixes[0].rend(), 10);
    return pass;
  }

  static std::vector<int32_t> AllRows(const PackedPass& pass) {
    std::vector<int32_t> rows(pass.tokens.size());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }

  // The model's shapes go with the kernel that will take them.
  void Attentions(std::set<AttentionShape> shapes, bool flash) {
    for (const AttentionShape& shape : model_.attention) {
      if (flash == (kernels_.dtype() == at::kBFloat16 && shape.dim <= 256)) shapes.insert(shape);
    }
    if (flash && kernels_.dtype() != at::kBFloat16) return;
    for (const AttentionShape& shape : shapes) {
      const auto& [heads, kv_heads, dim] = shape;
      const int state = model_.attention.contains(shape) ? kLongRows : kShortRows;
      const Pass pass = Forest(state);
      const PackedPass packed(pass);
      const at::Tensor fresh = Narrow({2, std::ssize(packed.tokens), kv_heads, dim});
      const at::Tensor pools = Narrow({2, kCachedTokens + 10, kv_heads, dim});
      const float scale = 1.5F / std::sqrt(static_cast<float>(dim));
      for (const std::vector<int32_t>& rows :
           {AllRows(packed),
            {0, state - 1, state, state + 7, state + 16, state + 22},
            {state + 5}}) {
        const at::Tensor queries = Narrow({std::ssize(rows), heads, dim});
        const auto plan = [&](int window) {
          return kernels_.PlanAttention(packed, rows, window, static_cast<int>(dim));
        };
        Keep(plan(7)->Attend({queries, fresh[0], fresh[1], pools[0], pools[1], scale}));
        Keep(kernels_.AttendGated(*plan(0),
                                  {queries, fresh[0], fresh[1], pools[0], pools[1], scale},
                                  Projected(std::ssize(rows), heads * dim)));
      }
    }
  }

  void Mixtures(const MlpShape& awkward) {
    std::set<MlpShape> shapes = model_.mixtures;
    shapes.insert(awkward);
    for (const auto& [hidden, width, experts, chosen] : shapes) {
      // The experts overlap, since drawing them all would take long.
      const at::Tensor matrices = Narrow({width + experts + 1, hidden}).div(std::sqrt(hidden));
      const bool plainest = MlpShape{hidden, width, experts, chosen} != awkward;
      const auto read = [&](int i) -> ExpertWeights {
        return {matrices.narrow(0, i, width), matrices.narrow(0, i + 1, width),
                matrices.narrow(0, experts - i, width).t()};
      };
      const auto mixture =
          kernels_.MakeMixture({.experts = experts,
                                .read = read,
                                .scales = plainest ? at::Tensor() : Floats({experts}),
                                .activation = Activation::kSilu,
                                .chosen = chosen,
                                .renormalize = plainest});
      for (const int rows : {1, plainest ? kLongRows : 150}) {
        const at::Tensor x = Narrow({rows, hidden});
        Keep(mixture->Apply(x, Floats({rows, experts})));
      }
    }
  }

  // A small layer on passes of one form. The last two are replays, on trees not seen before.
  void Passes() {
    constexpr int64_t kDim = 64;
    const at::Tensor embeddings = Floats({kLongRows, kDim});
    const at::Tensor weight = Floats({kDim});
    const at::Tensor pool = Narrow({kCachedTokens + 10, 1, kDim});
    const auto linear = kernels_.MakeLinear(Floats({kDim, kDim}).div(8), {});
    PassRunner& runner = kernels_.runner();
    const auto run = [&](int round) {
      const Pass pass = Forest(kShortRows - round, /*canvases=*/false);
      PackedPass packed(pass);
      const auto real_rows = std::ssize(packed.tokens);
      runner.Begin(packed, /*replayable=*/true);
      std::vector<int32_t> rows = AllRows(packed);
      const auto attention = kernels_.PlanAttention(packed, rows, 0, kDim);
      for (int32_t& row : rows) row += round;
      const at::Tensor tokens = Indices(rows);
      const at::Tensor result = runner.Run([&] {
        const at::Tensor residual = embeddings.index_select(0, tokens);
        const at::Tensor x = kernels_.AddNorm(residual, {}, weight, 0.1F).unsqueeze(1);
        return residual.add(linear->Apply(attention->Attend({x, x, x, pool, pool, 0.05F})));
      });
      Keep(result.narrow(0, 0, real_rows));
    };
    runner.CaptureGraphs([&] { run(0); });
    results_.clear();  // The plain kernels capture nothing, and so have not run that pass.
    run(1);
    run(2);
  }

  Kernels& kernels_;
  const ModelShapes& model_;
  at::Generator random_;
  std::vector<Token> tokens_ = std::vector<Token>(kLongRows);
  std::vector<at::Tensor> results_;
};

double Compare(GpuKernels& kernels, const ModelShapes& model, Path path) {
  Kernels plain(kernels.device(), kernels.dtype());
  const std::vector<at::Tensor> expected = Exercise(plain, model).Of(path);
  const std::vector<at::Tensor> actual = Exercise(kernels, model).Of(path);
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    worst = std::max(worst, Discrepancy(actual[i], expected[i]));
  }
  return worst;
}

}  // namespace

double Discrepancy(const at::Tensor& actual, const at::Tensor& expected) {
  if (actual.sizes() != expected.sizes()) return HUGE_VAL;
  if (expected.numel() == 0) return 0;
  const at::Tensor wanted = expected.cpu().to(at::kFloat);
  const at::Tensor scale = wanted.abs().add_(wanted.square().mean().sqrt_()).add_(1e-30);
  const auto most = actual.cpu().to(at::kFloat).sub(wanted).abs_().div_(scale).max().item<double>();
  return std::isnan(most) ? HUGE_VAL : most;
}

std::map<std::string, double> SelfCheck(GpuKernels& kernels, const ModelShapes& model) {
  const c10::InferenceMode inference;
  kernels.gpu().Attach();
  // bf16 numbers are up to 2^-7 apart, and attention rounds to them more than once. The worst of
  // millions is far out, and a wrong kernel is off by about 1.
  const double tolerance = kernels.dtype() == at::kFloat ? 1e-3 : 8e-2;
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
    paths.ForgetBypasses();
    try {
      found = Compare(kernels, model, path);
      if (found <= tolerance) continue;
      paths.SwitchOff(path, absl::StrCat("it differs from libtorch by ", found));
    } catch (const c10::Error& error) {
      paths.SwitchOff(path, error.what_without_backtrace());
      kernels.runner().ReleaseMemory();
    }
  }
  paths.ForgetBypasses();
  kernels.runner().DropGraphs();
  return discrepancies;
}

}  // namespace canvass::cuda
