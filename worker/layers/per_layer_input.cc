#include "worker/layers/per_layer_input.h"

#include <cmath>
#include <numbers>

#include "worker/layers/stack.h"

namespace canvass {

PerLayerInput::PerLayerInput(const DecoderSpec& model, int width, int layer, const Weights& body,
                             const Weights& weights)
    : kernels_(body.kernels()),
      activation_(model.layers[layer].mlp.activation),
      gate_(weights.Projection("per_layer_input_gate", width, model.hidden_size)),
      output_(weights.Projection("per_layer_projection", model.hidden_size, width)),
      input_norm_(model, body, "per_layer_projection_norm", width),
      output_norm_(model, weights, "post_per_layer_input_norm", model.hidden_size) {
  const int64_t all_layers = std::ssize(model.layers) * width;
  const int64_t first = int64_t{layer} * width;
  table_ = kernels_.Place(body.View("embed_tokens_per_layer.weight", {model.vocab_size, all_layers})
                              .narrow(1, first, width));
  const at::Tensor all =
      body.View("per_layer_model_projection.weight", {all_layers, model.hidden_size});
  from_embedding_ = kernels_.MakeLinear(all.narrow(0, first, width), {});
}

at::Tensor PerLayerInput::Apply(const at::Tensor& residual, const PassContext& context, Rows rows) {
  const at::Tensor ids = context.Select(context.tokens(), rows);
  const at::Tensor projected =
      from_embedding_->Apply(context.Select(context.embeddings(), rows).to(kernels_.dtype()));
  const at::Tensor input =
      input_norm_.Overwrite(projected.mul_(1 / std::sqrt(residual.size(1))))
          .add_(Embed(table_, ids, std::sqrt(static_cast<float>(table_.size(1))), kernels_))
          .mul_(1 / std::numbers::sqrt2);
  return output_norm_.Overwrite(output_->Apply(
      kernels_.Gate(activation_, gate_->Apply(residual.to(kernels_.dtype())), input)));
}

}  // namespace canvass
