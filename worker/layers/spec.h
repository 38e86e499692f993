// The sizes and options of the layers, free of libtorch.
#pragma once

#include <vector>

namespace canvass {

struct AttentionSpec {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;                 // RMSNorm on each query and key head, before RoPE.
  std::vector<float> rope_frequencies;  // head_dim / 2 of them, in radians per position.
};

struct MlpSpec {
  int width = 0;
  bool bias = false;
};

// A stack of pre-norm attention and SwiGLU layers.
struct DecoderSpec {
  int vocab_size = 0;
  int hidden_size = 0;
  int num_layers = 0;
  int max_positions = 0;
  float norm_epsilon = 0;
  bool tied_head = false;
  AttentionSpec attention;
  MlpSpec mlp;
};

}  // namespace canvass
