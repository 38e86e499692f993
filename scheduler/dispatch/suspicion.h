// Tells a request that kills workers from those that were merely there.
#pragma once

#include <map>

#include "absl/hash/hash.h"
#include "scheduler/dispatch/worker.h"

namespace canvass {

// What is held against one request. It is guilty once two workers have died with only it in
// progress, or four in all. After two deaths it is a suspect: suspects run one at a time, and go
// back to the worker of the last death so that they take no other down.
class Suspicion {
 public:
  // `sent` is the worker's state just before the call, and `lost` as the call ended.
  // `checked` is from after the next check.
  void Weigh(const Worker::State& sent, const Worker::State& lost, const Worker::State& checked) {
    if (checked.deaths == sent.deaths || sent.doubted) return;
    ++deaths_;
    if (sent.running == 0 && lost.runs == sent.runs + 1) ++lone_deaths_;
  }
  bool suspect() const { return deaths_ >= 2; }
  bool guilty() const { return lone_deaths_ >= 2 || deaths_ >= 4; }

 private:
  int deaths_ = 0, lone_deaths_ = 0;
};

// The guilty work of the last few minutes, since clients send a failed request again. It is not
// thread-safe.
class KnownKillers {
 public:
  void Add(const Work& work, Clock::time_point now) {
    until_[HashOf(work)] = now + std::chrono::minutes(5);
  }
  bool Contains(const Work& work, Clock::time_point now) {
    std::erase_if(until_, [&](const auto& killer) { return killer.second <= now; });
    return !until_.empty() && until_.contains(HashOf(work));
  }

 private:
  static size_t HashOf(const Work& work) {
    size_t hash = absl::HashOf(work.caller.account.scope, work.model.id().fingerprint(),
                               work.generating ? work.generating->options.json_schema() : "");
    for (const TokenTree::Node& node : work.tree.nodes) hash = absl::HashOf(hash, node.tokens);
    return hash;
  }

  std::map<size_t, Clock::time_point> until_;
};

}  // namespace canvass
