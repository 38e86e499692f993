// What the engine needs from a model.
#pragma once

#include "absl/status/statusor.h"
#include "worker/pass.h"

namespace canvass {

// A model's weights and its key/value pool. Not thread-safe.
class Model {
 public:
  struct Limits {
    int vocab_size = 0;
    int max_positions = 0;
    int num_pages = 0;
  };

  virtual ~Model() = default;
  virtual Limits limits() const = 0;
  // `pass` must lie within the limits. After an error, the pages it was to keep hold nonsense.
  virtual absl::StatusOr<PassOutput> Run(const Pass& pass) = 0;
};

}  // namespace canvass
