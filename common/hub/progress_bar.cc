#include "common/hub/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/strings/str_format.h"

namespace canvass {

ProgressBar::ProgressBar(std::string title, int64_t total_bytes)
    : title_(std::move(title)), total_bytes_(total_bytes), terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (terminal_ && shown_) absl::FPrintF(stderr, "\n");
}

void ProgressBar::Show(int64_t done_bytes) {
  const auto now = std::chrono::steady_clock::now();
  if (total_bytes_ <= 0 || (now < next_ && done_bytes != total_bytes_)) return;
  next_ = now + std::chrono::milliseconds(terminal_ ? 100 : 10'000);
  shown_ = true;

  constexpr int64_t kWidth = 24;
  const int64_t filled = std::min(kWidth, kWidth * done_bytes / total_bytes_);
  absl::FPrintF(stderr, "%s [%s%s] %3d%% of %.1f MB%s", title_, std::string(filled, '#'),
                std::string(kWidth - filled, '.'), 100 * done_bytes / total_bytes_,
                static_cast<double>(total_bytes_) / 1e6, terminal_ ? "\r" : "\n");
}

}  // namespace canvass
