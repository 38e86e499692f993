// Qwen3.5 and Qwen3.6, dense and with experts.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Qwen35(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 4})");
  DecoderSpec spec = ReadQwenHybrid(config);
  for (LayerSpec& layer : spec.layers) layer.mlp = ReadMlp(config);
  return spec;
}

DecoderSpec Qwen35Moe(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 2, "num_experts": 256,
      "num_experts_per_tok": 8, "moe_intermediate_size": 512,
      "shared_expert_intermediate_size": 512})");
  DecoderSpec spec = ReadQwenHybrid(config);
  AddQwenExperts(config, /*renormalize=*/true, /*shared=*/true, spec);
  return spec;
}

}  // namespace canvass
