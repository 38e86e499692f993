// What the matrices that oneDNN multiplies have in common.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <dnnl.hpp>

namespace canvass::cpu {

using dnnl::memory;
using Type = memory::data_type;
using Format = memory::format_tag;

// The packed layout is the one oneDNN prefers for this many rows, and then serves any number.
inline constexpr int64_t kTypicalRows = 256;

inline const dnnl::engine& Engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

inline dnnl::stream& Stream() {
  thread_local dnnl::stream stream(Engine());
  return stream;
}

// Each number of rows adds products of 300 KiB to oneDNN's cache. At its default of 1,024 a
// worker's memory creeps up for a long time, though a dense model's pass needs only a few. A
// mixture of experts has thousands of matrices, and needs many in each layer.
inline void SizeProductCacheForOneMoreMatrix() {
  static std::atomic<int> matrices = 0;
  if (std::getenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY") != nullptr) return;
  dnnl::set_primitive_cache_capacity(std::clamp(++matrices / 8, 32, 1024));
}

inline bool HasIsa(dnnl::cpu_isa isa) {
  const auto needed = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

}  // namespace canvass::cpu
