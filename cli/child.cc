#include "cli/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"

namespace canvass {

absl::Status Child::Start() {
  const std::string path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename(program_);
  if (access(path.c_str(), X_OK) != 0) return absl::ErrnoToStatus(errno, "cannot run " + path);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return absl::ErrnoToStatus(errno, "pipe");
  ready_pipe_ = Descriptor(ends[0]);
  const Descriptor report(ends[1]);
  ready_ = false;

  std::vector<std::string> words = {path, "--listen", address_, "--ready-fd",
                                    absl::StrCat(ends[1])};
  words.insert(words.end(), arguments_.begin(), arguments_.end());
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) return absl::ErrnoToStatus(errno, "cannot start " + program_);
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);  // It may write to the terminal from the background.
    fcntl(report.get(), F_SETFD, 0);
    if (getppid() == parent) execv(argv[0], argv.data());
    _exit(127);
  }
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
