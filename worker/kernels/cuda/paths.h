// The GPU's fast paths. Each can be switched off, and a plainer one then takes its place.
#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "common/base/log.h"

namespace canvass::cuda {

// A path may rely on those before it.
enum class Path {
  kProduct,  // Joined, and with no sum split.
  kAddNorm,
  kNormRope,
  kGate,
  kConvolve,
  kLabelHead,
  kDeltaRule,
  kAttention,       // Split in parts and merged, with our own kernel for each part.
  kFlashAttention,  // libtorch's for each part.
  kGroupedProduct,  // The router, the experts in one launch, and their sum.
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

  // Whether a path is on and `suits` the case at hand. One that does not is not `taken`.
  bool Take(Path path, bool suits) {
    if (!suits) bypassed_[static_cast<size_t>(path)] = true;
    return suits && on(path);
  }
  bool taken(Path path) const { return on(path) && !bypassed_[static_cast<size_t>(path)]; }
  void ForgetBypasses() {
    for (std::atomic<bool>& bypassed : bypassed_) bypassed = false;
  }

  // Whether no plain version stands in for a path. Those may wait for the GPU, as no graph can.
  bool AllowGraphs() const {
    for (size_t i = 0; i < kPathNames.size(); ++i) {
      const auto path = static_cast<Path>(i);
      if (!taken(path) && path != Path::kFlashAttention && path != Path::kLibraryGroupedProduct)
        return false;
    }
    return true;
  }

  void SwitchOff(Path path, std::string_view why) {
    Set(path, false);
    Log("warning: the GPU path ", kPathNames[static_cast<size_t>(path)], " is switched off: ", why);
  }

 private:
  std::array<std::atomic<bool>, kPathNames.size()> off_{}, bypassed_{};
};

}  // namespace canvass::cuda
