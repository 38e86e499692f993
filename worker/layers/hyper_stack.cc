// Layers on several residual streams (hyper-connections), as in Qwen3.8 Flash Next. The residual is
// [rows, streams * hidden].
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "worker/layers/convolution.h"
#include "worker/layers/feed_forward.h"
#include "worker/layers/mixer.h"
#include "worker/layers/ngram_table.h"
#include "worker/layers/norm.h"
#include "worker/layers/stack.h"

namespace canvass {
namespace {

// How one block reads the streams and writes to them.
class Connection {
 public:
  struct Input {
    at::Tensor mixed;   // [rows, hidden], f32.
    at::Tensor shares;  // [rows, streams]: how much of the block's output each stream takes.
  };

  Connection(const DecoderSpec& model, const HyperWiring& wiring, const Weights& weights,
             bool writes = true)
      : kernels_(weights.kernels()),
        streams_(wiring.streams),
        norm_(model, weights, "hc_norm", model.hidden_size, streams_) {
    const int64_t width = streams_ * model.hidden_size;
    down_ = weights.Projection("input_mix_weight_down", wiring.rank, width);
    up_ = weights.Projection("input_mix_weight_up", width, wiring.rank);
    if (writes) inject_ = weights.Projection("block_inject_weight", streams_, width);
  }

  Input Read(const at::Tensor& streams) {
    const at::Tensor normed = norm_.Overwrite(streams.clone());
    const at::Tensor x = normed.to(kernels_.dtype());
    const at::Tensor low = kernels_.Activate(Activation::kSilu, down_->Apply(x).div_(streams_));
    const at::Tensor gates =
        kernels_.Activate(Activation::kSigmoid, up_->Apply(low.to(kernels_.dtype())));
    Input input{.mixed = gates.mul_(normed).unflatten(1, {streams_, -1}).mean(1)};
    if (inject_ != nullptr) {
      input.shares =
          kernels_.Activate(Activation::kSigmoid, inject_->Apply(x).div_(streams_)).mul_(2);
    }
    return input;
  }

  static void Write(const at::Tensor& output, const at::Tensor& shares, const at::Tensor& streams) {
    streams.add_(output.unsqueeze(1).mul(shares.unsqueeze(2)).flatten(1));
  }

 private:
  Kernels& kernels_;
  int64_t streams_;
  Norm norm_;
  std::unique_ptr<Linear> down_, up_, inject_;
};

// Adds a token's n-gram embedding to each stream, as far as the two agree.
class NgramInput {
 public:
  NgramInput(const DecoderSpec& model, const NgramSpec& spec, int64_t streams,
             const Weights& weights, CachePools& pools)
      : kernels_(weights.kernels()),
        table_(spec, weights.Under("ple_embedding"), pools),
        key_(weights.Projection("key_proj", streams * model.hidden_size, spec.width)),
        value_(weights.Projection("value_proj", model.hidden_size, spec.width)),
        key_norm_(model, weights, "norm_key", model.hidden_size, streams),
        query_norm_(model, weights, "norm_query", model.hidden_size, streams),
        before_convolution_(model, weights, "norm_conv", model.hidden_size, streams),
        convolution_(weights, streams * model.hidden_size,
                     {{Slice{0, streams * model.hidden_size}}}, spec.conv_taps, spec.longest,
                     pools) {}

  void AddTo(const at::Tensor& streams, PassContext& context) {
    const at::Tensor embeddings = table_.Apply(context);
    const at::Tensor value = value_->Apply(embeddings);
    const int64_t hidden = value.size(1);
    const at::Tensor agreement = key_norm_.Overwrite(key_->Apply(embeddings))
                                     .mul_(query_norm_.Overwrite(streams.clone()))
                                     .unflatten(1, {-1, hidden})
                                     .sum(2)
                                     .div_(std::sqrt(hidden));
    const at::Tensor gates = kernels_.Activate(
        Activation::kSigmoid, agreement.abs().clamp_min_(1e-6).sqrt_().mul_(agreement.sign()));
    const at::Tensor gated = gates.unsqueeze(2).mul(value.unsqueeze(1)).flatten(1);
    streams.add_(gated);
    streams.add_(convolution_.Apply(before_convolution_.Overwrite(gated), context));
  }

 private:
  Kernels& kernels_;
  NgramTable table_;
  std::unique_ptr<Linear> key_, value_;
  Norm key_norm_, query_norm_, before_convolution_;
  Convolution convolution_;
};

class HyperStack final : public Stack {
 public:
  HyperStack(const DecoderSpec& model, const HyperWiring& wiring, const Weights& body,
             CachePools& pools)
      : dtype_(body.kernels().dtype()),
        streams_(wiring.streams),
        to_head_(model, wiring, body.Under("hyper_connection_mixer"), /*writes=*/false) {
    for (const LayerSpec& spec : model.layers) {
      const Weights weights = body.Under("layers." + std::to_string(layers_.size()));
      layers_.push_back({.to_mixer = {model, wiring, weights.Under("attn_hyper_connection")},
                         .mixer = LoadMixer(model, spec, weights, pools),
                         .to_mlp = {model, wiring, weights.Under("mlp_hyper_connection")},
                         .mlp = {spec, model.hidden_size, weights}});
      if (spec.ngrams) {
        layers_.back().ngrams.emplace(model, *spec.ngrams, streams_, weights.Under("ple"), pools);
      }
    }
  }

  Residual Start(const at::Tensor& embeddings) override {
    return {embeddings.repeat({1, streams_})};
  }

  bool Apply(int index, Residual& residual, PassContext& context, Rows rows) override {
    Layer& layer = layers_[index];
    at::Tensor& streams = residual.base;
    if (layer.ngrams) layer.ngrams->AddTo(streams, context);
    Connection::Input input = layer.to_mixer.Read(streams);
    const at::Tensor output =
        layer.mixer->Apply(input.mixed.to(dtype_), context, rows, /*residual=*/{});
    if (!output.defined()) return false;
    streams = context.Select(streams, rows);
    Connection::Write(output, context.Select(input.shares, rows), streams);
    input = layer.to_mlp.Read(streams);
    Connection::Write(layer.mlp.Apply(input.mixed.to(dtype_), /*residual=*/{}), input.shares,
                      streams);
    return true;
  }

  at::Tensor Finish(const Residual& residual) override {
    return to_head_.Read(residual.base).mixed;
  }

 private:
  struct Layer {
    Connection to_mixer;
    std::unique_ptr<Mixer> mixer;
    Connection to_mlp;
    FeedForward mlp;
    std::optional<NgramInput> ngrams;
  };

  c10::ScalarType dtype_;
  int64_t streams_;
  Connection to_head_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Stack> LoadStack(const DecoderSpec& model, const HyperWiring& wiring,
                                 const Weights& body, CachePools& pools) {
  return std::make_unique<HyperStack>(model, wiring, body, pools);
}

}  // namespace canvass
