// What every Canvass program does alike: log, report failure, and stop on a signal.
#pragma once

#include <chrono>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace canvass {

// Runs the body of main(). Prints its error, if any, and returns the exit status.
int RunProgram(const char* name, absl::FunctionRef<absl::Status()> body);

void LogLine(std::string_view line);

// Writes one line to standard error, under the program's name. Never log a caller's text.
template <typename... Parts>
void Log(const Parts&... parts) {
  LogLine(absl::StrCat(parts...));
}

// From the first call on, SIGINT, SIGTERM and SIGHUP no longer end the process; instead the
// descriptor returned here becomes readable and stays so. A second signal does end it.
int StopDescriptor();

// Makes StopDescriptor() readable, as a signal would.
void RequestStop();

// Blocks until StopDescriptor() is readable.
void WaitForStop();
// Waits no longer than `timeout`, and returns whether it is readable.
bool WaitForStop(std::chrono::milliseconds timeout);

}  // namespace canvass
