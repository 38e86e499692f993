#include "worker/engine/generate/generation.h"

#include <algorithm>
#include <cmath>

#include "common/base/status.h"
#include "worker/engine/generate/autoregressive.h"
#include "worker/engine/generate/block_diffusion.h"

namespace canvass {
namespace {

constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 256;

absl::Status CheckToken(std::string_view field, Token token, int vocab_size) {
  if (token >= 0 && token < vocab_size) return absl::OkStatus();
  return Invalid(field, " has token ", token, ", but the model's are from 0 to ", vocab_size - 1);
}

absl::Status CheckPositive(std::string_view field, std::optional<int> value) {
  if (value.value_or(1) > 0) return absl::OkStatus();
  return Invalid(field, " must be positive, not ", *value);
}

absl::Status CheckCommonOptions(const Generation& generation, int vocab_size) {
  CANVASS_RETURN_IF_ERROR(CheckPositive("max_new_tokens", generation.max_new_tokens));
  if (!(generation.temperature >= 0 && generation.temperature <= 1e6))
    return Invalid("temperature must be from 0 to 1e6, not ", generation.temperature);
  if (std::max(generation.stop_tokens.size(), generation.stop_texts.size()) > kMaxStops)
    return Invalid("stop and stop_tokens take at most ", kMaxStops, " entries each");
  if (generation.grammar != nullptr &&
      !(generation.stop_tokens.empty() && generation.stop_texts.empty()))
    return Invalid("stop and stop_tokens cannot go with json_schema, which they would cut short");
  for (const Token token : generation.stop_tokens)
    CANVASS_RETURN_IF_ERROR(CheckToken("stop_tokens", token, vocab_size));
  for (const std::string& text : generation.stop_texts) {
    if (text.empty() || text.size() > kMaxStopBytes)
      return Invalid("each stop text must have from 1 to ", kMaxStopBytes, " bytes");
  }
  return absl::OkStatus();
}

absl::Status CheckRoom(int64_t prompt, int64_t reply, int max_tokens) {
  if (prompt + reply <= max_tokens) return absl::OkStatus();
  return Invalid("the prompt's ", prompt, " tokens and ", reply, " new ones exceed the limit of ",
                 max_tokens);
}

absl::StatusOr<Speculation> ChooseDrafter(const Generation& generation,
                                          const Model::Limits& limits) {
  if (generation.draft_tokens < 0 || generation.draft_tokens > DraftPolicy::kMaxDrafts)
    return Invalid("draft_tokens must be from 1 to ", DraftPolicy::kMaxDrafts, ", not ",
                   generation.draft_tokens);
  Speculator* shared = generation.speculator;
  if (shared == nullptr) return Speculation();
  std::string_view name = generation.drafter;
  if (name == "auto")
    name = shared->draft_model ? "model" : generation.grammar != nullptr ? "ngram" : "none";
  const auto with = [&](std::string_view lasting_name, std::unique_ptr<Drafter> drafter) {
    return Speculation{lasting_name, std::move(drafter), &shared->policies[lasting_name]};
  };
  if (name == "ngram") return with("ngram", MakeNgramDrafter(generation.spellings));
  if (name == "model") {
    if (!shared->draft_model)
      return Invalid("the drafter \"model\" needs a worker with --draft-model");
    return with("model", MakeModelDrafter(*shared->draft_model, generation.scope));
  }
  if (name != "self") return Speculation();
  if (!limits.diffusion.denoises())
    return Invalid("the drafter \"self\" needs a model with a diffusion mode");
  return with("self", MakeCanvasDrafter(limits.diffusion));
}

absl::Status CheckBlockOptions(const Generation::Blocks& asked, const Model::Limits& limits) {
  const Diffusion& model = limits.diffusion;
  if (!model.denoises())
    return Invalid("this model has no diffusion mode, so it takes no block diffusion options");
  CANVASS_RETURN_IF_ERROR(CheckPositive("gen_length", asked.gen_length));
  CANVASS_RETURN_IF_ERROR(CheckPositive("block_length", asked.block_length));
  CANVASS_RETURN_IF_ERROR(CheckPositive("steps", asked.steps));
  if (asked.block_length > Diffusion::kMaxBlock)
    return Invalid("block_length is ", *asked.block_length, ", and the limit is ",
                   Diffusion::kMaxBlock);
  if (asked.mask_id && model.random_noise)
    return Invalid("this model's noise is random tokens, so it takes no mask_id");
  CANVASS_RETURN_IF_ERROR(CheckToken("mask_id", asked.mask_id.value_or(0), limits.vocab_size));
  if (asked.shift_logits && !model.autoregressive)
    return Invalid("shift_logits needs a model that also has a causal mode");
  if (!std::isfinite(asked.threshold.value_or(0))) return Invalid("threshold must be finite");
  return absl::OkStatus();
}

// `wanted` is the length to cover if no gen_length is given.
absl::StatusOr<BlockSchedule> ScheduleBlocks(const Generation::Blocks& asked, int wanted,
                                             const Diffusion& model) {
  const bool fixed_block = model.attention == Diffusion::Attention::kBlockCausal;
  const int block = asked.block_length.value_or(
      fixed_block ? model.block : std::min(model.block, asked.gen_length.value_or(wanted)));
  const int length = asked.gen_length.value_or((wanted + block - 1) / block * block);
  if (length % block != 0)
    return Invalid("gen_length (", length, ") must be a multiple of block_length (", block, ")");
  const int steps = asked.steps.value_or(length);
  if (steps % (length / block) != 0) {
    return Invalid("steps (", steps, ") must be a multiple of the number of blocks (",
                   length / block, ")");
  }
  // Ranking by entropy would void these two, since a negative entropy is never above zero.
  const bool voids = asked.random_remasking || asked.threshold >= 0;
  return BlockSchedule{.length = length,
                       .block = block,
                       .steps = steps / (length / block),
                       .mask = asked.mask_id.value_or(model.mask),
                       .threshold = asked.threshold,
                       .random_remasking = asked.random_remasking,
                       .shift_logits = asked.shift_logits,
                       .neg_entropy = asked.neg_entropy.value_or(!voids)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> StartGeneration(std::vector<Token> prompt,
                                                      const Generation& generation,
                                                      const Model::Limits& limits, int max_tokens) {
  CANVASS_RETURN_IF_ERROR(CheckCommonOptions(generation, limits.vocab_size));
  const int room = max_tokens - static_cast<int>(prompt.size());
  const int usual = generation.grammar != nullptr ? kDefaultSchemaTokens : kDefaultNewTokens;
  const int wanted = generation.max_new_tokens.value_or(std::clamp(room, 1, usual));
  CANVASS_RETURN_IF_ERROR(CheckRoom(std::ssize(prompt), wanted, max_tokens));
  if (!generation.blocks && limits.diffusion.autoregressive) {
    CANVASS_ASSIGN_OR_RETURN(Speculation speculation, ChooseDrafter(generation, limits));
    return StartAutoregressive(std::move(prompt), generation, wanted, std::move(speculation),
                               limits);
  }
  if (generation.grammar != nullptr ||
      (generation.drafter != "auto" && generation.drafter != "none"))
    return Invalid("json_schema and drafter need autoregressive generation, not block diffusion");

  const Generation::Blocks asked = generation.blocks.value_or(Generation::Blocks());
  CANVASS_RETURN_IF_ERROR(CheckBlockOptions(asked, limits));
  CANVASS_ASSIGN_OR_RETURN(const BlockSchedule schedule,
                           ScheduleBlocks(asked, wanted, limits.diffusion));
  const int most = asked.gen_length && !generation.max_new_tokens
                       ? schedule.length
                       : std::min(wanted, schedule.length);
  CANVASS_RETURN_IF_ERROR(
      CheckRoom(std::ssize(prompt), asked.gen_length.value_or(most), max_tokens));
  return StartBlockDiffusion(std::move(prompt), generation, most, schedule, limits);
}

}  // namespace canvass
