// Granite 3 with experts.
#include "worker/models/families/parts.h"
#include "worker/models/families/readers.h"

namespace canvass {

DecoderSpec GraniteMoe(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_local_experts": 8, "num_experts_per_tok": 2})");
  DecoderSpec spec = Granite(config);
  ReplaceMlpsWithExperts(config, spec);
  // As published, and then as `transformers` holds them in memory.
  spec.names.spellings = {
      {{"mlp.gate.", "block_sparse_moe.router.layer."},
       {"mlp.experts.gate_up_proj", "block_sparse_moe.input_linear.weight"},
       {"mlp.experts.down_proj", "block_sparse_moe.output_linear.weight"}},
      {{"mlp.gate.", "block_sparse_moe.router."}, {"mlp.experts.", "block_sparse_moe.experts."}}};
  return spec;
}

}  // namespace canvass
