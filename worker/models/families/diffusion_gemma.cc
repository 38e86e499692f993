// DiffusionGemma: Gemma 4 layers with experts, run as a causal encoder and a bidirectional decoder.
#include "worker/models/families/readers.h"

namespace canvass {

DecoderSpec DiffusionGemma(const Config& own) {
  DecoderSpec spec = Gemma4(own.WithDefaults(R"({"attention_k_eq_v": true, "enable_moe_block": true,
      "hidden_size_per_layer_input": 0, "final_logit_softcapping": 30})"));
  spec.names.body = "model.decoder.";
  std::get<BlockWiring>(spec.wiring).encoder_name = "model.encoder.language_model";
  spec.diffusion = {.attention = Diffusion::Attention::kCausalPrefix,
                    .block = 256,
                    .random_noise = true,
                    .autoregressive = false};
  return spec;
}

}  // namespace canvass
