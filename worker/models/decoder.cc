#include "worker/models/decoder.h"

#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "common/status.h"
#include "worker/layers/readouts.h"
#include "worker/layers/self_conditioning.h"
#include "worker/layers/stack.h"

namespace canvass {
namespace {

// Turns the exceptions of libtorch and of the loader into a status.
template <typename Action>
auto Guarded(Action action) -> absl::StatusOr<decltype(action())> {
  try {
    const c10::InferenceMode inference;
    at::internal::lazy_init_num_threads();
    return action();
  } catch (const std::invalid_argument& error) {
    return Invalid(error.what());
  } catch (const c10::Error& error) {
    return absl::InternalError(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

// Multimodal checkpoints keep their language model under a longer name.
Weights Body(const DecoderSpec& spec, const Weights& root) {
  if (!spec.body_name.empty()) return root.Under(spec.body_name);
  for (const char* name : {"model.language_model", "language_model.model"}) {
    if (root.Under(name).Has("embed_tokens.weight")) return root.Under(name);
  }
  return root.Under("model");
}

at::Tensor HeadMatrix(const DecoderSpec& spec, const Weights& root, const at::Tensor& embeddings) {
  std::string name = spec.head_name;
  if (name.empty())
    name = root.Has("language_model.lm_head.weight") ? "language_model.lm_head" : "lm_head";
  name += ".weight";
  return spec.tied_head && !root.Has(name) ? embeddings : root.View(name, embeddings.sizes());
}

bool StoresAnything(const LayerSpec& layer) {
  const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
  return attention == nullptr || attention->sharing != AttentionSpec::Sharing::kBorrows;
}

class Decoder final : public Model {
 public:
  Decoder(DecoderSpec spec, const StoredTensors& tensors, std::shared_ptr<Kernels> kernels,
          int64_t cache_bytes)
      : spec_(std::move(spec)), kernels_(std::move(kernels)) {
    const Weights root(tensors, *kernels_);
    const Weights body = Body(spec_, root);
    embeddings_ = body.View("embed_tokens.weight", {spec_.vocab_size, spec_.hidden_size});
    head_.emplace(spec_, HeadMatrix(spec_, root, embeddings_), *kernels_);
    if (spec_.diffusion.random_noise) conditioning_.emplace(spec_, body.Under("self_conditioning"));

    CachePools pools(kernels_->device());
    stack_ = std::visit([&](const auto& wiring) { return LoadStack(spec_, wiring, body, pools); },
                        spec_.wiring);
    sizes_ = pools.Allocate(cache_bytes);
    for (int i = 0; i < std::ssize(spec_.layers); ++i) {
      if (StoresAnything(spec_.layers[i])) last_to_store_ = i;
    }
  }

  Limits limits() const override {
    return {.vocab_size = spec_.vocab_size,
            .max_positions = spec_.max_positions,
            .num_pages = sizes_.num_pages,
            .num_snapshots = sizes_.num_snapshots,
            .snapshot_interval = sizes_.snapshot_interval,
            .diffusion = spec_.diffusion};
  }

  absl::StatusOr<PassOutput> Run(const Pass& pass) override {
    if (sizes_.num_snapshots > 0 && std::ranges::any_of(pass.segments, &Segment::bidirectional)) {
      return Invalid("a model with recurrent layers cannot read a segment in both directions");
    }
    return Guarded([&] { return Forward(pass); });
  }

 private:
  PassOutput Forward(const Pass& pass) {
    const PackedPass packed(pass);
    PassContext context(
        packed, *kernels_,
        Embed(embeddings_, IndexTensor(packed.tokens, at::kCPU), spec_.embedding_scale, *kernels_));
    if (conditioning_) conditioning_->Apply(pass, packed, context.embeddings());
    ReadoutCollector readouts(pass, packed);

    Residual residual = stack_->Start(context.embeddings());
    readouts.TakeHidden(0, residual.base, residual.update);
    for (int i = 0; i < std::ssize(spec_.layers); ++i) {
      const Rows rows = i < last_to_store_ ? Rows::kAll : Rows::kRead;
      if (!stack_->Apply(i, residual, context, rows)) return {};
      readouts.TakeHidden(i + 1, residual.base, residual.update);
    }
    readouts.TakeLogits(stack_->Finish(residual), *head_);
    return std::move(readouts).Finish();
  }

  DecoderSpec spec_;
  std::shared_ptr<Kernels> kernels_;
  at::Tensor embeddings_;
  std::optional<Head> head_;
  std::optional<SelfConditioning> conditioning_;
  std::unique_ptr<Stack> stack_;
  CachePools::Sizes sizes_;
  int last_to_store_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadDecoder(const DecoderSpec& spec,
                                                   const StoredTensors& tensors,
                                                   std::shared_ptr<Kernels> kernels,
                                                   int64_t cache_bytes) {
  return Guarded([&]() -> std::unique_ptr<Model> {
    return std::make_unique<Decoder>(spec, tensors, std::move(kernels), cache_bytes);
  });
}

}  // namespace canvass
