// Tells a caller how a request was computed.
#pragma once

#include "canvass/v1/canvass.pb.h"
#include "common/log.h"
#include "scheduler/dispatch/dispatcher.h"

namespace canvass {

// Where and when it ran.
inline void WriteTimings(const Dispatcher::Outcome& outcome, const Caller& caller,
                         v1::Trace& trace) {
  trace.set_predicted_ms(outcome.choice.chosen().predicted_ms);
  trace.set_worker(outcome.worker);
  trace.set_cached_tokens(outcome.reply.cached_tokens);
  trace.set_queue_ms(outcome.reply.queue_ms);
  trace.set_compute_ms(outcome.reply.compute_ms);
  trace.set_attempts(outcome.attempts);
  trace.set_request_id(caller.request_id);
}

// The same, for the call's line in the log.
inline void NoteTimings(const v1::Usage& usage, const v1::Trace& trace, LogFields& notes) {
  notes.insert(notes.end(), {{"worker", trace.worker()},
                             {"input_tokens", 1.0 * usage.input_tokens()},
                             {"cached_tokens", 1.0 * trace.cached_tokens()},
                             {"queue_ms", trace.queue_ms()},
                             {"compute_ms", trace.compute_ms()}});
}

}  // namespace canvass
