// Finds a model's tensors by role, whatever they are called on disk.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "worker/checkpoint/safetensors.h"
#include "worker/checkpoint/tensor_names.h"

namespace canvass {

class Checkpoint {
 public:
  // Where the tensor of a role lies.
  struct Place {
    // The rows that it takes of a fused tensor.
    struct Rows {
      int64_t first, count, total;
    };

    std::string name;            // As the files have it, or would have it.
    const StoredTensor* tensor;  // Null if they lack it.
    std::optional<Rows> rows;
  };

  // `tensors` must outlive this.
  explicit Checkpoint(const StoredTensors& tensors, TensorNames names = {});

  // The prefix of the embeddings' and the layers' roles, and that of the head's.
  const std::string& body() const { return names_.body; }
  const std::string& head() const { return names_.head; }

  Place Find(const std::string& role) const;

 private:
  const StoredTensors& tensors_;
  TensorNames names_;
};

// `name` without the "model." and "language_model." that wrappers put before it, in any number.
std::string_view WithoutWrappers(std::string_view name);

}  // namespace canvass
