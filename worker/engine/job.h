// What the engine is asked to compute, and what it gives back.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "common/base/time.h"
#include "worker/engine/generate/generation.h"

namespace canvass {

struct JobResult : JobOutput {
  int cached_tokens = 0;
  double queue_ms = 0;
  double compute_ms = 0;
  double own_ms = 0;       // Its share of the time of each pass that it was in.
  int resumed_tokens = 0;  // Those that went on from the probed layers.
};

// The callbacks run on the engine's thread, and must not block.
struct Job {
  TokenTree tree;
  std::string strategy;
  Denoising denoising;
  // If set, `tree` is just a prompt, and `strategy` only labels metrics.
  std::optional<Generation> generation;
  CacheScope scope;
  // Accounts share the passes by their weights.
  std::string account;
  double weight = 1;
  bool background = false;  // It runs only while no other job can.
  // This is called once, and again with the error if it throws while taking a result.
  std::function<void(absl::StatusOr<JobResult>)> finish;
  std::stop_token cancelled;
  // If set, it is given the output so far after each pass that leaves the job unfinished.
  std::function<void(const JobOutput&)> progress;
  Clock::time_point arrival = Clock::now();
};

}  // namespace canvass
