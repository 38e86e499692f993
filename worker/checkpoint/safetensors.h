// Reads safetensors files by mapping them into memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace canvass {

struct LowRankUpdate;
struct QuantisedMatrix;

// A tensor in a mapped file. The mapping lasts as long as any copy of `data`.
struct StoredTensor {
  std::string dtype;  // As the file spells it, such as "BF16".
  std::vector<int64_t> shape;
  std::shared_ptr<const std::byte> data;
  size_t num_bytes = 0;
  std::shared_ptr<const LowRankUpdate> update;  // An adapter's, to add when the tensor is read.
  std::span<const std::byte> file;              // The whole mapping, or empty if there is none.
  std::shared_ptr<const QuantisedMatrix> quantised;  // If set, it stands for the type and the data.

  // Gives back the pages that reading it has brought in. Any that is touched again is read again.
  void Release() const;
};

// scale * b * a. Both are matrices of floats.
struct LowRankUpdate {
  StoredTensor a, b;
  double scale;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// A whole file, as a tensor of bytes.
absl::StatusOr<StoredTensor> MapWholeFile(const std::string& path);

// Maps every tensor of the files. Errors name the file; one that is cut short is DATA_LOSS.
absl::StatusOr<StoredTensors> MapSafetensors(std::span<const std::string> paths);

}  // namespace canvass
