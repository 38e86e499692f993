// Random numbers that depend only on a seed and on what they are for.
#pragma once

#include <cstdint>

namespace canvass {

// SplitMix64 over a path of indices. Nothing is consumed, so no draw depends on the order of
// others, on the batch, or on the standard library.
class Noise {
 public:
  explicit Noise(uint64_t seed) : key_(Mix(seed)) {}

  Noise Of(uint64_t index) const { return Noise(key_ + index); }
  // Strictly between 0 and 1.
  double Uniform(uint64_t index) const {
    return (static_cast<double>(Mix(key_ + index) >> 12) + 0.5) * 0x1p-52;
  }
  int Below(int limit, uint64_t index) const { return static_cast<int>(Mix(key_ + index) % limit); }

 private:
  static uint64_t Mix(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

}  // namespace canvass
