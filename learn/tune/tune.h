// The work of `canvass tune`.
#pragma once

#include <string>

#include "learn/cases/cases.h"

namespace canvass {

struct TuneOptions {
  CaseOptions cases;
  std::string output;  // A folder.
  std::string model;   // Empty for the adapter's, or else the default.
  std::string chat_template;
  std::string prompt_format;
  std::string adapter;  // To start from; empty for none.
  std::string device = "auto";
  std::string dtype = "f32";
  int threads = 0;

  std::string objective = "labels";
  std::string loss = "log";
  int rank = 8;
  double alpha = 16;
  double learning_rate = 5e-4;
  int epochs = 3;
  int batch_cases = 8;
  int pass_tokens = 1024;
  double validation_share = 0.15;
  int patience = 2;
  int stop_after = 0;  // Steps in this run; 0 for no limit.
  int diffusion_block = 4;
  int mask_id = -1;

  bool denoising() const { return objective == "block-diffusion"; }
};

absl::Status Tune(const TuneOptions& options);

}  // namespace canvass
