#include "worker/models/diffusion.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/status.h"

namespace canvass {
namespace {

using Reading = Diffusion::Attention;

constexpr int kUsualBlock = 32;

absl::StatusOr<Reading> SettleAttention(const std::string& flag, const Diffusion& own) {
  if (flag != "auto") {
    const auto* found = std::ranges::find(Diffusion::kAttentionNames, flag);
    if (found != Diffusion::kAttentionNames.end())
      return static_cast<Reading>(found - Diffusion::kAttentionNames.begin());
    return Invalid("--diffusion must be auto or one of ",
                   absl::StrJoin(Diffusion::kAttentionNames, ", "));
  }
  if (own.denoises() || own.autoregressive) return own.attention;
  return Invalid(
      "the files do not say how this model attends; give --diffusion block_causal for BD3LM or "
      "--diffusion bidirectional for MDLM");
}

bool OnlyAttends(const DecoderSpec& spec) {
  return std::ranges::all_of(spec.layers, [](const LayerSpec& layer) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    return attention != nullptr && !attention->indexer && !layer.ngrams;
  });
}

absl::Status SettleMask(const DiffusionOptions& options, DecoderSpec& spec) {
  Token& mask = spec.diffusion.mask;
  if (spec.diffusion.random_noise) {
    if (options.mask == Diffusion::kNoMask) return absl::OkStatus();
    return Invalid("this model's noise is random tokens, so it takes no --mask-id");
  }
  if (options.mask != Diffusion::kNoMask) mask = options.mask;
  if (mask == Diffusion::kNoMask) {
    CANVASS_ASSIGN_OR_RETURN(mask, options.find_mask());
  }
  if (mask == Diffusion::kNoMask) return Invalid("this model names no mask token; give --mask-id");
  if (mask >= 0 && mask < spec.vocab_size) return absl::OkStatus();
  return Invalid("the mask id is ", mask, ", but the model has only ", spec.vocab_size,
                 " tokens (see --mask-id)");
}

}  // namespace

absl::Status SettleDiffusion(const DiffusionOptions& options, Architecture& architecture) {
  DecoderSpec& spec = architecture.spec;
  Diffusion& diffusion = spec.diffusion;
  CANVASS_ASSIGN_OR_RETURN(const Reading attention, SettleAttention(options.attention, diffusion));
  if (diffusion.random_noise && attention != diffusion.attention)
    return Invalid("a model of type ", architecture.model_type, " takes no other --diffusion");
  diffusion.attention = attention;
  if (!diffusion.denoises()) {
    if (!diffusion.autoregressive)
      return Invalid("this model has no causal mode, so --diffusion cannot be none");
    if (options.block == 0 && options.mask == Diffusion::kNoMask) return absl::OkStatus();
    return Invalid("--diffusion-block and --mask-id need a diffusion model, or --diffusion");
  }
  if (!OnlyAttends(spec)) return Invalid("a model with recurrent layers has no diffusion mode");
  diffusion.autoregressive = diffusion.autoregressive && attention == Reading::kCausalPrefix;
  if (options.block != 0) diffusion.block = options.block;
  if (diffusion.block == 0 && architecture.model_type.starts_with("sdar")) {
    return Invalid(
        "the files do not say what block this model was trained on; give --diffusion-block, which "
        "is 4 unless its model card says otherwise");
  }
  if (diffusion.block == 0) diffusion.block = kUsualBlock;
  if (diffusion.block < 2 || diffusion.block > Diffusion::kMaxBlock) {
    return Invalid("the diffusion block is ", diffusion.block, " tokens; it must be from 2 to ",
                   Diffusion::kMaxBlock, " (see --diffusion-block)");
  }
  return SettleMask(options, spec);
}

}  // namespace canvass
