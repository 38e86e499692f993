#include "common/base/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"

namespace canvass {

ProgressBar::ProgressBar(std::string title, int64_t total, std::string whole)
    : title_(std::move(title)),
      total_(total),
      whole_(std::move(whole)),
      terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (terminal_ && shown_) absl::FPrintF(stderr, "\n");
}

void ProgressBar::Erase() {
  if (terminal_ && std::exchange(shown_, false)) absl::FPrintF(stderr, "\r\033[K");
}

void ProgressBar::Show(int64_t done) {
  const Clock::time_point now = Clock::now();
  if (total_ <= 0 || (now < next_ && done != total_)) return;
  next_ = now + std::chrono::milliseconds(terminal_ ? 100 : 10'000);
  if (first_done_ < 0) {
    first_done_ = done;
    first_time_ = now;
  }
  std::string left;
  if (done > first_done_ && done < total_) {
    const absl::Duration time =
        absl::FromChrono(now - first_time_) / (done - first_done_) * (total_ - done);
    left = ", " + absl::FormatDuration(absl::Ceil(time, absl::Seconds(1))) + " left";
  }

  Erase();
  shown_ = true;
  constexpr int64_t kWidth = 24;
  const int64_t filled = std::min(kWidth, kWidth * done / total_);
  absl::FPrintF(stderr, "%s [%s%s] %3d%% of %s%s%s", title_, std::string(filled, '#'),
                std::string(kWidth - filled, '.'), 100 * done / total_, whole_, left,
                terminal_ ? "" : "\n");
}

}  // namespace canvass
