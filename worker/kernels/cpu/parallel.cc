#include "worker/kernels/cpu/parallel.h"

#include <omp.h>

#include <atomic>
#include <vector>

namespace canvass::cpu {
namespace {

struct alignas(64) Range {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t)> task) {
  const int64_t shares = std::min<int64_t>(omp_get_max_threads(), (count + grain - 1) / grain);
  if (shares <= 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  std::vector<Range> ranges(shares);
  for (int64_t i = 0; i < shares; ++i) {
    ranges[i].next = count * i / shares;
    ranges[i].end = count * (i + 1) / shares;
  }
#pragma omp parallel
  for (int64_t turn = 0, own = omp_get_thread_num(); own < shares && turn < shares; ++turn) {
    Range& range = ranges[(own + turn) % shares];
    while (range.next < range.end) {
      const int64_t first = range.next.fetch_add(grain);
      for (int64_t i = first; i < std::min(first + grain, range.end); ++i) task(i);
    }
  }
}

}  // namespace canvass::cpu
