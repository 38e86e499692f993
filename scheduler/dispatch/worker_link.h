// The connection to one worker.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "common/chat/chat_template.h"
#include "scheduler/dispatch/work.h"

namespace canvass {

// Thread-safe.
class WorkerLink {
 public:
  // Which of the large fields of a description to fill in.
  struct Extras {
    bool tokenizer = false;
    bool profile = false;
    bool metrics = false;
  };

  struct Description {
    ServedModel model;     // Without its prompters.
    std::string instance;  // Differs after a restart.
    int cache_tokens = 0;
    int64_t others_tokens = 0;  // Queued there by other schedulers.
    bool draining = false;
    std::string tokenizer_json;
    ChatTemplate chat_template;
    std::string profile_json;
    std::string metrics;
  };

  virtual ~WorkerLink() = default;

  virtual absl::StatusOr<Description> Describe(Extras extras, Clock::duration timeout) = 0;

  // Blocks. Asks `abandoned` many times a second, and returns CANCELLED soon after it is true.
  virtual absl::StatusOr<WorkerReply> Run(const Work& work, const Choice::Candidate& strategy,
                                          int booked_tokens,
                                          const std::function<bool()>& abandoned) = 0;
};

}  // namespace canvass
