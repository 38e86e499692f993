// What is sent to workers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include "common/base/time.h"
#include "common/hub/revision.h"
#include "common/model/diffusion.h"
#include "common/net/api_keys.h"
#include "common/net/wire.h"

namespace canvass {

class Prompters;

// A model as its workers describe it.
struct ServedModel {
  wire::ModelInfo info;
  Diffusion diffusion;
  std::vector<std::string> strategies;
  std::shared_ptr<const Prompters> prompters;

  const wire::ModelId& id() const { return info.id(); }
  const std::string& name() const { return id().name(); }
  int max_tokens() const { return info.max_tokens(); }

  bool HasName(const std::string& wanted) const {
    return NamesModel(wanted, name(), id().revision(), id().adapter());
  }
};

// Who is waiting for a request.
struct Caller {
  std::string request_id;
  Account account;
  bool shares_scope = false;  // Whether others may have the account's cache scope too.
  Clock::time_point deadline = Clock::time_point::max();
  std::stop_token cancelled;
  std::string traceparent;  // Of the call's span; empty for none.

  // DEADLINE_EXCEEDED or CANCELLED, once there is no point in going on.
  absl::Status Waiting(Clock::time_point now = Clock::now()) const {
    if (now >= deadline) return absl::DeadlineExceededError("the deadline has passed");
    return cancelled.stop_requested() ? absl::CancelledError("the caller has gone")
                                      : absl::OkStatus();
  }
};

// A generation, and the most that it should take after its prompt.
struct Generating {
  std::string mode;             // "autoregressive" or "block_diffusion".
  v1::GenerateRequest options;  // Without the prompt.
  int new_tokens = 0;
  int passes = 0;
  int pass_tokens = 0;
};

// One sending of some work to a worker. A retry's output starts again from nothing.
struct Attempt {
  int number = 0;
  bool joint = false;  // Whether it reads the joint tree.
};

// One token tree to compute. What it refers to must outlive it.
struct Work {
  const Caller& caller;
  const ServedModel& model;
  const TokenTree& tree;
  int questions = 0;
  StrategyConstraints constraints;
  bool background = false;
  const TokenTree* joint_tree = nullptr;  // The same questions, as a joint canvas reads them.
  Denoising denoising;
  std::optional<Generating> generating;  // If set, `tree` is just its prompt.
  int public_tokens = 0;                 // Those at the start of the tree that every prompt has.
  std::string home;     // The worker that ran the request's stage before, if there was one.
  bool stream = false;  // Whether output is wanted after each pass.
  // It is given each part of the output, one at a time, on a thread that it must not block.
  std::function<void(const wire::RunResponse&, const Attempt&)> on_output;

  // As in the worker's CacheScope.
  std::optional<int> CoarseAfter() const {
    return caller.shares_scope ? std::optional(public_tokens) : std::nullopt;
  }
  const TokenTree& Tree(bool joint) const { return joint ? *joint_tree : tree; }
};

}  // namespace canvass
