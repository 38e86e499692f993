// Low-rank updates to a model's projections, and their training.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/layers/spec.h"
#include "worker/pass.h"

namespace canvass {

struct LoraOptions {
  int gpu = -1;  // Negative for the CPU.
  bool bf16 = false;
  int threads = 1;
  int rank = 8;
  double alpha = 16;
  uint64_t seed = 0;
};

// A model that runs the passes that serve it, with gradients. Not thread-safe.
class LoraModel {
 public:
  // INVALID_ARGUMENT if it has no projection to adapt.
  static absl::StatusOr<std::unique_ptr<LoraModel>> Load(const DecoderSpec& spec,
                                                         const StoredTensors& tensors,
                                                         const LoraOptions& options);
  virtual ~LoraModel() = default;

  // The pass must have no prefix, keep nothing, and read only logits.
  virtual absl::StatusOr<PassOutput> Run(const Pass& pass) = 0;
  // Adds to the gradients, given the slope of a loss against each output of the last Run().
  virtual absl::Status Backward(const Pass& pass, const PassOutput& slopes) = 0;
  // One step of AdamW, counted from 1, on gradients clipped to a norm of 1, which it then clears.
  virtual void Step(int step, double learning_rate) = 0;

  // PEFT's two files.
  virtual std::string AdapterConfig(const std::string& model) const = 0;
  virtual std::string AdapterWeights() const = 0;
  // A safetensors file of the factors and of Adam's moments, with `note` as metadata.
  virtual std::string Checkpoint(const std::string& note) const = 0;
  // From either file. Without moments, those stay as they are.
  virtual absl::Status Restore(const StoredTensors& tensors) = 0;
};

// Empty if the file has none.
std::string CheckpointNote(std::string_view file);

}  // namespace canvass
