// Logging to standard error, as text or as JSON lines. Never log a caller's text.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"

namespace canvass {

// Call these two before starting any thread.
void SetProgramName(const char* name);
void SetJsonLogs(bool json);
bool JsonLogs();

void LogLine(std::string_view line);

template <typename... Parts>
void Log(const Parts&... parts) {
  LogLine(absl::StrCat(parts...));
}

using LogFields = std::vector<std::pair<const char*, std::variant<std::string, double>>>;

// Never blocks: if nobody is reading the log, the event is dropped.
void LogEvent(std::string_view event, const LogFields& fields);

}  // namespace canvass
