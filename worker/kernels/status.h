// What kernels report of themselves, free of libtorch.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace canvass {

// In bytes.
struct GpuMemory {
  bool unified = false;  // Whether it is also the host's.
  int64_t total = 0;
  int64_t free = 0;
  int64_t allocated = 0;  // By this process's tensors.
  int64_t peak = 0;       // The most that has been allocated.
  int64_t reserved = 0;   // By its allocator, which keeps freed blocks.
};

struct GpuStatus {
  GpuMemory memory;
  std::map<std::string, bool> enabled;  // Whether each fast path is taken, by its name.
  int64_t graphs = 0;
  int64_t eager_passes = 0;
  int64_t graph_passes = 0;
};

}  // namespace canvass
