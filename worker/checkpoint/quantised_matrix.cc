#include "worker/checkpoint/quantised_matrix.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace canvass {
namespace {

template <typename Number>
Number NumberAt(const StoredTensor& stored, int64_t index) {
  Number number;
  std::memcpy(&number, stored.data.get() + index * sizeof(Number), sizeof(Number));
  return number;
}

// The values of a small float, which has a sign, an exponent and a mantissa, and no infinity.
template <int kExponentBits, int kMantissaBits>
constexpr auto SmallFloats() {
  std::array<float, 2 << (kExponentBits + kMantissaBits)> values{};
  for (size_t code = 0; code < values.size() / 2; ++code) {
    const size_t exponent = code >> kMantissaBits;
    const size_t mantissa = code % (1 << kMantissaBits);
    const size_t whole =
        exponent == 0 ? mantissa : (mantissa + (1 << kMantissaBits)) << (exponent - 1);
    values[code] =
        static_cast<float>(whole) / (1 << ((1 << (kExponentBits - 1)) + kMantissaBits - 2));
    values[code + values.size() / 2] = -values[code];
  }
  return values;
}

constexpr auto kE4M3 = SmallFloats<4, 3>();
constexpr auto kE2M1 = SmallFloats<2, 1>();

uint32_t Unpack(const QuantisedArray& array, int64_t row, int64_t column) {
  int64_t along = array.packs_rows ? row : column;
  const int64_t across = array.packs_rows ? column : row;
  if (array.interleaved) along = along / 8 * 8 + along % 8 / 2 + along % 2 * 4;
  const int64_t width = array.stored.shape[1];
  const bool downwards = array.packs_rows != array.transposed;
  const auto word = [&](int64_t index) -> uint64_t {
    return NumberAt<uint32_t>(array.stored,
                              downwards ? index * width + across : across * width + index);
  };
  const uint64_t bit = along * array.bits;
  const auto first = static_cast<int64_t>(bit / 32);
  const uint64_t both = word(first) | (bit % 32 + array.bits > 32 ? word(first + 1) << 32 : 0);
  return both >> bit % 32 & ((1U << array.bits) - 1);
}

}  // namespace

float QuantisedArray::At(int64_t row, int64_t column) const {
  const int64_t index = transposed ? column * rows + row : row * columns + column;
  switch (type) {
    case Type::kF32:
      return NumberAt<float>(stored, index);
    case Type::kF16:
      return static_cast<float>(NumberAt<_Float16>(stored, index));
    case Type::kBf16:
      return std::bit_cast<float>(uint32_t{NumberAt<uint16_t>(stored, index)} << 16);
    case Type::kE4M3: {
      const auto code = NumberAt<uint8_t>(stored, index);
      return (code & 0x7f) == 0x7f ? NAN : kE4M3[code];
    }
    case Type::kE8M0:
      return std::ldexp(1.0F, NumberAt<uint8_t>(stored, index) - 127);
    case Type::kE2M1:
      return kE2M1[NumberAt<uint8_t>(stored, index >> 1) >> (index & 1) * 4 & 15];
    case Type::kI8:
      return NumberAt<int8_t>(stored, index);
    case Type::kI32:
      return static_cast<float>(NumberAt<int32_t>(stored, index));
    case Type::kPacked:
      break;
  }
  return static_cast<float>(Unpack(*this, row, column));
}

void QuantisedMatrix::ReadRow(int64_t row, std::span<float> numbers) const {
  std::vector<std::pair<float, float>> groups(scales.columns);
  for (int64_t group = 0; group < scales.columns; ++group) {
    float zero = zeros ? zeros->At(row / block_rows, group) : 0;
    if (zeros_are_one_less) zero = std::fmod(zero + 1, static_cast<float>(1 << codes.bits));
    groups[group] = {zero + offset, scales.At(row / block_rows, group) * factor};
  }
  for (int64_t first = 0; first < codes.columns; first += block_columns) {
    const int64_t block = first / block_columns;
    for (int64_t i = first; i < std::min(first + block_columns, codes.columns); ++i) {
      const auto [zero, scale] =
          groups[group_of_column ? static_cast<int64_t>(group_of_column->At(0, i)) : block];
      numbers[i] = (codes.At(row, i) - zero) * scale;
    }
  }
}

void QuantisedMatrix::Release() const {
  codes.stored.Release();
  scales.stored.Release();
  if (zeros) zeros->stored.Release();
}

}  // namespace canvass
