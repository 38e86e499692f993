// Loops on the OpenMP threads that libtorch and oneDNN also use.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace canvass::cpu {

// Calls task(i) for each i in [0, count). Threads take `grain` of them at a time as they come free;
// a loop of no more than that stays on the calling thread. `task` must not throw.
inline void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t)> task) {
#pragma omp parallel for schedule(dynamic, grain) if (count > grain)
  for (int64_t i = 0; i < count; ++i) task(i);
}

// ParallelFor over the rows of a matrix, for work that is cheap per number.
inline void ForEachRow(int64_t rows, int64_t width, absl::FunctionRef<void(int64_t)> task) {
  ParallelFor(rows, std::max<int64_t>(1, 16384 / width), task);
}

}  // namespace canvass::cpu
