// Generates from left to right, under a grammar and with drafts if asked.
#pragma once

#include <memory>
#include <vector>

#include "worker/engine/generate/generation.h"

namespace canvass {

// The default drafts nothing.
struct Speculation {
  std::string_view name = "none";
  std::unique_ptr<Drafter> drafter;
  DraftPolicy* policy = nullptr;
};

// The tokens depend on neither the drafts nor `forced_text`: each is the model's own draw, and a
// draft is kept only if it equals that.
std::unique_ptr<Task> StartAutoregressive(std::vector<Token> prompt, Generation generation,
                                          int max_new_tokens, Speculation speculation,
                                          const Model::Limits& limits);

}  // namespace canvass
