// The sizes and options of the layers, free of libtorch. A family fills these in from config.json.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/model/diffusion.h"
#include "worker/checkpoint/quantisation.h"
#include "worker/checkpoint/tensor_names.h"
#include "worker/kernels/shapes.h"

namespace canvass {

struct Rope {
  // In radians per position, one for each pair. The pairs may cover just the start of a head.
  std::vector<float> frequencies;
  float scale = 1;  // Of the rotated numbers.
  // Queries grow by a further 1 + growth * ln(1 + floor(position / growth_period)).
  float growth = 0;
  int growth_period = 1;
};

// Lets a query see only the groups of consecutive tokens that score best, and its own last group.
struct IndexerSpec {
  int heads = 0;
  int head_dim = 0;
  int group_size = 0;
  int max_groups = 0;
};

struct AttentionSpec {
  // A borrower has no keys and values but those of the lender with the same window.
  enum class Sharing { kNone, kLends, kBorrows };

  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  float score_scale = 0;
  int window = 0;  // In logical positions; 0 for none.
  std::shared_ptr<const Rope> rope;
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;       // RMSNorm on each query and key head, before RoPE.
  bool wide_qk_norm = false;  // RMSNorm over all the query heads together, and likewise the keys.
  bool value_norm = false;    // RMSNorm without a weight on each value head.
  bool values_from_keys = false;  // The key projection serves as the value projection.
  bool output_gate = false;       // q_proj gives each head a sigmoid gate after its query.
  Sharing sharing = Sharing::kNone;
  std::optional<IndexerSpec> indexer;
};

struct DeltaNetSpec {
  DeltaShape shape;
  int conv_taps = 0;
  Activation output_gate = Activation::kSilu;
  bool fused_by_key_head = false;  // The inputs are stored as in_proj_qkvz and in_proj_ba.
};

struct MlpSpec {
  int width = 0;
  bool bias = false;
  Activation activation = Activation::kSilu;
};

struct ExpertsSpec {
  int count = 0;
  int chosen = 0;  // For each token.
  bool renormalize = false;
  MlpSpec each;
};

// Embeddings of the hashed last 2 to `longest` tokens, added to the residual streams.
struct NgramSpec {
  int longest = 0;
  int heads_per_length = 0;
  int width = 0;  // Of all heads together.
  int conv_taps = 0;
  int boundary_token = 0;  // No n-gram reaches back past it.
};

struct LayerSpec {
  std::variant<AttentionSpec, DeltaNetSpec> mixer;  // What carries news between tokens.
  // With experts, the MLP is the shared one that every token takes, or has no width.
  MlpSpec mlp;
  std::optional<ExpertsSpec> experts;
  std::optional<NgramSpec> ngrams;  // For HyperWiring.

  // Whether it does work on the host in the middle of a pass, which a graph would leave out.
  bool NeedsHost() const {
    const auto* attention = std::get_if<AttentionSpec>(&mixer);
    return ngrams || (attention != nullptr && attention->indexer);
  }
};

// A wiring says how a layer's blocks join the residual.

// One residual stream. Each block may have a norm on its input, on its output or on both.
struct BlockWiring {
  // The roles of the four norms. One that is empty is left out.
  struct Norms {
    std::string before_mixer = "input_layernorm";
    std::string after_mixer;
    std::string before_mlp = "post_attention_layernorm";
    std::string after_mlp;
  };

  Norms norms;
  // The residual is held in units of this, so a block's output joins it as if multiplied by this.
  // Norms of the residual are unaffected, if their epsilon is in the same units.
  float residual_unit = 1;
  // Whether experts run beside the MLP, each with norms of its own, and not in its place.
  bool experts_beside_mlp = false;
  int per_layer_width = 0;  // Of each layer's own embedding of the token; 0 for none.
  bool layer_scalar = false;
  // If set, where the scalars for causal rows are. The layers' own are then for canvases.
  std::string encoder_name;
};

// Several residual streams, which each block reads and writes through gates.
struct HyperWiring {
  int streams = 0;
  int rank = 0;
};

struct DecoderSpec {
  int vocab_size = 0;
  int hidden_size = 0;
  int max_positions = 0;
  float norm_epsilon = 0;
  float norm_offset = 0;  // Added to the norms' stored weights.
  float embedding_scale = 1;
  float logit_divisor = 1;
  float logit_cap = 0;  // 0 for none.
  bool tied_head = false;
  std::variant<BlockWiring, HyperWiring> wiring;
  std::vector<LayerSpec> layers;
  Diffusion diffusion;
  TensorNames names;
  Quantisation quantisation;
};

}  // namespace canvass
