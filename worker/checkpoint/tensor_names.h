// How a family's checkpoints name and fuse their tensors.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace canvass {

// Layers ask for a tensor by its role, which is the name that Llama or Qwen gives such a tensor:
// "layers.0.mlp.up_proj.weight", for example. This table says where a family differs.
struct TensorNames {
  // Pairs of a part of a role and what the checkpoint has in its place. All are replaced at once.
  using Spelling = std::vector<std::pair<std::string, std::string>>;

  // Projections that are stored as one, with their outputs end to end.
  struct Fusion {
    std::string stored;
    std::vector<std::pair<std::string, int64_t>> parts;  // Each one's role and number of outputs.
  };

  // The prefixes of the layers and of the vocabulary head, if they are not the usual ones.
  std::string body;
  std::string head;
  std::vector<Spelling> spellings;  // They are tried in order, and then the role itself.
  std::vector<Fusion> fusions;
};

}  // namespace canvass
