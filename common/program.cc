#include "common/program.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <exception>

#include "common/file.h"

namespace canvass {
namespace {

const char* program_name = "canvass";
int stop_event = -1;

}  // namespace

int RunProgram(const char* name, absl::FunctionRef<absl::Status()> body) {
  program_name = name;
  try {
    const absl::Status status = body();
    if (status.ok()) return 0;
    Log("error: ", status.message());
  } catch (const std::exception& error) {
    Log("error: ", error.what());
  }
  return 1;
}

void LogLine(std::string_view line) {
  WriteAll(STDERR_FILENO, absl::StrCat(program_name, ": ", line, "\n"));
}

int StopDescriptor() {
  static const int kDescriptor = [] {
    stop_event = eventfd(0, EFD_CLOEXEC);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      if (signal == SIGHUP && action.sa_handler == SIG_IGN) continue;  // Run under nohup.
      action.sa_handler = [](int /*signal*/) { eventfd_write(stop_event, 1); };
      action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
      sigaction(signal, &action, nullptr);
    }
    return stop_event;
  }();
  return kDescriptor;
}

void RequestStop() { eventfd_write(StopDescriptor(), 1); }

void WaitForStop() {
  while (!WaitForStop(std::chrono::hours(1))) {
  }
}

bool WaitForStop(std::chrono::milliseconds timeout) {
  pollfd stop{.fd = StopDescriptor(), .events = POLLIN};
  return poll(&stop, 1, static_cast<int>(timeout.count())) > 0;
}

}  // namespace canvass
