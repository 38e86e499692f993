// Download progress on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace canvass {

// Redraws one line on a terminal; elsewhere prints a line every ten seconds.
class ProgressBar {
 public:
  // A total of zero shows nothing.
  ProgressBar(std::string title, int64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Show(int64_t done_bytes);

 private:
  std::string title_;
  int64_t total_bytes_;
  bool terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace canvass
