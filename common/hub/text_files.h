// What a model's small files say about text.
#pragma once

#include <string>
#include <vector>

#include "common/hub/model_files.h"
#include "common/text/chat_template.h"
#include "common/text/token_tree.h"

namespace canvass {

// The value of --chat-template, and the contents of a template's file, that mean a base model.
inline constexpr std::string_view kNoChatTemplate = "none";

struct TextFiles {
  std::string tokenizer_json;
  ChatTemplate chat_template;
  std::vector<Token> end_tokens;  // Those that the files name, and the one that ends a turn.

  // The added token that has one of the usual names for a mask, or Diffusion::kNoMask. With
  // `spare`, the last special token that no chat is written with will do.
  absl::StatusOr<Token> FindMask(bool spare) const;
};

// Fails for a tokenizer or a template that a scheduler would refuse, so call it before the weights
// are fetched. `template_path` is a file to use in place of the model's template, or
// kNoChatTemplate, or empty.
absl::StatusOr<TextFiles> ReadTextFiles(const ModelFiles& files, const std::string& template_path);

}  // namespace canvass
