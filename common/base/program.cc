#include "common/base/program.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <exception>

namespace canvass {
namespace {

int stop_event = -1;

}  // namespace

int RunProgram(const char* name, absl::FunctionRef<absl::Status()> body) {
  SetProgramName(name);
  std::signal(SIGPIPE, SIG_IGN);  // Writing to a closed pipe or socket is then an ordinary error.
  // A server holds a descriptor for each connection, and the usual soft limit is only 1,024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 65536));
    setrlimit(RLIMIT_NOFILE, &files);
  }
  try {
    const absl::Status status = body();
    if (status.ok()) return 0;
    Log("error: ", status.message());
  } catch (const std::exception& error) {
    Log("error: ", error.what());
  }
  return 1;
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
