// Distributed traces, by way of OpenTelemetry. No span holds a caller's text.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/base/log.h"

namespace canvass {

// While it exists, spans are exported by OTLP over HTTP, if OpenTelemetry's variables name an
// endpoint. It must outlive every span.
class Tracing {
 public:
  explicit Tracing(const char* service);
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing();
};

// A server's handling of one call. If nothing is exported, it only passes its parent on.
class Span {
 public:
  // `traceparent` is a W3C header. One that is empty or malformed starts a new trace.
  Span(std::string_view name, std::string_view traceparent);
  ~Span();

  // The header for the calls that it makes. It is empty if there is no trace.
  std::string traceparent() const;
  // Gives it `fields` as attributes, and the status's code without its message, which may quote
  // the request. Then adds the trace's id to `fields`, for the log.
  void End(const absl::Status& status, LogFields& fields);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace canvass
