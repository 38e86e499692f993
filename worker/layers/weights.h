// Turns stored tensors into the parts of a layer.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/checkpoint/checkpoint.h"
#include "worker/kernels/kernels.h"

namespace canvass {

// The tensors whose roles have one prefix. A tensor that is missing, misshapen or of the wrong type
// throws std::invalid_argument, which names it. `checkpoint` and `kernels` must outlive this.
class Weights {
 public:
  Weights(const Checkpoint& checkpoint, Kernels& kernels, std::string prefix = "")
      : checkpoint_(checkpoint),
        kernels_(kernels),
        prefix_(std::move(prefix)),
        rank_(kernels.collectives().rank()) {}

  // The tensors under "name.".
  Weights Under(const std::string& name) const {
    Weights under = *this;
    under.prefix_ += name + ".";
    return under;
  }
  // For a block that every rank holds whole.
  Weights Unshared() const {
    Weights whole = *this;
    whole.rank_ = {};
    return whole;
  }
  Rank rank() const { return rank_; }
  Weights Root() const { return {checkpoint_, kernels_}; }
  bool Has(const std::string& name) const { return Find(name).tensor != nullptr; }
  Checkpoint::Place Find(const std::string& name) const { return checkpoint_.Find(prefix_ + name); }
  Kernels& kernels() const { return kernels_; }
  // Throws an error that says `why` about the tensor.
  [[noreturn]] void Refuse(const std::string& name, const std::string& why) const;

  // A float tensor as it lies in the file, unless it is quantised or an adapter changes it. A first
  // size of kAnyRows accepts any. Its pages are given back when its last view dies, so a copy is
  // not held twice.
  static constexpr int64_t kAnyRows = -1;
  at::Tensor View(const std::string& name, at::IntArrayRef shape) const;

  // A copy in f32, on the device.
  at::Tensor Floats(const std::string& name, at::IntArrayRef shape) const;
  std::vector<int64_t> Integers(const std::string& name, int64_t count) const;
  // From "name.weight" and "name.bias".
  std::unique_ptr<Linear> Projection(const std::string& name, int64_t outputs, int64_t inputs,
                                     bool bias = false) const;
  // Only some of its outputs.
  std::unique_ptr<Linear> Outputs(const std::string& name, int64_t outputs, int64_t inputs,
                                  std::span<const Slice> own, bool bias = false) const;
  // Only some of its inputs. The results of all ranks sum to the projection's.
  std::unique_ptr<Linear> Inputs(const std::string& name, int64_t outputs, int64_t inputs,
                                 Slice own, bool bias = false) const;

 private:
  at::Tensor Read(const std::string& name, at::IntArrayRef shape, bool integers) const;
  at::Tensor WithUpdate(const std::string& name, const at::Tensor& tensor) const;
  std::unique_ptr<Linear> Adapt(const std::string& name, int64_t outputs, int64_t inputs,
                                std::unique_ptr<Linear> linear) const;

  const Checkpoint& checkpoint_;
  Kernels& kernels_;
  std::string prefix_;
  Rank rank_;
};

// Those of `tensor` along `dim`, end to end. They must be in order.
at::Tensor Take(const at::Tensor& tensor, std::span<const Slice> slices, int dim = 0);

}  // namespace canvass
