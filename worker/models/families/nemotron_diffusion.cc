// Nemotron-Labs-Diffusion: Ministral 3 layers that predict the next token and also denoise.
#include "worker/models/families/readers.h"

namespace canvass {

DecoderSpec NemotronDiffusion(const Config& own) {
  DecoderSpec spec = Ministral3(own);
  spec.names = {.body = "encoder.", .head = "diffusion_head."};
  spec.diffusion = {.attention = Diffusion::Attention::kCausalPrefix,
                    .block = own.Size("block_size", 32),
                    .mask = own.Count("mask_token_id", 100)};
  return spec;
}

}  // namespace canvass
