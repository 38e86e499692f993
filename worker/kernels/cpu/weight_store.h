// Memory for packed weights, and a file that keeps converted ones for the next start.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "worker/kernels/cpu/instructions.h"

namespace canvass::cpu {

// Hands out huge pages in pieces. A product would otherwise cross a page every few rows of a panel.
class WeightArena {
 public:
  // `bytes` is a multiple of 64, and so is the address.
  std::shared_ptr<Word> Allocate(size_t bytes);

 private:
  std::shared_ptr<std::byte> region_;
  std::span<std::byte> free_;
};

// The matrices of one model, in the order in which it loads them. The file is only a cache: a
// matrix that is missing, stale or damaged is converted again.
class WeightFile {
 public:
  // `variant` tells apart the forms that the same `sources` take. Each has a file in `folder`.
  WeightFile(const std::string& folder, std::span<const std::string> sources,
             const std::string& variant);

  // The next matrix, from the file if it is there with the same `description` and the sources have
  // not been touched, or else from `convert`.
  std::shared_ptr<const Word> Next(std::string_view description, size_t bytes,
                                   absl::FunctionRef<std::shared_ptr<const Word>()> convert);

  // Writes the file anew if anything had to be converted, and logs what happened.
  void Finish() const;

 private:
  struct alignas(64) Header {
    uint64_t format;
    uint64_t origin;  // A hash of the sources' identities and the description.
    uint64_t bytes;
    uint64_t checksum;
    uint64_t unused[4];
  };
  struct Entry {
    Header header;
    std::shared_ptr<const Word> words;
  };

  absl::Status Write() const;

  std::string path_;
  std::string identity_;
  std::shared_ptr<std::byte> mapping_;
  size_t size_ = 0;
  size_t offset_ = 0;
  std::vector<Entry> entries_;
  bool converted_ = false;
};

}  // namespace canvass::cpu
