#include "worker/kernels/cpu/projections.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "absl/strings/str_cat.h"
#include "worker/kernels/cpu/panel.h"
#include "worker/kernels/cpu/products.h"
#include "worker/kernels/cpu/tensors.h"

namespace canvass::cpu {
namespace {

// Its shape and its first and last rows, in case the same files are read in another way.
std::string Describe(const at::Tensor& weight) {
  std::string description = absl::StrCat(weight.size(0), " by ", weight.size(1));
  for (const int end : {0, -1}) {
    const at::Tensor row = weight.select(0, end).contiguous();
    description.append(static_cast<const char*>(row.data_ptr()), row.nbytes());
  }
  return description;
}

}  // namespace

// Queries, keys and values share one input, which is converted once.
struct Projections::LatestInput {
  at::Tensor source;
  InputRows rows;
};

class Projections::Packed final : public Linear {
 public:
  Packed(Matrix matrix, std::shared_ptr<LatestInput> input)
      : matrix_(std::move(matrix)), input_(std::move(input)) {}

  at::Tensor Apply(const at::Tensor& x) override {
    at::Tensor y = at::empty({x.size(0), matrix_.layout.outputs}, at::kFloat);
    Multiply(Rows(x), matrix_, FloatsOf(y), /*add=*/false);
    return y;
  }

  bool TryAdd(const at::Tensor& x, const at::Tensor& sum) override {
    TORCH_INTERNAL_ASSERT(sum.size(0) == x.size(0) && sum.size(1) == matrix_.layout.outputs);
    Multiply(Rows(x), matrix_, FloatsOf(sum), /*add=*/true);
    return true;
  }

  at::Tensor Gate(Activation activation, const Packed& up, const at::Tensor& x) {
    at::Tensor y = at::empty({x.size(0), matrix_.layout.outputs}, x.scalar_type());
    MultiplyGated(Rows(x), activation, matrix_, up.matrix_, NumbersOf(y));
    return y;
  }

 private:
  const InputRows& Rows(const at::Tensor& x) {
    TORCH_INTERNAL_ASSERT(x.size(1) == matrix_.layout.inputs);
    if (!x.is_same(input_->source)) {
      input_->source.reset();
      input_->rows.Assign(NumbersOf(x), x.size(0), matrix_.layout);
      input_->source = x;
    }
    return input_->rows;
  }

  Matrix matrix_;
  std::shared_ptr<LatestInput> input_;
};

Projections::Projections(c10::ScalarType dtype, bool int8, Instructions instructions)
    : dtype_(dtype),
      int8_(int8),
      instructions_(instructions),
      floats_(std::make_shared<LatestInput>()),
      integers_(std::make_shared<LatestInput>()) {}

void Projections::BeginLoading(const std::string& folder, std::span<const std::string> files,
                               Rank rank) {
  if (!int8_) return;
  file_.emplace(folder, files,
                absl::StrCat(instructions_.vnni ? "VNNI" : "short sums", " in panels of ",
                             PanelColumns(), ", rank ", rank.index, " of ", rank.count));
}

void Projections::FinishLoading() {
  if (file_) file_->Finish();
  file_.reset();
}

Arithmetic Projections::ArithmeticFor(const at::Tensor& weight) const {
  if (dtype_ == at::kFloat) return Arithmetic::kF32;
  // Routers and gates cost little, and an error in them counts for much.
  const bool narrow = 16 * weight.size(0) <= weight.size(1);
  if (int8_ && !narrow) return instructions_.vnni ? Arithmetic::kInt8 : Arithmetic::kShortSums;
  return instructions_.bf16 ? Arithmetic::kBf16 : Arithmetic::kWidenedBf16;
}

std::shared_ptr<const Word> Projections::Pack(const at::Tensor& weight,
                                              const MatrixLayout& layout) {
  at::Tensor ready = weight;
  std::unique_ptr<std::byte[]> converted;
  if (!weight.is_cpu() || !weight.is_contiguous() || weight.scalar_type() != dtype_) {
    // Not from libtorch: malloc cannot reuse an aligned block for another of the same size, so each
    // matrix would leave behind a hole as large as itself.
    converted =
        std::make_unique_for_overwrite<std::byte[]>(weight.numel() * c10::elementSize(dtype_));
    ready = at::from_blob(converted.get(), weight.sizes(), dtype_).copy_(weight);
  }
  std::shared_ptr<Word> words = arena_.Allocate(layout.bytes());
  layout.Pack(NumbersOf(ready), words.get());
  return words;
}

std::unique_ptr<Linear> Projections::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  const MatrixLayout layout(ArithmeticFor(weight), weight.size(0), weight.size(1));
  const bool integers = IsInteger(layout.arithmetic);
  const auto pack = [&] { return Pack(weight, layout); };
  Matrix matrix{
      .layout = layout,
      .words = file_ && integers ? file_->Next(Describe(weight), layout.bytes(), pack) : pack(),
      .amx = instructions_.amx &&
             (layout.arithmetic == Arithmetic::kInt8 || layout.arithmetic == Arithmetic::kBf16)};
  if (bias.defined()) {
    matrix.bias.resize(layout.padded_outputs());
    at::from_blob(matrix.bias.data(), {layout.outputs}, at::kFloat).copy_(bias);
  }
  return std::make_unique<Packed>(std::move(matrix), integers ? integers_ : floats_);
}

at::Tensor Projections::GatedProducts(Activation activation, Linear& gate, Linear& up,
                                      const at::Tensor& x) {
  return dynamic_cast<Packed&>(gate).Gate(activation, dynamic_cast<Packed&>(up), x);
}

}  // namespace canvass::cpu
