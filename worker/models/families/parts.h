// The keys of config.json that several families read alike. A family first supplies its
// `transformers` class's defaults with Config::WithDefaults(). All of these throw
// std::invalid_argument, which names the key, for what cannot be run exactly.
#pragma once

#include <string>
#include <vector>

#include "worker/layers/spec.h"
#include "worker/models/config.h"
#include "worker/models/rope.h"

namespace canvass {

void Require(bool condition, const std::string& complaint);

// Everything but the wiring and the layers' contents. There are `num_hidden_layers` layers.
DecoderSpec ReadOutline(const Config& config);

// The heads and the usual score scale, without RoPE.
AttentionSpec ReadHeads(const Config& config);
// Those, with the model's one RoPE.
AttentionSpec ReadAttention(const Config& config, std::optional<double> default_rope_share = {});

Activation ReadActivation(const Config& config, const std::string& key);
MlpSpec ReadMlp(const Config& config, const std::string& width_key = "intermediate_size");

// A model whose layers all have this attention and a dense MLP.
DecoderSpec ReadUniform(const Config& config, const AttentionSpec& attention);

// For each layer, whether `layer_types` makes it full attention and not `other_type`. Without that
// list, every `interval`th layer is.
std::vector<bool> ReadFullLayers(const Config& config, const std::string& other_type, int interval);

ExpertsSpec ReadExperts(const Config& config, const std::string& chosen_key, bool renormalize,
                        const MlpSpec& each);

// Replaces each layer's MLP by experts of the same width, as in Mixtral.
void ReplaceMlpsWithExperts(const Config& config, DecoderSpec& spec);

// Qwen's feed-forward blocks: experts, with a shared one if `shared`, in the layers that
// `mlp_only_layers` and `decoder_sparse_step` leave them, and a dense MLP in the rest.
void AddQwenExperts(const Config& config, bool renormalize, bool shared, DecoderSpec& spec);

// Qwen's hybrid of Gated DeltaNet and gated attention, without its feed-forward blocks.
DecoderSpec ReadQwenHybrid(const Config& own);

// What Gemma 3 and 4 have in common, without their attention.
DecoderSpec ReadGemma(const Config& own);

}  // namespace canvass
