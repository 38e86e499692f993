#include "client/child.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "common/base/log.h"
#include "common/base/status.h"
#include "common/net/frame_socket.h"

namespace canvass {

absl::Status Child::Start() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return absl::ErrnoToStatus(errno, "pipe");
  ready_pipe_ = Descriptor(ends[0]);
  const Descriptor report(ends[1]);
  ready_ = false;

  CANVASS_ASSIGN_OR_RETURN(
      pid_, SpawnSibling(program_,
                         {"--launched", absl::StrCat(ends[1]), absl::StrCat(getpid()),
                          JsonLogs() ? "json" : "text", format_(address_)},
                         {ends[1]}));
  return absl::OkStatus();
}

bool Child::Ready() {
  std::array<char, 512> line{};
  if (const ssize_t size = ready_ ? 0 : read(ready_pipe_.get(), line.data(), line.size());
      size > 0) {
    address_.assign(line.data(), size - 1);
    ready_ = true;
  }
  return ready_;
}

std::optional<std::string> Child::Ended() {
  int status = 0;
  if (!running()) return std::nullopt;
  if (frozen_since_ && Clock::now() > *frozen_since_ + std::chrono::seconds(10))
    kill(pid_, SIGKILL);
  if (waitpid(pid_, &status, WNOHANG | WUNTRACED | WCONTINUED) == 0) return std::nullopt;
  const bool was_frozen = std::exchange(frozen_since_, std::nullopt).has_value();
  if (WIFSTOPPED(status)) frozen_since_ = Clock::now();
  if (WIFSTOPPED(status) || WIFCONTINUED(status)) return std::nullopt;
  pid_ = -1;
  if (was_frozen) return program_ + " was frozen, and has been killed";
  if (WIFEXITED(status)) return absl::StrCat(program_, " exited with status ", WEXITSTATUS(status));
  return absl::StrCat(program_, " was ended by a signal (", strsignal(WTERMSIG(status)), ")",
                      WTERMSIG(status) == SIGKILL ? "; it may have run out of memory" : "");
}

void Child::Stop(Clock::duration drain) {
  if (!running()) return;
  kill(pid_, SIGTERM);
  kill(pid_, SIGCONT);
  const Clock::time_point deadline = Clock::now() + drain + std::chrono::seconds(5);
  while (!Ended()) {
    if (Clock::now() > deadline) kill(pid_, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace canvass
