// The loss of a model on labelled cases, and its gradient.
#pragma once

#include <span>
#include <vector>

#include "common/model/diffusion.h"
#include "scheduler/prompt/prompter.h"
#include "worker/tune/lora.h"

namespace canvass {

// A labelled case in tokens.
struct TuneExample {
  Prompt prompt;
  std::vector<size_t> labels;
  std::vector<Prompter::Exchange> exchanges;  // For denoising, one for each question.
};

struct TuneScore {
  double loss = 0;  // The mean over the answers, plus the mean over the denoised tokens.
  double accuracy = 0;
};

struct TuneObjective {
  bool brier = false;
  Diffusion diffusion;  // If it denoises, each reply is noised too.
  int pass_tokens = 1024;

  // If `learn`, adds the gradient of the loss to the model's. `seed` fixes the noise.
  absl::StatusOr<TuneScore> Measure(LoraModel& model, std::span<const TuneExample* const> examples,
                                    uint64_t seed, bool learn) const;
};

}  // namespace canvass
