#include "worker/models/decoder.h"

#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "common/base/log.h"
#include "common/base/status.h"
#include "worker/layers/probed_tokens.h"
#include "worker/layers/readouts.h"
#include "worker/layers/self_conditioning.h"
#include "worker/layers/stack.h"
#include "worker/models/cache_budget.h"
#include "worker/models/warm_up.h"

namespace canvass {
namespace {

// Turns the exceptions of libtorch and of the loader into a status.
template <typename Action>
auto Guarded(const Kernels& kernels, Action action) -> absl::StatusOr<decltype(action())> {
  try {
    const c10::InferenceMode inference(!kernels.differentiable());
    at::internal::lazy_init_num_threads();
    return action();
  } catch (const std::invalid_argument& error) {
    return Invalid(error.what());
  } catch (const c10::OutOfMemoryError& error) {
    return absl::ResourceExhaustedError(error.what_without_backtrace());
  } catch (const c10::Error& error) {
    return absl::InternalError(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

constexpr const char* kPointerQueries = "head.q.weight";

at::Tensor HeadMatrix(const DecoderSpec& spec, const Checkpoint& checkpoint, const Weights& root,
                      const at::Tensor& embeddings) {
  const std::string name = checkpoint.head() + "weight";
  // A checkpoint with a pointer head may be saved without this one, which it never uses.
  if (root.Has(name) || !(spec.tied_head || root.Has(kPointerQueries)))
    return root.View(name, embeddings.sizes());
  if (root.Has("score.weight"))
    root.Refuse("score.weight", "is a classifier's head; Canvass needs a language model");
  return embeddings;
}

bool StoresAnything(const LayerSpec& layer) {
  const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
  return attention == nullptr || attention->sharing != AttentionSpec::Sharing::kBorrows;
}

class Decoder final : public Model {
 public:
  Decoder(DecoderSpec spec, const StoredTensors& tensors, std::shared_ptr<Kernels> kernels,
          int64_t cache_bytes, int pass_tokens)
      : spec_(std::move(spec)), kernels_(std::move(kernels)), cache_bytes_(cache_bytes) {
    const Checkpoint checkpoint(tensors, spec_.names);
    const Weights body(checkpoint, *kernels_, checkpoint.body());
    embeddings_ =
        kernels_->Place(body.View("embed_tokens.weight", {spec_.vocab_size, spec_.hidden_size}));
    head_.emplace(spec_, HeadMatrix(spec_, checkpoint, body.Root(), embeddings_), *kernels_);
    if (body.Root().Has(kPointerQueries)) head_->LoadPointer(body.Root().Under("head"));
    if (spec_.diffusion.random_noise) conditioning_.emplace(spec_, body.Under("self_conditioning"));

    CachePools pools(kernels_->device());
    stack_ = std::visit([&](const auto& wiring) { return LoadStack(spec_, wiring, body, pools); },
                        spec_.wiring);
    for (int i = 0; i < std::ssize(spec_.layers); ++i) {
      if (StoresAnything(spec_.layers[i])) last_to_store_ = i;
    }
    if (kernels_->runner().Status()) TryLargestPass(pass_tokens);
    sizes_ = pools.Allocate(cache_bytes_);
    // A token's keys, values and residual must be all that its later layers need.
    const bool plain_layers = std::holds_alternative<BlockWiring>(spec_.wiring) && !conditioning_ &&
                              sizes_.num_snapshots == 0 &&
                              pools.page_pools().size() == 2 * spec_.layers.size();
    // On a GPU a pass that resumed would have no graph. An emulated one has only a status.
    const bool on_cpu = kernels_->device().is_cpu() && !kernels_->runner().Status();
    if (plain_layers && on_cpu && kernels_->collectives().rank().count == 1)
      probed_.emplace(pools.page_pools(), spec_.hidden_size);
  }

  Limits limits() const override {
    return {.vocab_size = spec_.vocab_size,
            .max_positions = spec_.max_positions,
            .num_pages = sizes_.num_pages,
            .num_snapshots = sizes_.num_snapshots,
            .snapshot_interval = sizes_.snapshot_interval,
            .diffusion = spec_.diffusion,
            .cache_bytes = cache_bytes_,
            .num_layers = static_cast<int>(spec_.layers.size()),
            .pointer_dim = head_->pointer_dim(),
            .resumable_layers = probed_ ? probed_->max_layers() : 0};
  }

  absl::StatusOr<PassOutput> Run(const Pass& pass) override {
    if (std::ranges::any_of(spec_.layers, &LayerSpec::NeedsHost) &&
        std::ranges::any_of(pass.segments, &Segment::bidirectional))
      return Invalid("a model with sparse attention cannot read a segment in both directions");
    const int64_t sums = kernels_->collectives().sums();
    absl::StatusOr<PassOutput> output = Guarded(*kernels_, [&] { return Forward(pass); });
    if (output.ok()) return output;
    const auto recovered = Guarded(*kernels_, [&] {
      kernels_->runner().ReleaseMemory();
      FinishSums(pass, kernels_->collectives().sums() - sums);
      return true;
    });
    if (recovered.ok()) return output;
    Log("error: ", output.status().message(), "; and then: ", recovered.status().message());
    _exit(1);
  }

 private:
  int LayersOf(const Pass& pass) const {
    return pass.depth.layers > 0 ? pass.depth.layers : static_cast<int>(spec_.layers.size());
  }
  Rows RowsOf(const Pass& pass, int layer) const {
    if (pass.depth.keeps_residual()) return Rows::kAll;
    return layer < std::min(last_to_store_, LayersOf(pass) - 1) ? Rows::kAll : Rows::kRead;
  }

  PassOutput Forward(const Pass& pass) {
    PackedPass packed(pass);
    // Canvases come in too many forms to have graphs.
    kernels_->runner().Begin(
        packed,
        /*replayable=*/std::ranges::none_of(spec_.layers, &LayerSpec::NeedsHost) &&
            std::ranges::none_of(pass.segments, &Segment::bidirectional));
    PassContext context(packed, *kernels_);
    kernels_->runner().AddToGraphKey(pass.depth.layers);
    const int first = pass.depth.resumes() ? pass.depth.probed_layers : 0;
    for (int i = first; i < LayersOf(pass); ++i) context.Plan(spec_.layers[i], RowsOf(pass, i));
    ReadoutCollector readouts(pass, packed, *kernels_);
    const auto hints =
        conditioning_ ? SelfConditioning::Plan(pass, *kernels_) : SelfConditioning::Tables();

    const at::Tensor values = kernels_->runner().Run([&] {
      context.Start(Embed(embeddings_, context.tokens(), spec_.embedding_scale, *kernels_));
      if (conditioning_) conditioning_->Apply(hints, context.embeddings());
      Residual residual = first > 0 ? Resume(pass, packed) : stack_->Start(context.embeddings());
      readouts.TakeHidden(first, residual.base, residual.update);
      for (int i = first; i < LayersOf(pass); ++i) {
        if (!stack_->Apply(i, residual, context, RowsOf(pass, i)))
          return residual.base.new_empty({0});
        readouts.TakeHidden(i + 1, residual.base, residual.update);
      }
      if (pass.depth.keeps_residual()) probed_.value().Keep(packed, residual.Sum());
      return readouts.TakeLogits(stack_->Finish(residual), *head_);
    });
    return readouts.Share(values, spec_);
  }

  // The residual of every row after the probed layers, which run only on the rows that lack it.
  Residual Resume(const Pass& pass, const PackedPass& packed) {
    const at::Tensor all = probed_.value().Restore(pass, packed);
    const UnprobedPart part(pass);
    if (part.rows.empty()) return {all};
    const PackedPass own(part.pass);
    PassContext context(own, *kernels_);
    context.Start(Embed(embeddings_, context.tokens(), spec_.embedding_scale, *kernels_));
    Residual residual = stack_->Start(context.embeddings());
    for (int i = 0; i < pass.depth.probed_layers; ++i)
      stack_->Apply(i, residual, context, Rows::kAll);
    return {all.index_copy_(0, kernels_->runner().Indices(part.rows), residual.Sum())};
  }

  void TryLargestPass(int pass_tokens) {
    try {
      Forward(LargestPass(std::vector<Token>(pass_tokens)));
    } catch (const c10::OutOfMemoryError&) {
      throw std::invalid_argument(absl::StrCat("the weights leave the GPU no room for a pass of ",
                                               pass_tokens, " tokens (see --pass-tokens)"));
    }
    if (cache_bytes_ > 0) return;
    PassRunner& runner = kernels_->runner();
    runner.ReleaseMemory();
    const auto attention_layers = std::ranges::count_if(spec_.layers, [](const LayerSpec& layer) {
      return std::holds_alternative<AttentionSpec>(layer.mixer) && StoresAnything(layer);
    });
    cache_bytes_ = LeastOfRanks(CacheBudget(runner.Status()->memory, MaxGraphs(runner, pass_tokens),
                                            static_cast<int>(attention_layers)));
  }

  // In whole MiB. All ranks must have the same pages.
  int64_t LeastOfRanks(int64_t bytes) {
    Collectives& ranks = kernels_->collectives();
    const at::Tensor mebibytes = at::zeros({ranks.rank().count});
    mebibytes[ranks.rank().index].fill_(bytes >> 20);
    return ranks.Sum(mebibytes.to(kernels_->device())).min().item<int64_t>() << 20;
  }

  // A pass has failed here after `done` sums. Takes part in the rest, for which the other ranks are
  // waiting.
  void FinishSums(const Pass& pass, int64_t done) {
    const PackedPass packed(pass);  // A group has no graphs, and so no padding.
    int64_t sums = 0;
    for (int i = 0; kernels_->collectives().rank().count > 1 && i < LayersOf(pass); ++i) {
      const auto rows =
          std::ssize(RowsOf(pass, i) == Rows::kAll ? packed.tokens : packed.read_rows);
      for (int n = stack_->Sums(i); rows > 0 && n > 0; --n) {
        if (++sums > done)
          kernels_->collectives().Sum(at::zeros({rows, spec_.hidden_size}, kernels_->device()));
      }
    }
  }

  DecoderSpec spec_;
  std::shared_ptr<Kernels> kernels_;
  int64_t cache_bytes_;
  at::Tensor embeddings_;
  std::optional<Head> head_;
  std::optional<SelfConditioning> conditioning_;
  std::unique_ptr<Stack> stack_;
  CachePools::Sizes sizes_;
  std::optional<ProbedTokens> probed_;
  int last_to_store_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadDecoder(const DecoderSpec& spec,
                                                   const StoredTensors& tensors,
                                                   std::shared_ptr<Kernels> kernels,
                                                   int64_t cache_bytes, int pass_tokens) {
  return Guarded(*kernels, [&]() -> std::unique_ptr<Model> {
    return std::make_unique<Decoder>(spec, tensors, std::move(kernels), cache_bytes, pass_tokens);
  });
}

}  // namespace canvass
