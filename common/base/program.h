// What every Canvass program does alike: report failure, and stop on a signal.
#pragma once

#include <chrono>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/base/log.h"

namespace canvass {

// Runs the body of main(). Prints its error, if any, and returns the exit status.
int RunProgram(const char* name, absl::FunctionRef<absl::Status()> body);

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
