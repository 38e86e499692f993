#include "worker/models/decoder.h"

#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>

#include <limits>
#include <stdexcept>
#include <vector>

#include "common/status.h"
#include "worker/layers/attention.h"
#include "worker/layers/mlp.h"
#include "worker/layers/readouts.h"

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

class Decoder final : public Model {
 public:
  Decoder(DecoderSpec spec, const StoredTensors& tensors, std::shared_ptr<Kernels> kernels,
          int num_pages)
      : spec_(std::move(spec)), kernels_(std::move(kernels)), num_pages_(num_pages) {
    const Weights root(tensors, *kernels_);
    const Weights body = root.Under("model");
    const int hidden = spec_.hidden_size;
    embeddings_ = body.Table("embed_tokens", spec_.vocab_size, hidden);
    head_ = spec_.tied_head && !root.Has("lm_head")
                ? embeddings_
                : root.Table("lm_head", spec_.vocab_size, hidden);
    final_norm_ = body.Norm("norm", hidden);
    for (int i = 0; i < spec_.num_layers; ++i) {
      const Weights layer = body.Under("layers." + std::to_string(i));
      layers_.push_back({.attention_norm = layer.Norm("input_layernorm", hidden),
                         .attention = {spec_, layer.Under("self_attn"), num_pages},
                         .mlp_norm = layer.Norm("post_attention_layernorm", hidden),
                         .mlp = {spec_.mlp, hidden, layer.Under("mlp")}});
    }
  }

  Limits limits() const override { return {spec_.vocab_size, spec_.max_positions, num_pages_}; }

  absl::StatusOr<PassOutput> Run(const Pass& pass) override {
    return Guarded([&] { return Forward(pass); });
  }

 private:
  struct Layer {
    at::Tensor attention_norm;
    Attention attention;
    at::Tensor mlp_norm;
    Mlp mlp;
  };

  PassOutput Forward(const Pass& pass) {
    const PackedPass packed(pass);
    const AttentionContext context(packed, spec_.attention, *kernels_);
    ReadoutCollector readouts(pass, packed);
    const float epsilon = spec_.norm_epsilon;

    at::Tensor residual =
        embeddings_.index_select(0, IndexTensor(packed.tokens, kernels_->device())).to(at::kFloat);
    at::Tensor update;  // The last block's output. The next norm adds it to the residual.
    for (int i = 0; i < spec_.num_layers; ++i) {
      Layer& layer = layers_[i];
      const bool last = i + 1 == spec_.num_layers;
      readouts.TakeHidden(i, residual, update);
      update =
          layer.attention.Apply(kernels_->AddNorm(residual, update, layer.attention_norm, epsilon),
                                context, last ? context.read_rows : context.every_row);
      if (last && packed.read_rows.empty()) return {};
      if (last) residual = residual.index_select(0, context.read_rows.rows);
      update = layer.mlp.Apply(kernels_->AddNorm(residual, update, layer.mlp_norm, epsilon));
    }
    readouts.TakeHidden(spec_.num_layers, residual, update);
    readouts.TakeLogits(RmsNorm(residual.add_(update), final_norm_, epsilon), head_);
    return std::move(readouts).Finish();
  }

  DecoderSpec spec_;
  std::shared_ptr<Kernels> kernels_;
  int num_pages_;
  at::Tensor embeddings_, head_, final_norm_;
  std::vector<Layer> layers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadDecoder(const DecoderSpec& spec,
                                                   const StoredTensors& tensors,
                                                   std::shared_ptr<Kernels> kernels,
                                                   int64_t cache_bytes) {
  const auto page_bytes = static_cast<int64_t>(2 * c10::elementSize(kernels->dtype())) *
                          spec.num_layers * spec.attention.kv_heads * spec.attention.head_dim;
  const int64_t pages =
      std::min<int64_t>(cache_bytes / page_bytes, std::numeric_limits<Page>::max());
  if (pages < 1) {
    return Invalid("a cache of ", cache_bytes, " bytes is too small: each token takes ",
                   page_bytes);
  }
  return Guarded([&]() -> std::unique_ptr<Model> {
    return std::make_unique<Decoder>(spec, tensors, std::move(kernels), static_cast<int>(pages));
  });
}

}  // namespace canvass
