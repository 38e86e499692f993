// Runs the epochs, keeps the best adapter, and can pause and resume.
#pragma once

#include <string>
#include <vector>

#include "learn/tune/objective.h"
#include "learn/tune/tune.h"
#include "worker/checkpoint/adapter.h"

namespace canvass {

inline constexpr const char* kCheckpointFile = "/checkpoint.safetensors";

struct TuneJob {
  const TuneOptions& options;
  LoraModel& model;
  TuneObjective objective;
  std::vector<const TuneExample*> training, validation;
  AdapterNotes notes;
  std::string chat_template;  // Kept with the adapter, unless it is empty.
  std::string digest;         // Of all that the result depends on.
};

// CANCELLED on a stop signal, once the checkpoint is saved.
absl::Status Train(const TuneJob& job);

// The digest of the run whose checkpoint is in `folder`; empty for none.
std::string PausedDigest(const std::string& folder);

}  // namespace canvass
