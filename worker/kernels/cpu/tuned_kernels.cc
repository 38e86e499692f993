#include "worker/kernels/cpu/tuned_kernels.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include "absl/container/inlined_vector.h"
#include "worker/kernels/cpu/attention.h"
#include "worker/kernels/cpu/delta_rule.h"
#include "worker/kernels/cpu/parallel.h"
#include "worker/kernels/cpu/projections.h"
#include "worker/kernels/cpu/tensors.h"

namespace canvass::cpu {
namespace {

// Room for a result of the same shape as `input`, which is reused if it has the right type.
at::Tensor Overwriting(const at::Tensor& input, c10::ScalarType dtype) {
  return input.scalar_type() == dtype ? input : at::empty(input.sizes(), dtype);
}

at::Tensor Gated(Activation activation, const at::Tensor& gate, const float* up,
                 c10::ScalarType dtype) {
  at::Tensor result = Overwriting(gate, dtype);
  const int64_t width = gate.size(1);
  const float* gates = FloatsOf(gate);
  const Numbers out = NumbersOf(result);
  ForEachRow(gate.size(0), width, [&](int64_t row) {
    const int64_t at = row * width;
    GateRows(activation, gates + at, up == nullptr ? nullptr : up + at, 1, width, 0, out + at, 0);
  });
  return result;
}

class TiledAttention final : public TreeAttention {
 public:
  TiledAttention(std::vector<AttentionTile> tiles, Arithmetic arithmetic)
      : tiles_(std::move(tiles)), arithmetic_(arithmetic) {}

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
                                 .scale = in.scale,
                                 .arithmetic = arithmetic_};
    // One head after another, so that its keys stay in the CPU's cache. Late tiles see the most
    // keys, and go first so that the threads finish together.
    const int64_t count = std::ssize(tiles_);
    const bool* selected = in.selected == nullptr ? nullptr : in.selected->data_ptr<bool>();
    ParallelFor(count * arrays.kv_heads, 1, [&](int64_t task) {
      const int64_t index = count - 1 - task % count;
      const AttentionTile& tile = tiles_[index];
      const AttentionTile* next = index > 0 ? &tiles_[index - 1] : nullptr;
      if (selected == nullptr) return AttendTile(arrays, tile, task / count, next);
      AttendTile(arrays, SelectKeys(tile, selected, in.selected->size(1), in.group_size),
                 task / count, next);
    });
    return out.flatten(1);
  }

 private:
  std::vector<AttentionTile> tiles_;
  Arithmetic arithmetic_;
};

Arithmetic AttentionArithmetic(c10::ScalarType dtype, bool int8, Instructions instructions) {
  if (dtype != at::kBFloat16) return Arithmetic::kF32;
  if (instructions.bf16) return Arithmetic::kBf16;
  return int8 && instructions.vnni ? Arithmetic::kInt16 : Arithmetic::kF32;
}

}  // namespace

TunedKernels::TunedKernels(c10::ScalarType dtype, bool int8, Instructions instructions)
    : Kernels(c10::kCPU, dtype),
      attention_(AttentionArithmetic(dtype, int8, instructions)),
      projections_(std::make_unique<Projections>(dtype, int8, instructions)) {}

TunedKernels::~TunedKernels() = default;

void TunedKernels::BeginLoading(const std::string& folder, std::span<const std::string> files) {
  projections_->BeginLoading(folder, files, collectives().rank());
}

void TunedKernels::FinishLoading() { projections_->FinishLoading(); }

std::unique_ptr<Linear> TunedKernels::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  return projections_->MakeLinear(weight, bias);
}

at::Tensor TunedKernels::GatedProducts(Activation activation, JoinedLinear& gate_and_up,
                                       const at::Tensor& x) {
  return Projections::GatedProducts(activation, gate_and_up.part(0), gate_and_up.part(1), x);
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
  ForEachRow(x.size(0), heads * dim, [&](int64_t row) {
    const int64_t at = row * heads * dim;
    NormRopeRow(in + at, weights, epsilon, cosines + row * pairs, sines + row * pairs, pairs, heads,
                dim, out + at);
  });
  return result;
}

at::Tensor TunedKernels::KeepKeys(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                                  const at::Tensor& cos, const at::Tensor& sin,
                                  const CacheWrite& write) {
  return KeepValues(NormRope(x, norm_weight, epsilon, cos, sin), write);
}

// `x` may also be of the kernels' dtype.
at::Tensor TunedKernels::KeepValues(const at::Tensor& x, const CacheWrite& write) {
  at::Tensor result = Overwriting(x, dtype());
  const int64_t width = x.size(1) * x.size(2);
  const int64_t* pages = write.page_of_row.data_ptr<int64_t>();
  const Numbers in = NumbersOf(x);
  const Numbers out = NumbersOf(result);
  const Numbers pool = NumbersOf(write.pool);
  ForEachRow(x.size(0), width, [&](int64_t row) {
    if (out.data != in.data) CopyRow(in + row * width, width, out + row * width);
    if (pages[row] >= 0) CopyRow(out + row * width, width, pool + pages[row] * width);
  });
  return result;
}

at::Tensor TunedKernels::Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  const int64_t width = x.size(2);
  const int64_t groups = x.size(1);
  const int64_t weight_stride = weight.numel() == width ? 0 : width;
  float* values = FloatsOf(x);
  const float* weights = FloatsOf(weight);
  ForEachRow(x.size(0), groups * width, [&](int64_t row) {
    for (int64_t group = 0; group < groups; ++group) {
      float* own = values + (row * groups + group) * width;
      AddNormRow(own, nullptr, weights + group * weight_stride, epsilon, width, {own});
    }
  });
  return x;
}

at::Tensor TunedKernels::Activate(Activation activation, const at::Tensor& x) {
  return Gated(activation, x, nullptr, at::kFloat);
}

at::Tensor TunedKernels::Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) {
  return Gated(activation, gate, FloatsOf(up), dtype());
}

at::Tensor TunedKernels::Convolve(const at::Tensor& x, const Lookback& lookback,
                                  const at::Tensor& pool, const at::Tensor& weight) {
  at::Tensor result = at::empty(x.sizes(), at::kFloat);
  const int64_t num_taps = weight.size(0);
  const int64_t width = x.size(1);
  const std::vector<float> zeros(width);
  const float* rows = FloatsOf(x);
  float* history = FloatsOf(pool);
  const auto row_at = [&](int64_t source) -> const float* {
    if (source >= 0) return rows + source * width;
    return source == kZeroSource ? zeros.data() : history + (kFirstPoolSource - source) * width;
  };
  const int64_t* saves = lookback.saves().data_ptr<int64_t>();
  for (int64_t i = 0; i < lookback.saves().numel(); i += 2)
    std::copy_n(row_at(saves[i + 1]), width, history + saves[i] * width);

  const float* weights = FloatsOf(weight);
  const int64_t* sources = lookback.sources().data_ptr<int64_t>();
  float* out = FloatsOf(result);
  ForEachRow(x.size(0), width, [&](int64_t row) {
    absl::InlinedVector<const float*, 8> taps;
    for (const int64_t source : std::span(sources + row * num_taps, num_taps))
      taps.push_back(row_at(source));
    ConvolveRow(taps, weights, width, out + row * width);
  });
  return result;
}

at::Tensor TunedKernels::LabelLogits(const at::Tensor& normed, const at::Tensor& head,
                                     const at::Tensor& rows, const at::Tensor& labels) {
  if (head.scalar_type() == at::kHalf) return Kernels::LabelLogits(normed, head, rows, labels);
  at::Tensor result = at::empty(labels.sizes(), at::kFloat);
  const int64_t width = normed.size(1);
  const float* states = FloatsOf(normed);
  const Numbers weights = NumbersOf(head);
  const int64_t* row = rows.data_ptr<int64_t>();
  const int64_t* label = labels.data_ptr<int64_t>();
  float* out = FloatsOf(result);
  ForEachRow(labels.size(0), width, [&](int64_t i) {
    out[i] = DotRows(states + row[i] * width, weights + label[i] * width, width);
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
                                                           int window, int /*head_dim*/) {
  return std::make_unique<TiledAttention>(PlanTiles(pass, query_rows, window), attention_);
}

}  // namespace canvass::cpu
