// Generates a block at a time, denoising it a step a round.
#pragma once

#include "worker/engine/generate/generation.h"

namespace canvass {

// The options of block diffusion, checked and with their defaults filled in.
struct BlockSchedule {
  int length = 0;
  int block = 0;
  int steps = 0;  // For each block.
  Token mask = Diffusion::kNoMask;
  std::optional<double> threshold;
  bool random_remasking = false;
  bool shift_logits = false;
  bool neg_entropy = false;
};

std::unique_ptr<Task> StartBlockDiffusion(std::vector<Token> prompt, const Generation& generation,
                                          int max_new_tokens, const BlockSchedule& schedule,
                                          const Model::Limits& limits);

}  // namespace canvass
