#include "worker/kernels/cpu/tuned_kernels.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "absl/container/inlined_vector.h"
#include "worker/kernels/cpu/attention.h"
#include "worker/kernels/cpu/delta_rule.h"
#include "worker/kernels/cpu/int8_matrix.h"
#include "worker/kernels/cpu/matrix.h"
#include "worker/kernels/cpu/parallel.h"
#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// The latest input of a product. Queries, keys and values share one, as do the halves of a gate.
struct Int8Input {
  at::Tensor source;
  Int8Rows rows;
};

namespace {

Numbers NumbersOf(const at::Tensor& tensor) {
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous());
  return {tensor.data_ptr(), tensor.scalar_type() == at::kBFloat16};
}

// Null for an undefined tensor.
float* FloatsOf(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous());
  return tensor.data_ptr<float>();
}

// Room for a result of the same shape as `input`, which is reused if it has the right type.
at::Tensor Overwriting(const at::Tensor& input, c10::ScalarType dtype) {
  return input.scalar_type() == dtype ? input : at::empty(input.sizes(), dtype);
}

at::Tensor GateRows(Activation activation, const at::Tensor& gate, const float* up,
                    c10::ScalarType dtype) {
  at::Tensor result = Overwriting(gate, dtype);
  const int64_t width = gate.size(1);
  const float* gates = FloatsOf(gate);
  const Numbers out = NumbersOf(result);
  ForEachRow(gate.size(0), width, [&](int64_t row) {
    const int64_t at = row * width;
    GateRow(activation, gates + at, up == nullptr ? nullptr : up + at, width, out + at);
  });
  return result;
}

class PackedLinear final : public Linear {
 public:
  PackedLinear(const at::Tensor& weight, at::Tensor bias)
      : outputs_(weight.size(0)), bias_(std::move(bias)) {
    const Numbers numbers = NumbersOf(weight);
    const auto pack = numbers.bf16 && !HasBf16Products() ? PackForWidening : PackForOneDnn;
    matrix_ = pack(numbers, outputs_, weight.size(1));
  }

  at::Tensor Apply(const at::Tensor& x) override {
    const at::Tensor y = at::empty({x.size(0), outputs_}, at::kFloat);
    matrix_->Multiply(NumbersOf(x), x.size(0), FloatsOf(y));
    return bias_.defined() ? y.add_(bias_) : y;
  }

 private:
  int64_t outputs_;
  at::Tensor bias_;
  std::unique_ptr<PackedMatrix> matrix_;
};

class Int8Linear final : public Linear {
 public:
  Int8Linear(const at::Tensor& weight, at::Tensor bias, std::shared_ptr<Int8Input> input)
      : outputs_(weight.size(0)),
        bias_(std::move(bias)),
        input_(std::move(input)),
        matrix_(NumbersOf(weight), outputs_, weight.size(1)) {}

  at::Tensor Apply(const at::Tensor& x) override {
    if (!x.is_same(input_->source)) {
      input_->source = x;
      input_->rows.Assign(NumbersOf(x), x.size(0), x.size(1));
    }
    const at::Tensor y = at::empty({x.size(0), outputs_}, at::kFloat);
    matrix_.Multiply(input_->rows, FloatsOf(y));
    return bias_.defined() ? y.add_(bias_) : y;
  }

 private:
  int64_t outputs_;
  at::Tensor bias_;
  std::shared_ptr<Int8Input> input_;
  Int8Matrix matrix_;
};

class TiledAttention final : public TreeAttention {
 public:
  explicit TiledAttention(std::vector<AttentionTile> tiles) : tiles_(std::move(tiles)) {}

  at::Tensor Attend(const Inputs& in) const override {
    const at::Tensor out = at::empty(in.queries.sizes(), in.queries.options());
    const AttentionArrays arrays{.queries = NumbersOf(in.queries),
                                 .keys = NumbersOf(in.keys),
                                 .values = NumbersOf(in.values),
                                 .key_pool = NumbersOf(in.key_pool),
                                 .value_pool = NumbersOf(in.value_pool),
                                 .out = NumbersOf(out),
                                 .heads = in.queries.size(1),
                                 .kv_heads = in.keys.size(1),
                                 .dim = in.keys.size(2),
                                 .scale = in.scale};
    // One head after another, so that its keys stay in the CPU's cache. Late tiles see the most
    // keys, and go first so that the threads finish together.
    const int64_t count = std::ssize(tiles_);
    const bool* selected = in.selected == nullptr ? nullptr : in.selected->data_ptr<bool>();
    ParallelFor(count * arrays.kv_heads, 1, [&](int64_t task) {
      const AttentionTile& tile = tiles_[count - 1 - task % count];
      if (selected == nullptr) return AttendTile(arrays, tile, task / count);
      AttendTile(arrays, SelectKeys(tile, selected, in.selected->size(1), in.group_size),
                 task / count);
    });
    return out.flatten(1);
  }

 private:
  std::vector<AttentionTile> tiles_;
};

}  // namespace

TunedKernels::TunedKernels(c10::ScalarType dtype, bool int8)
    : Kernels(c10::kCPU, dtype), int8_input_(int8 ? std::make_shared<Int8Input>() : nullptr) {}

std::unique_ptr<Linear> TunedKernels::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  at::Tensor ready = weight;
  std::unique_ptr<std::byte[]> converted;
  if (!weight.is_cpu() || !weight.is_contiguous() || weight.scalar_type() != dtype()) {
    // Not from libtorch: malloc cannot reuse an aligned block for another of the same size, so each
    // matrix would leave behind a hole as large as itself.
    converted =
        std::make_unique_for_overwrite<std::byte[]>(weight.numel() * c10::elementSize(dtype()));
    ready = at::from_blob(converted.get(), weight.sizes(), dtype()).copy_(weight);
  }
  const at::Tensor offsets = bias.defined() ? bias.to(device(), at::kFloat) : bias;
  // Routers and gates cost little, and an error in them counts for much.
  const bool narrow = 16 * weight.size(0) <= weight.size(1);
  if (int8_input_ == nullptr || narrow) return std::make_unique<PackedLinear>(ready, offsets);
  return std::make_unique<Int8Linear>(ready, offsets, int8_input_);
}

at::Tensor TunedKernels::AddNorm(const at::Tensor& residual, const at::Tensor& update,
                                 const at::Tensor& weight, float epsilon) {
  at::Tensor result = at::empty(residual.sizes(), dtype());
  const int64_t width = residual.size(1);
  float* sums = FloatsOf(residual);
  const float* updates = FloatsOf(update);
  const float* weights = FloatsOf(weight);
  const Numbers out = NumbersOf(result);
  ForEachRow(residual.size(0), width, [&](int64_t row) {
    const int64_t at = row * width;
    AddNormRow(sums + at, updates == nullptr ? nullptr : updates + at, weights, epsilon, width,
               out + at);
  });
  return result;
}

at::Tensor TunedKernels::NormRope(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                                  const at::Tensor& cos, const at::Tensor& sin) {
  at::Tensor result = Overwriting(x, dtype());
  const int64_t heads = x.size(1);
  const int64_t dim = x.size(2);
  const int64_t pairs = cos.size(1);
  float* in = FloatsOf(x);
  const float* weights = FloatsOf(norm_weight);
  const float* cosines = FloatsOf(cos);
  const float* sines = FloatsOf(sin);
  const Numbers out = NumbersOf(result);
  ForEachRow(x.size(0) * heads, dim, [&](int64_t head) {
    const int64_t angles = head / heads * pairs;
    NormRopeRow(in + head * dim, weights, epsilon, cosines + angles, sines + angles, pairs, dim,
                out + head * dim);
  });
  return result;
}

at::Tensor TunedKernels::Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  const int64_t width = x.size(2);
  const int64_t num_weights = weight.numel();
  float* values = FloatsOf(x);
  const float* weights = FloatsOf(weight);
  ForEachRow(x.size(0) * x.size(1), width, [&](int64_t group) {
    const int64_t at = group * width;
    AddNormRow(values + at, nullptr, weights + at % num_weights, epsilon, width, {values + at});
  });
  return x;
}

at::Tensor TunedKernels::Activate(Activation activation, const at::Tensor& x) {
  return GateRows(activation, x, nullptr, at::kFloat);
}

at::Tensor TunedKernels::Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) {
  return GateRows(activation, gate, FloatsOf(up), dtype());
}

at::Tensor TunedKernels::Convolve(const at::Tensor& earlier, const at::Tensor& x,
                                  const at::Tensor& sources, const at::Tensor& weight) {
  at::Tensor result = at::empty(x.sizes(), at::kFloat);
  const int64_t num_earlier = earlier.size(0);
  const int64_t num_taps = weight.size(0);
  const int64_t width = x.size(1);
  const float* before = FloatsOf(earlier);
  const float* rows = FloatsOf(x);
  const float* weights = FloatsOf(weight);
  const int64_t* indices = sources.data_ptr<int64_t>();
  float* out = FloatsOf(result);
  ForEachRow(x.size(0), width, [&](int64_t row) {
    absl::InlinedVector<const float*, 8> taps;
    for (const int64_t source : std::span(indices + row * num_taps, num_taps)) {
      taps.push_back(source < num_earlier ? before + source * width
                                          : rows + (source - num_earlier) * width);
    }
    ConvolveRow(taps, weights, width, out + row * width);
  });
  return result;
}

at::Tensor TunedKernels::DeltaRule(const DeltaInputs& inputs) {
  const DeltaShape& shape = inputs.shape;
  at::Tensor result =
      at::empty({inputs.qkv.size(0), shape.value_heads, shape.value_dim}, at::kFloat);
  const std::vector<int> order = DepthFirstRuns(inputs.pass);
  const DeltaArrays arrays{.pass = inputs.pass,
                           .order = order,
                           .shape = shape,
                           .qkv = FloatsOf(inputs.qkv),
                           .log_decay = FloatsOf(inputs.log_decay),
                           .beta = FloatsOf(inputs.beta),
                           .snapshots = FloatsOf(inputs.snapshots),
                           .out = FloatsOf(result)};
  ParallelFor(shape.value_heads, 1, [&](int64_t head) { ScanHead(arrays, head); });
  return result;
}

int64_t TunedKernels::DeltaSnapshotWidth(const DeltaShape& shape) const {
  return DeltaLayout(shape).size;
}

std::unique_ptr<TreeAttention> TunedKernels::PlanAttention(const PackedPass& pass,
                                                           std::span<const int32_t> query_rows,
                                                           int window) {
  return std::make_unique<TiledAttention>(PlanTiles(pass, query_rows, window));
}

}  // namespace canvass::cpu
