// What a worker needs to know of tokens as text.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "common/token_tree.h"

namespace canvass {

// The tokens at which the model's files say to stop. None if they cannot be read.
std::vector<Token> ReadEndTokens(const ModelFiles& files);

// The added token that has one of the usual names for a mask, or Diffusion::kNoMask.
absl::StatusOr<Token> FindMaskToken(const ModelFiles& files);

// Each token's bytes, read when a generation first needs them. Thread-safe.
class Spellings {
 public:
  // The text must outlive this.
  explicit Spellings(const std::string& tokenizer_json) : tokenizer_json_(tokenizer_json) {}

  absl::StatusOr<std::span<const std::string>> Get();

 private:
  const std::string& tokenizer_json_;
  std::once_flag once_;
  absl::StatusOr<std::vector<std::string>> spellings_;
};

}  // namespace canvass
