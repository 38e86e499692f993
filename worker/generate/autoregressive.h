// Generates a token a round.
#pragma once

#include "worker/generate/generation.h"

namespace canvass {

std::unique_ptr<Task> StartAutoregressive(std::vector<Token> prompt, const Generation& generation,
                                          int max_new_tokens);

}  // namespace canvass
