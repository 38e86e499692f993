#include "common/base/log.h"

#include <poll.h>
#include <unistd.h>

#include "absl/time/clock.h"
#include "common/base/file.h"
#include "common/base/quote.h"

namespace canvass {
namespace {

const char* program_name = "canvass";
bool json_logs = false;

std::string FormatLogLine(std::string_view message, const LogFields& fields) {
  std::string line =
      json_logs
          ? absl::StrCat(R"({"time":")",
                         absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
                         R"(","program":")", program_name, R"(","message":)", JsonString(message))
          : absl::StrCat(program_name, ": ", message);
  for (const auto& [name, value] : fields) {
    absl::StrAppend(&line, json_logs ? ",\"" : " ", name, json_logs ? "\":" : "=");
    if (const auto* text = std::get_if<std::string>(&value)) {
      const bool bare = !json_logs && text->find_first_of(" \"\n") == std::string::npos;
      line += bare ? *text : JsonString(*text);
    } else {
      absl::StrAppend(&line, std::get<double>(value));
    }
  }
  return line + (json_logs ? "}\n" : "\n");
}

}  // namespace

void SetProgramName(const char* name) { program_name = name; }
void SetJsonLogs(bool json) { json_logs = json; }
bool JsonLogs() { return json_logs; }

void LogLine(std::string_view line) { WriteAll(STDERR_FILENO, FormatLogLine(line, {})); }

void LogEvent(std::string_view event, const LogFields& fields) {
  pollfd log{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&log, 1, 0) > 0 && log.revents == POLLOUT)
    WriteAll(STDERR_FILENO, FormatLogLine(event, fields));
}

}  // namespace canvass
