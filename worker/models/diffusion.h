// Settles how a model denoises, from the flags and from what config.json does not say.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "worker/models/families.h"

namespace canvass {

struct DiffusionOptions {
  std::string attention = "auto";  // Or one of Diffusion::kAttentionNames.
  int block = 0;                   // 0 means the model's.
  Token mask = Diffusion::kNoMask;
  // The tokenizer's mask token, or kNoMask. Called only if nothing else gives one.
  std::function<absl::StatusOr<Token>()> find_mask = [] { return Diffusion::kNoMask; };
};

// Completes `architecture.spec.diffusion`. INVALID_ARGUMENT names the flag that is wrong or needed.
absl::Status SettleDiffusion(const DiffusionOptions& options, Architecture& architecture);

}  // namespace canvass
