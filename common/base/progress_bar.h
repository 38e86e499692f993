// Progress on standard error.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/time.h"

namespace canvass {

// Redraws one line on a terminal; elsewhere prints a line every ten seconds.
class ProgressBar {
 public:
  // `whole` is the total in words, such as "3.4 MB". A total of zero shows nothing.
  ProgressBar(std::string title, int64_t total, std::string whole);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // The time left goes by the rate since the first call.
  void Show(int64_t done);
  // Makes way for another line of output.
  void Erase();

 private:
  std::string title_;
  int64_t total_;
  std::string whole_;
  bool terminal_;
  bool shown_ = false;
  int64_t first_done_ = -1;
  Clock::time_point first_time_;
  Clock::time_point next_;
};

}  // namespace canvass
