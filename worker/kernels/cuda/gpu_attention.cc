// Tree attention on the GPU: gather the keys, attend to each part, and merge.
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/from_blob.h>

#include "worker/kernels/cuda/gpu_kernels.h"
#include "worker/kernels/cuda/split_attention.h"

namespace canvass::cuda {
namespace {

class GpuAttention final : public TreeAttention {
 public:
  GpuAttention(GpuKernels& kernels, const PackedPass& pass, std::span<const int32_t> query_rows,
               int window)
      : kernels_(kernels),
        arguments_(kernels.gpu()),
        pass_(pass),
        query_rows_(query_rows.begin(), query_rows.end()),
        window_(window) {
    SplitAttention split(pass, query_rows, window);
    causal_window_ = split.causal_window;
    kernels.runner().AddToGraphKey(causal_window_);
    for (int kind = 0; kind < SplitAttention::kKinds; ++kind) {
      parts_[kind] = Table(split.parts[kind], static_cast<int32_t>(split.sources.size()));
    }
    split.sources.resize(kernels.runner().Padded(std::ssize(split.sources), 1024));  // With row 0.
    sources_ = Upload(split.sources, {std::ssize(split.sources)});
  }

  at::Tensor Attend(const Inputs& in) const override {
    if (in.selected != nullptr || in.queries.size(2) > AttendCall::kMaxDim) return Plainly(in);
    const Gathered context = Gather(in);
    std::vector<Attended> results;
    for (int kind = 0; kind < SplitAttention::kKinds; ++kind) {
      if (parts_[kind].numel() == 0) continue;
      const bool causal = kind == SplitAttention::kCausal;
      results.push_back(SuitsFlash(in.queries) ? ByFlash(in, context, parts_[kind], causal)
                                               : ByOwnKernel(in, context, parts_[kind], causal));
    }
    return (results.size() == 1 ? results[0].out : Merge(results)).flatten(1);
  }

 private:
  enum TableRow { kQueryStarts, kKeyStarts, kKeyCounts, kTableRows };

  struct Gathered {
    at::Tensor keys, values;  // [sources, kv heads, dim]
  };
  struct Attended {
    at::Tensor out;          // [queries, heads, dim]
    at::Tensor log_weights;  // [heads, queries]
  };

  at::Tensor Upload(std::vector<int32_t>& values, at::IntArrayRef shape) const {
    return kernels_.runner().Upload(at::from_blob(values.data(), shape, at::kInt));
  }

  // [kTableRows, sequences + 1], padded with sequences that have no queries; or empty.
  at::Tensor Table(std::span<const SplitAttention::Sequence> sequences, int32_t num_keys) const {
    const int64_t width =
        sequences.empty() ? 0 : kernels_.runner().Padded(std::ssize(sequences), 16) + 1;
    const SplitAttention::Sequence end{static_cast<int32_t>(query_rows_.size()), num_keys, 0};
    std::vector<int32_t> table(kTableRows * width);
    for (int64_t i = 0; i < width; ++i) {
      const SplitAttention::Sequence& sequence = i < std::ssize(sequences) ? sequences[i] : end;
      table[kQueryStarts * width + i] = sequence.first_query;
      table[kKeyStarts * width + i] = sequence.first_key;
      table[kKeyCounts * width + i] = sequence.num_keys;
    }
    return Upload(table, {kTableRows, width});
  }

  at::Tensor Plainly(const Inputs& in) const {
    kernels_.runner().Forgo();
    if (plain_ == nullptr) plain_ = kernels_.Kernels::PlanAttention(pass_, query_rows_, window_);
    return plain_->Attend(in);
  }

  Gathered Gather(const Inputs& in) const {
    const auto room = [&] {
      return in.keys.new_empty({sources_.size(0), in.keys.size(1), in.keys.size(2)});
    };
    const auto arrays = [&](const auto&... tensors) {
      return GatherCall::Arrays{arguments_.NumbersOf(tensors).data...};
    };
    Gathered gathered{room(), room()};
    kernels_.gpu().Launch(GatherCall{
        .keys = arrays(in.keys, in.key_pool, gathered.keys),
        .values = arrays(in.values, in.value_pool, gathered.values),
        .sources = arguments_.Of<int32_t>(sources_),
        .count = SizeOf(sources_, 0),
        .words = static_cast<int>(in.keys.size(1) * in.keys.size(2) * in.keys.element_size() / 2)});
    return gathered;
  }

  bool SuitsFlash(const at::Tensor& queries) const {
    return kernels_.paths().on(Path::kFlashAttention) && queries.scalar_type() == at::kBFloat16 &&
           queries.size(2) <= 256 && queries.size(2) % 8 == 0;
  }

  Attended ByFlash(const Inputs& in, const Gathered& context, const at::Tensor& table,
                   bool causal) const {
    // Told that no sequence has two queries, it would assume that each has exactly one.
    const int64_t max_queries = std::max<int64_t>(2, in.queries.size(0));
    const bool windowed = causal && causal_window_ > 0;
    const auto results = at::_flash_attention_forward(
        in.queries, context.keys, context.values, table[kQueryStarts], table[kKeyStarts],
        max_queries, context.keys.size(0), /*dropout_p=*/0, causal, /*return_debug_mask=*/false,
        std::optional<double>(in.scale),
        windowed ? std::optional<int64_t>(causal_window_ - 1) : std::nullopt,
        windowed ? std::optional<int64_t>(0) : std::nullopt, table[kKeyCounts].slice(0, 0, -1));
    return {std::get<0>(results), std::get<1>(results)};
  }

  Attended ByOwnKernel(const Inputs& in, const Gathered& context, const at::Tensor& table,
                       bool causal) const {
    Attended result{in.queries.new_empty(in.queries.sizes()),
                    in.queries.new_empty({in.queries.size(1), in.queries.size(0)}, at::kFloat)};
    kernels_.gpu().Launch(AttendCall{.queries = arguments_.NumbersOf(in.queries),
                                     .keys = arguments_.NumbersOf(context.keys),
                                     .values = arguments_.NumbersOf(context.values),
                                     .query_starts = arguments_.Of<int32_t>(table[kQueryStarts]),
                                     .key_starts = arguments_.Of<int32_t>(table[kKeyStarts]),
                                     .key_counts = arguments_.Of<int32_t>(table[kKeyCounts]),
                                     .out = arguments_.NumbersOf(result.out),
                                     .log_weights = arguments_.Of(result.log_weights),
                                     .num_queries = SizeOf(in.queries, 0),
                                     .sequences = SizeOf(table, 1) - 1,
                                     .heads = SizeOf(in.queries, 1),
                                     .kv_heads = SizeOf(in.keys, 1),
                                     .dim = SizeOf(in.queries, 2),
                                     .window = causal_window_,
                                     .causal = causal,
                                     .scale = in.scale});
    return result;
  }

  at::Tensor Merge(std::span<const Attended> results) const {
    at::Tensor out = results[0].out.new_empty(results[0].out.sizes());
    MergeCall call{.out = arguments_.NumbersOf(out),
                   .num_queries = SizeOf(out, 0),
                   .heads = SizeOf(out, 1),
                   .dim = SizeOf(out, 2)};
    for (const auto& [part, log_weights] : results) {
      TORCH_INTERNAL_ASSERT(log_weights.sizes().equals({call.heads, call.num_queries}));
      call.parts[call.num_parts++] = {arguments_.NumbersOf(part), arguments_.Of(log_weights)};
    }
    kernels_.gpu().Launch(call);
    return out;
  }

  GpuKernels& kernels_;
  Arguments arguments_;
  const PackedPass& pass_;
  std::vector<int32_t> query_rows_;
  int window_;
  int causal_window_;
  std::array<at::Tensor, SplitAttention::kKinds> parts_;
  at::Tensor sources_;
  mutable std::unique_ptr<TreeAttention> plain_;
};

}  // namespace

std::unique_ptr<TreeAttention> GpuKernels::PlanAttention(const PackedPass& pass,
                                                         std::span<const int32_t> query_rows,
                                                         int window) {
  if (paths_.on(Path::kAttention)) {
    return std::make_unique<GpuAttention>(*this, pass, query_rows, window);
  }
  runner_.Forgo();
  return Kernels::PlanAttention(pass, query_rows, window);
}

}  // namespace canvass::cuda
