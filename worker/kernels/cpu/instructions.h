// The product instructions that a CPU has beyond its vectors, which Highway chooses.
#pragma once

#include <cstdint>

namespace canvass::cpu {

struct Instructions {
  // Those of this CPU. ONEDNN_MAX_CPU_ISA caps them, and the vectors too.
  static Instructions Detect();

  bool bf16 = false;  // Two bf16 products in each lane.
  bool vnni = false;  // Four 8-bit products in each lane.
  bool amx = false;   // Tiles of either, which are left to oneDNN.
};

// Products read their operands in words of 32 bits. Each holds one, two or four numbers.
using Word = uint32_t;

// How a product multiplies two words. Sums are f32, or else exact integers.
enum class Arithmetic {
  kF32,
  kBf16,
  kWidenedBf16,  // Without bf16 instructions: a word of weights meets two f32 inputs.
  kInt8,
  // Bytes without VNNI. They are rounded more coarsely, so that each half of kShortSumWords words
  // can be summed in 16 bits, which takes five multiplications in place of eight.
  kShortSums,
  kInt16,  // Only attention uses it.
};

inline constexpr int kShortSumWords = 4;

// Words of inputs for each word of weights.
constexpr int InputWords(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kWidenedBf16 ? 2 : 1;
}

constexpr bool IsInteger(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kInt8 || arithmetic == Arithmetic::kShortSums;
}

}  // namespace canvass::cpu
