// The GPU's fast paths. Each can be switched off, and a plainer one then takes its place.
#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "common/base/log.h"

namespace canvass::cuda {

// A path may rely on those before it.
enum class Path {
  kProduct,  // bf16 products with f32 results.
  kAddNorm,
  kNormRope,
  kGate,
  kConvolve,
  kLabelHead,
  kDeltaRule,
  kAttention,       // Split in parts and merged, with our own kernel for each part.
  kFlashAttention,  // libtorch's for each part.
  kGroupedProduct,
  kLibraryGroupedProduct,
  kGraphs
};

inline constexpr std::array<std::string_view, 12> kPathNames = {"product",
                                                                "add_norm",
                                                                "norm_rope",
                                                                "gate",
                                                                "convolve",
                                                                "label_head",
                                                                "delta_rule",
                                                                "attention",
                                                                "flash_attention",
                                                                "grouped_product",
                                                                "library_grouped_product",
                                                                "graphs"};

// All are on at first. Thread-safe.
class Paths {
 public:
  bool on(Path path) const { return !off_[static_cast<size_t>(path)]; }
  void Set(Path path, bool on) { off_[static_cast<size_t>(path)] = !on; }
  void SetAll(bool on) {
    for (std::atomic<bool>& off : off_) off = !on;
  }

  void SwitchOff(Path path, std::string_view why) {
    Set(path, false);
    Log("warning: the GPU path ", kPathNames[static_cast<size_t>(path)], " is switched off: ", why);
  }

 private:
  std::array<std::atomic<bool>, kPathNames.size()> off_{};
};

}  // namespace canvass::cuda
