// A request to continue a prompt.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/models/model.h"
#include "worker/strategies/task.h"

namespace canvass {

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
};

// `prompt` must be of valid tokens, and it and the reply fit in `max_tokens`. INVALID_ARGUMENT
// names the option that is impossible.
absl::StatusOr<std::unique_ptr<Task>> StartGeneration(std::vector<Token> prompt,
                                                      const Generation& generation,
                                                      const Model::Limits& limits, int max_tokens);

}  // namespace canvass
