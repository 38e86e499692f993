// What a model on a GPU does before its first request. Every rank must do the same.
#pragma once

#include "worker/kernels/pass_runner.h"
#include "worker/models/model.h"

namespace canvass {

// The most graphs that CaptureUsualPasses() makes.
int64_t MaxGraphs(const PassRunner& runner, int pass_tokens);

// Captures graphs for the small passes, whose launches would take longer than their arithmetic.
absl::Status CaptureUsualPasses(Model& model, PassRunner& runner, int pass_tokens);

// Whether two prompts get the same bits alone, in passes of many sizes, and through the cache. It
// overwrites the first pages and the first snapshot.
absl::StatusOr<bool> HasIdenticalBits(Model& model, int pass_tokens);

}  // namespace canvass
