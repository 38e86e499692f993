// What the engine needs from a model.
#pragma once

#include <algorithm>

#include "absl/status/statusor.h"
#include "common/model/diffusion.h"
#include "worker/pass.h"

namespace canvass {

// A model's weights and its pools of pages and snapshots. Not thread-safe.
class Model {
 public:
  struct Limits {
    int vocab_size = 0;
    int max_positions = 0;
    int num_pages = 0;
    // Both are 0 for a model that needs no snapshots. Otherwise there are at least two.
    int num_snapshots = 0;
    int snapshot_interval = 0;  // The tokens of a state from one snapshot to the next.
    Diffusion diffusion;
    int64_t cache_bytes = 0;  // The budget of the pages and snapshots, on each rank.
    int num_layers = 0;
    int pointer_dim = 0;       // Of a pointer head's queries and keys; 0 for none.
    int resumable_layers = 0;  // The most that a pass may have as its probed layers.

    // The longest prompt, from root to leaf, that the model and its cache allow.
    int max_tokens() const { return std::min(max_positions, num_pages); }
  };

  virtual ~Model() = default;
  virtual Limits limits() const = 0;
  // `pass` must lie within the limits. After an error, what it was to store holds nonsense.
  virtual absl::StatusOr<PassOutput> Run(const Pass& pass) = 0;
};

}  // namespace canvass
