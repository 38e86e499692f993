// Qwen layers retrained to denoise: SDAR, and the dLLM project's BD3LM and MDLM.
#include "worker/models/families/readers.h"

namespace canvass {
namespace {

// What the configuration leaves out, SettleDiffusion() finds elsewhere.
DecoderSpec WithDiffusion(DecoderSpec spec, const Config& config, Diffusion::Attention attention) {
  spec.diffusion = {.attention = attention,
                    .block = config.Size("block_size", 0),
                    .mask = config.Count("mask_token_id", Diffusion::kNoMask),
                    .autoregressive = false};
  return spec;
}

}  // namespace

DecoderSpec Sdar(const Config& own) {
  return WithDiffusion(Qwen3(own), own, Diffusion::Attention::kBlockCausal);
}

DecoderSpec SdarMoe(const Config& own) {
  return WithDiffusion(Qwen3Moe(own), own, Diffusion::Attention::kBlockCausal);
}

// BD3LM and MDLM share these types.
DecoderSpec A2dQwen2(const Config& own) {
  return WithDiffusion(Qwen2(own), own, Diffusion::Attention::kNone);
}

DecoderSpec A2dQwen3(const Config& own) {
  return WithDiffusion(Qwen3(own), own, Diffusion::Attention::kNone);
}

}  // namespace canvass
