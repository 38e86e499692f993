// A request to continue a prompt.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/engine/cache/cache_scope.h"
#include "worker/engine/generate/draft_policy.h"
#include "worker/engine/strategies/task.h"
#include "worker/models/model.h"

namespace canvass {

// What the generations of one engine share.
struct Speculator {
  std::optional<DraftModel> draft_model;
  std::map<std::string_view, DraftPolicy> policies;  // By drafter.
};

// The fields are those of GenerateRequest in canvass.proto. The spans must outlive the task.
struct Generation {
  struct Blocks {
    std::optional<int> gen_length, block_length, steps;
    bool random_remasking = false;
    std::optional<Token> mask_id;
    std::optional<double> threshold;
    bool shift_logits = false;
    std::optional<bool> neg_entropy;
  };

  std::optional<int> max_new_tokens;
  double temperature = 0;
  uint64_t seed = 0;
  std::vector<Token> stop_tokens;
  std::vector<std::string> stop_texts;
  std::span<const Token> end_tokens;  // The model's own stop tokens.
  std::optional<Blocks> blocks;
  // Each token's bytes. A token beyond them has none.
  std::span<const std::string> spellings;

  std::shared_ptr<Grammar> grammar;  // Null for none.
  bool forced_text = true;
  std::string drafter = "auto";
  int draft_tokens = 0;  // 0 leaves it to the policy.
  bool unmasked_drafts = false;
  Speculator* speculator = nullptr;  // If null, nothing is drafted.
  CacheScope scope;                  // Of the draft model's cache.
};

// `prompt` must be of valid tokens, and it and the reply fit in `max_tokens`. INVALID_ARGUMENT
// names the option that is impossible.
absl::StatusOr<std::unique_ptr<Task>> StartGeneration(std::vector<Token> prompt,
                                                      const Generation& generation,
                                                      const Model::Limits& limits, int max_tokens);

}  // namespace canvass
