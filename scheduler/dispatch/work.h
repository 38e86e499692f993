// What is sent to workers, and what comes back.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/diffusion.h"
#include "common/hub/revision.h"
#include "common/profile/choice.h"
#include "common/time.h"
#include "common/token_tree.h"

namespace canvass {

class Prompters;

// A model as its workers describe it. Workers with equal fingerprints can stand in for each other.
struct ServedModel {
  std::string name;
  std::string revision;
  std::string fingerprint;
  std::string model_type;
  std::string dtype;
  int max_tokens = 0;
  std::vector<std::string> strategies;
  Diffusion diffusion;
  // Unless a request says otherwise:
  int rotations = 1;
  // What its adapter was tuned with. The layout counts only if the version is not 0.
  int prompt_version = 0;
  bool questions_first = false;
  std::shared_ptr<const Prompters> prompters;

  // Whether `wanted` is its name, with or without the revision.
  bool HasName(const std::string& wanted) const {
    return wanted == name || name.starts_with(wanted + "@") ||
           (wanted.starts_with(name + "@") &&
            NamesRevision(wanted.substr(name.size() + 1), revision));
  }
};

// Who is waiting for a request.
struct Caller {
  std::string request_id;
  std::string scope;  // Of the prefix cache.
  Clock::time_point deadline = Clock::time_point::max();
  std::function<bool()> gone = [] { return false; };  // May be asked from any thread.

  // DEADLINE_EXCEEDED or CANCELLED, once there is no point in going on.
  absl::Status Waiting() const {
    if (Clock::now() >= deadline) return absl::DeadlineExceededError("the deadline has passed");
    return gone() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  }
};

struct WorkerReply {
  std::vector<float> logits;
  int draws = 1;       // Logits for each label.
  bool joint = false;  // Whether they are of the joint tree.
  std::vector<std::vector<float>> extras;
  // Of a generation:
  std::vector<Token> tokens;
  std::string text;
  int evaluations = 0;
  bool stopped = false;
  std::string speculation;  // As in worker.proto.

  int cached_tokens = 0;
  double queue_ms = 0;
  double compute_ms = 0;
  double own_ms = 0;  // The part of `compute_ms` that its own tokens took.
};

// A generation, and the most that it should take after its prompt.
struct Generating {
  std::string mode;     // "autoregressive" or "block_diffusion".
  std::string options;  // As `generation` in worker.proto.
  int new_tokens = 0;
  int passes = 0;
  int pass_tokens = 0;
};

// One token tree to compute. What it refers to must outlive it.
struct Work {
  const Caller& caller;
  const ServedModel& model;
  const TokenTree& tree;
  int questions = 0;
  Wishes wishes;
  bool background = false;
  const TokenTree* joint_tree = nullptr;  // The same questions, as a joint canvas reads them.
  Denoising denoising;
  std::optional<Generating> generating;  // If set, `tree` is just its prompt.
  // If set, given the reply so far as it arrives. After a retry it starts again from nothing.
  std::function<void(const WorkerReply&)> progress;

  const TokenTree& Tree(bool joint) const { return joint ? *joint_tree : tree; }
};

}  // namespace canvass
