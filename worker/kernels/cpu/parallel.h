// Loops on the OpenMP threads that libtorch also uses.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace canvass::cpu {

// Calls task(i) for each i in [0, count). Each thread goes through a range of its own, `grain` at a
// time, so that i + 1 is nearly always its next; then it helps the others with theirs. A loop of no
// more than `grain` stays on the calling thread. `task` must not throw.
void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t)> task);

// ParallelFor over the rows of a matrix, for work that is cheap per number.
inline void ForEachRow(int64_t rows, int64_t width, absl::FunctionRef<void(int64_t)> task) {
  ParallelFor(rows, std::max<int64_t>(1, 16384 / width), task);
}

}  // namespace canvass::cpu
