// Qwen3-Next.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Qwen3Next(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 2, "num_experts": 512,
      "num_experts_per_tok": 10, "moe_intermediate_size": 512,
      "shared_expert_intermediate_size": 512})");
  DecoderSpec spec = ReadQwenHybrid(config);
  for (LayerSpec& layer : spec.layers) {
    if (auto* delta_net = std::get_if<DeltaNetSpec>(&layer.mixer)) {
      delta_net->fused_by_key_head = true;
    }
  }
  AddQwenExperts(config, config.Flag("norm_topk_prob", true), /*shared=*/true, spec);
  return spec;
}

}  // namespace canvass
