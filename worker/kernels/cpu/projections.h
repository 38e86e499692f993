// Makes the projections of the tuned kernels, on packed weights.
#pragma once

#include <memory>
#include <optional>

#include "worker/kernels/cpu/instructions.h"
#include "worker/kernels/cpu/matrix.h"
#include "worker/kernels/cpu/weight_store.h"
#include "worker/kernels/kernels.h"

namespace canvass::cpu {

// The methods are those of Kernels.
class Projections {
 public:
  Projections(c10::ScalarType dtype, bool int8, Instructions instructions);

  void BeginLoading(const std::string& folder, std::span<const std::string> files, Rank rank);
  void FinishLoading();
  std::unique_ptr<Linear> MakeLinear(const at::Tensor& weight, const at::Tensor& bias);
  // Both must be from MakeLinear().
  static at::Tensor GatedProducts(Activation activation, Linear& gate, Linear& up,
                                  const at::Tensor& x);

 private:
  class Packed;
  struct LatestInput;

  Arithmetic ArithmeticFor(const at::Tensor& weight) const;
  std::shared_ptr<const Word> Pack(const at::Tensor& weight, const MatrixLayout& layout);

  c10::ScalarType dtype_;
  bool int8_;
  Instructions instructions_;
  std::shared_ptr<LatestInput> floats_, integers_;
  WeightArena arena_;
  std::optional<WeightFile> file_;
};

}  // namespace canvass::cpu
