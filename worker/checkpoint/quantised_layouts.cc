// Tells from its tensors' names, types and shapes how a quantised matrix is laid out.
#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "common/base/status.h"
#include "worker/checkpoint/quantised_matrix.h"

namespace canvass {
namespace {

using ArrayType = QuantisedArray::Type;

int64_t Blocks(int64_t count, int64_t size) { return (count + size - 1) / size; }

// The tensors of one module. What is wrong with one throws std::invalid_argument.
class QuantisedModule {
 public:
  QuantisedModule(const StoredTensors& tensors, std::string_view name)
      : tensors_(tensors), prefix_(absl::StrCat(name, ".")) {}

  bool Has(const std::string& part) const { return tensors_.contains(prefix_ + part); }

  void Require(bool fine, const std::string& part, std::string_view otherwise) const {
    if (!fine) throw std::invalid_argument(absl::StrCat("tensor ", prefix_, part, " ", otherwise));
  }

  const StoredTensor& Stored(const std::string& part) const {
    Require(Has(part), part, "is missing from the weights");
    return tensors_.at(prefix_ + part);
  }

  // A vector is one column, or one row if `transposed`.
  QuantisedArray Array(const std::string& part, bool transposed = false) const {
    static const std::map<std::string, std::pair<ArrayType, size_t>> kTypes = {
        {"F32", {ArrayType::kF32, 4}},      {"F16", {ArrayType::kF16, 2}},
        {"BF16", {ArrayType::kBf16, 2}},    {"F8_E4M3", {ArrayType::kE4M3, 1}},
        {"F8_E8M0", {ArrayType::kE8M0, 1}}, {"U8", {ArrayType::kE8M0, 1}},
        {"I8", {ArrayType::kI8, 1}},        {"I32", {ArrayType::kI32, 4}}};
    const StoredTensor& stored = Stored(part);
    const auto type = kTypes.find(stored.dtype);
    Require(type != kTypes.end(), part, "is " + stored.dtype + ", which is not read");
    Require(stored.shape.size() <= 2, part, "has more than two dimensions");
    std::vector<int64_t> shape = stored.shape;
    shape.resize(2, 1);
    Require(std::ranges::min(shape) > 0 && std::ranges::max(shape) <= INT32_MAX &&
                stored.num_bytes == shape[0] * shape[1] * type->second.second,
            part, "has bytes that do not fit its shape");
    return {stored, type->second.first, shape[transposed ? 1 : 0], shape[transposed ? 0 : 1],
            transposed};
  }

  // `count` numbers are packed along the rows, or else along the columns.
  QuantisedArray Packed(const std::string& part, bool transposed, bool packs_rows, int64_t count,
                        int bits) const {
    QuantisedArray array = Array(part, transposed);
    int64_t& words = packs_rows ? array.rows : array.columns;
    Require(array.type == ArrayType::kI32 && array.stored.shape.size() == 2 && bits >= 1 &&
                bits <= 8 && count > 0 && words == Blocks(count * bits, 32),
            part, "is not packed in a way that is read");
    words = count;
    array.type = ArrayType::kPacked;
    array.bits = bits;
    array.packs_rows = packs_rows;
    return array;
  }

  // Finds the blocks that the scales are for, and checks that no index can be out of bounds.
  void Settle(const std::string& scales, const Quantisation& quantisation,
              QuantisedMatrix& matrix) const {
    const auto size = [](const QuantisedArray& array) {
      return std::pair(array.rows, array.columns);
    };
    const auto [rows, columns] = size(matrix.codes);
    std::pair block(rows / matrix.scales.rows, columns / matrix.scales.columns);
    const auto fits = [&](std::pair<int64_t, int64_t> one) {
      return one.first > 0 && one.second > 0 &&
             size(matrix.scales) == std::pair(Blocks(rows, one.first), Blocks(columns, one.second));
    };
    const auto stated = std::ranges::find_if(quantisation.blocks, fits);
    const bool even = rows % matrix.scales.rows == 0 && columns % matrix.scales.columns == 0;
    Require(stated != quantisation.blocks.end() || even, scales,
            "has a shape that fits no block of its matrix");
    std::tie(matrix.block_rows, matrix.block_columns) =
        stated == quantisation.blocks.end() ? block : *stated;
    Require(!matrix.zeros || size(*matrix.zeros) == size(matrix.scales), scales,
            "has another shape than its zero points");
    if (!matrix.group_of_column) return;
    const QuantisedArray& groups = *matrix.group_of_column;
    bool fine = groups.type == ArrayType::kI32 && size(groups) == std::pair(int64_t{1}, columns);
    for (int64_t i = 0; fine && i < columns; ++i)
      fine = groups.At(0, i) >= 0 && static_cast<int64_t>(groups.At(0, i)) < matrix.scales.columns;
    Require(fine, scales, "lacks a group that its g_idx names");
  }

 private:
  const StoredTensors& tensors_;
  std::string prefix_;
};

void ReadPackedIntegers(const QuantisedModule& module, QuantisedMatrix& matrix) {
  const StoredTensor& shape = module.Stored("weight_shape");
  const size_t item_bytes = shape.dtype == "I64" ? 8 : 4;
  module.Require(shape.num_bytes == 2 * item_bytes, "weight_shape", "is not two integers");
  int32_t columns = 0;
  std::memcpy(&columns, shape.data.get() + item_bytes, sizeof(columns));
  const int bits =
      static_cast<int>(module.Array("weight_packed").columns * 32 / std::max(1, columns));
  matrix.codes = module.Packed("weight_packed", false, /*packs_rows=*/false, columns, bits);
  if (module.Has("weight_zero_point") && module.Stored("weight_zero_point").dtype == "I32") {
    matrix.zeros =
        module.Packed("weight_zero_point", false, /*packs_rows=*/true, matrix.scales.rows, bits);
  } else {
    matrix.offset = static_cast<float>(1 << (bits - 1));
  }
}

QuantisedMatrix ReadScaled(const QuantisedModule& module, const std::string& scales,
                           const Quantisation& quantisation) {
  module.Require(!module.Has("pre_quant_scale"), "pre_quant_scale", "is not supported");
  QuantisedMatrix matrix{.scales = module.Array(scales)};
  const std::string codes = module.Has("weight_packed") ? "weight_packed" : "weight";
  matrix.codes = module.Array(codes);
  if (module.Has("weight_zero_point")) matrix.zeros = module.Array("weight_zero_point");
  if (matrix.codes.type == ArrayType::kI32) ReadPackedIntegers(module, matrix);
  if (matrix.codes.stored.dtype == "U8") {
    matrix.codes.type = ArrayType::kE2M1;
    matrix.codes.columns *= 2;
  }
  module.Require(matrix.codes.type >= ArrayType::kE4M3, codes, "has a scale, but is not quantised");
  // NVIDIA's tools store the second scale of NVFP4, and compressed-tensors stores its inverse.
  if (module.Has("weight_scale_2")) matrix.factor = module.Array("weight_scale_2").At(0, 0);
  if (module.Has("weight_global_scale"))
    matrix.factor = 1 / module.Array("weight_global_scale").At(0, 0);
  if (module.Has("weight_g_idx")) matrix.group_of_column = module.Array("weight_g_idx", true);
  module.Settle(scales, quantisation, matrix);
  return matrix;
}

QuantisedMatrix ReadAwqOrGptq(const QuantisedModule& module, const Quantisation& quantisation) {
  QuantisedMatrix matrix{.scales = module.Array("scales", /*transposed=*/true)};
  const int64_t rows = matrix.scales.rows;
  const int bits = static_cast<int>(module.Array("qzeros").columns * 32 / rows);
  matrix.zeros = module.Packed("qzeros", /*transposed=*/true, /*packs_rows=*/true, rows, bits);
  if (quantisation.method == Quantisation::Method::kAwq) {
    module.Require(bits == 4 && rows % 8 == 0, "qzeros", "is not of four bits");
    matrix.codes = module.Packed("qweight", /*transposed=*/true, /*packs_rows=*/true, rows, bits);
    matrix.codes.interleaved = matrix.zeros->interleaved = true;
  } else {
    matrix.codes = module.Packed("qweight", /*transposed=*/true, /*packs_rows=*/false,
                                 module.Array("qweight").rows * 32 / bits, bits);
    module.Require(matrix.codes.rows == rows, "qweight", "has other outputs than its scales");
    matrix.zeros_are_one_less = quantisation.method == Quantisation::Method::kGptq;
    if (module.Has("g_idx")) matrix.group_of_column = module.Array("g_idx", /*transposed=*/true);
  }
  module.Settle("scales", quantisation, matrix);
  return matrix;
}

}  // namespace

absl::Status JoinQuantised(const Quantisation& quantisation, StoredTensors& tensors) try {
  const bool scaled = quantisation.method == Quantisation::Method::kScaled;
  StoredTensors joined;
  for (const auto& [name, tensor] : tensors) {
    const size_t dot = name.rfind('.');
    const std::string part = name.substr(dot + 1);
    const bool has_scales = part == "weight_scale" || part == "weight_scale_inv";
    if (!has_scales && part != "qweight") continue;
    if (quantisation.method == Quantisation::Method::kNone || has_scales != scaled)
      return Invalid("tensor ", name, " is quantised in a way that config.json does not state");
    const QuantisedModule module(tensors, name.substr(0, dot));
    const auto matrix = std::make_shared<const QuantisedMatrix>(
        scaled ? ReadScaled(module, part, quantisation) : ReadAwqOrGptq(module, quantisation));
    joined[name.substr(0, dot) + ".weight"] = {.shape = {matrix->codes.rows, matrix->codes.columns},
                                               .quantised = matrix};
  }
  for (auto& [name, tensor] : joined) tensors[name] = std::move(tensor);
  return absl::OkStatus();
} catch (const std::invalid_argument& error) {
  return Invalid(error.what());
}

}  // namespace canvass
