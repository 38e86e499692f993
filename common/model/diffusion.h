// How a model denoises, if it does.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "common/text/token_tree.h"

namespace canvass {

struct Diffusion {
  // How the text before a canvas is read. A canvas sees that text and the whole of itself.
  enum class Attention {
    kNone,
    kCausalPrefix,
    kBlockCausal,  // In blocks from position 0, each of which sees all of itself.
    kBidirectional
  };
  static constexpr std::array<std::string_view, 4> kAttentionNames = {
      "none", "causal_prefix", "block_causal", "bidirectional"};
  static constexpr std::array<std::string_view, 3> kMaskNames = {"<|mask|>", "<|MASK|>", "<MASK>"};
  static constexpr Token kNoMask = -1;
  static constexpr int kMaxBlock = 256;

  Attention attention = Attention::kNone;
  int block = 0;  // The tokens in a canvas.
  Token mask = kNoMask;
  // Whether noise is random tokens instead of masks. Such a model conditions each step on the last.
  bool random_noise = false;
  bool autoregressive = true;  // Whether a causal row predicts the next token.

  bool denoises() const { return attention != Attention::kNone; }
};

// What a generation is given if it asks for no length.
inline constexpr int kDefaultNewTokens = 128;
// Under a schema the reply ends by itself, and one that is cut short is of no use.
inline constexpr int kDefaultSchemaTokens = 1024;

// How a request wants its canvases read.
struct Denoising {
  static constexpr int kMaxSteps = 256;
  static constexpr int kMaxDraws = 16;

  int steps = 1;  // Over which the answers on a joint canvas are settled.
  int draws = 0;  // Of random noise, if the model has it. 0 means the default.
  uint64_t seed = 0;
};

}  // namespace canvass
