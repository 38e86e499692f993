// Qwen4 and Qwen3.8 Flash Next: Qwen3.5's blocks on hyper-connections, with sparse attention.
#include "worker/models/families/parts.h"

namespace canvass {
namespace {

IndexerSpec ReadIndexer(const Config& config, const Rope& rope) {
  const int budget = config.Size("indexer_budget");
  const int group_size = config.Size("indexer_compress_ratio");
  const int head_dim = config.Size("indexer_head_dim");
  Require(config.Size("indexer_kv_heads") == 1, "indexer_kv_heads must be 1");
  Require(budget % group_size == 0, "indexer_budget must be a multiple of indexer_compress_ratio");
  Require(head_dim >= 2 * std::ssize(rope.frequencies),
          "indexer_head_dim must cover the rotated part of a head");
  return {.heads = config.Size("indexer_n_heads"),
          .head_dim = head_dim,
          .group_size = group_size,
          .max_groups = budget / group_size};
}

NgramSpec ReadNgrams(const Config& config) {
  const std::vector<int> ends = config.Counts("eos_token_id");
  Require(!ends.empty(), "eos_token_id is missing");
  const NgramSpec ngrams{.longest = config.Size("ngram_size", 3),
                         .heads_per_length = config.Size("heads_per_ngram", 8),
                         .width = config.Size("ple_embed_dim", config.Size("hidden_size")),
                         .conv_taps = config.Size("ple_conv_kernel_size", 4),
                         .boundary_token = ends[0]};
  const int64_t heads = int64_t{ngrams.longest - 1} * ngrams.heads_per_length;
  Require(heads > 0 && ngrams.width % heads == 0,
          "ple_embed_dim must be a multiple of (ngram_size - 1) * heads_per_ngram");
  return ngrams;
}

// Everything but the feed-forward blocks and the n-grams.
DecoderSpec ReadQwen4(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 2, "partial_rotary_factor": 1,
      "hc_count": 4, "hc_lowrank": 320, "indexer_kv_heads": 1, "indexer_head_dim": 256,
      "indexer_budget": 2048, "indexer_compress_ratio": 4})");
  DecoderSpec spec = ReadQwenHybrid(config);
  spec.wiring = HyperWiring{.streams = config.Size("hc_count"), .rank = config.Size("hc_lowrank")};
  for (LayerSpec& layer : spec.layers) {
    if (auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
      attention->indexer = ReadIndexer(config, *attention->rope);
    } else {
      std::get<DeltaNetSpec>(layer.mixer).output_gate = ReadActivation(config, "output_gate_type");
    }
  }
  return spec;
}

}  // namespace

DecoderSpec Qwen4(const Config& own) {
  const Config config = own.WithDefaults(R"({"intermediate_size": 12288, "indexer_n_heads": 16})");
  DecoderSpec spec = ReadQwen4(config);
  for (LayerSpec& layer : spec.layers) layer.mlp = ReadMlp(config);
  return spec;
}

DecoderSpec Qwen4Moe(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_experts": 512, "num_experts_per_tok": 10,
      "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512, "indexer_n_heads": 4})");
  DecoderSpec spec = ReadQwen4(config);
  AddQwenExperts(config, config.Flag("norm_topk_prob", true), /*shared=*/true, spec);
  for (const int id : config.Counts("ple_layer_ids")) {
    Require(id >= 1 && id <= std::ssize(spec.layers), "ple_layer_ids must name layers, from 1");
    spec.layers[id - 1].ngrams = ReadNgrams(config);
  }
  return spec;
}

}  // namespace canvass
