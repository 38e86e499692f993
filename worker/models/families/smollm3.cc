// SmolLM3: Llama in which some layers have no RoPE.
#include "worker/models/families/parts.h"
#include "worker/models/families/readers.h"

namespace canvass {

DecoderSpec SmolLm3(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 4, "rope_theta": 2e6,
      "max_position_embeddings": 32768, "tie_word_embeddings": true})");
  DecoderSpec spec = Llama(config);
  const std::vector<int> has_rope = config.Counts("no_rope_layers");  // Despite its name.
  const int interval = config.Size("no_rope_layer_interval", 4);
  Require(has_rope.empty() || has_rope.size() >= spec.layers.size(),
          "no_rope_layers must have an entry for each layer");
  // A rotation by an angle of zero is exact.
  const auto still = std::make_shared<Rope>(std::vector<float>(ReadHeads(config).head_dim / 2));
  for (int i = 0; i < std::ssize(spec.layers); ++i) {
    if (has_rope.empty() ? (i + 1) % interval == 0 : has_rope[i] == 0)
      std::get<AttentionSpec>(spec.layers[i].mixer).rope = still;
  }
  return spec;
}

}  // namespace canvass
