// A server run as a child process.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "common/base/file.h"
#include "common/base/time.h"

namespace canvass {

// Runs one of the programs that lie beside this one. It is killed if the starting thread ends, and
// has a process group of its own, so that Ctrl-C reaches only its parent, which stops it in order.
class Child {
 public:
  // `format` gives its settings, for the address that it is to listen on.
  Child(std::string program, std::function<std::string(const std::string&)> format,
        std::string address)
      : program_(std::move(program)), format_(std::move(format)), address_(std::move(address)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Stop(Clock::duration::zero()); }

  // Starts it, or starts it again on the same address.
  absl::Status Start();

  // Whether it has reported that it can answer. Does not block.
  bool Ready();
  // If it has ended since the last call, how. Kills it if it has been frozen by a signal for ten
  // seconds. Does not block.
  std::optional<std::string> Ended();

  // Asks it to stop and waits; kills it if that takes much longer than `drain`.
  void Stop(Clock::duration drain);

  bool running() const { return pid_ > 0; }
  // Once it is ready, with the real port.
  const std::string& address() const { return address_; }

 private:
  std::string program_;
  std::function<std::string(const std::string&)> format_;
  std::string address_;
  pid_t pid_ = -1;
  Descriptor ready_pipe_;
  bool ready_ = false;
  std::optional<Clock::time_point> frozen_since_;
};

}  // namespace canvass
