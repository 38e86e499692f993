// Tree attention on the GPU: gather the keys, attend to each part, and merge.
#include <ATen/ops/_flash_attention_forward.h>

#include "worker/kernels/cuda/gpu_kernels.h"
#include "worker/kernels/cuda/split_attention.h"

namespace canvass::cuda {
namespace {

constexpr int64_t kGraphKeys = 16384;  // The keys that a graph has room to gather.

class GpuAttention final : public TreeAttention {
 public:
  GpuAttention(GpuKernels& kernels, const PackedPass& pass, std::span<const int32_t> query_rows,
               int window, int head_dim)
      : kernels_(kernels),
        arguments_(kernels.gpu()),
        pass_(pass),
        query_rows_(query_rows.begin(), query_rows.end()),
        window_(window),
        // Flash attention launches blocks for each sequence as if it were the longest. So each is
        // cut to the queries of one block on an H100.
        max_queries_(head_dim > 192 ? 64 : 128) {
    GraphRunner& runner = kernels.runner();
    SplitAttention split(pass, query_rows, window, max_queries_);
    const auto count = std::ssize(query_rows);
    parts_ = {Table(split, SplitAttention::kShared, runner.pieces() / 4 + 2),
              Table(split, SplitAttention::kCausal, runner.pieces()),
              Table(split, SplitAttention::kBidirectional, 0)};
    std::vector<int32_t> places(count, -1);
    for (int i = 0; i < std::ssize(split.shared_queries); ++i) places[split.shared_queries[i]] = i;
    shared_places_ = runner.Table(places);
    split.shared_queries.resize(count, GatherCall::kEnd);
    shared_queries_ = runner.Table(split.shared_queries);
    split.sources.resize(runner.Padded(std::ssize(split.sources), kGraphKeys), GatherCall::kEnd);
    sources_ = runner.Table(split.sources);
  }

  at::Tensor Attend(const Inputs& in) const override {
    return Suits(in) ? AttendInParts(in, {}) : Plain(in).Attend(in);
  }

  // Sparse attention is left to the plain version.
  static bool Suits(const Inputs& in) { return in.selected == nullptr; }

  // `gate` may be undefined.
  at::Tensor AttendInParts(const Inputs& in, const at::Tensor& gate) const {
    const auto room = [&] {
      return in.keys.new_empty({sources_.size(0), in.keys.size(1), in.keys.size(2)});
    };
    const Gathered context{room(), room()};
    const at::Tensor shared_queries = in.queries.new_empty(in.queries.sizes());
    kernels_.gpu().Launch(
        GatherCall{{arguments_.Gathering(in.keys, in.key_pool, sources_, context.keys),
                    arguments_.Gathering(in.values, in.value_pool, sources_, context.values),
                    arguments_.Gathering(in.queries, {}, shared_queries_, shared_queries)}});

    const int64_t dim = in.queries.size(2);
    const bool flash =
        kernels_.paths().Take(Path::kFlashAttention, in.queries.scalar_type() == at::kBFloat16 &&
                                                         dim <= 256 && dim % 8 == 0);
    std::vector<Attended> results;
    for (int kind = 0; kind < SplitAttention::kKinds; ++kind) {
      if (!parts_[kind].defined()) continue;
      const bool shared = kind == SplitAttention::kShared;
      const Part part{shared ? shared_queries : in.queries, context, parts_[kind],
                      kind == SplitAttention::kCausal, in.scale};
      results.push_back(flash ? ByFlash(part) : ByOwnKernel(part));
      if (shared) results.back().places = shared_places_;
    }
    return (results.size() == 1 && !gate.defined() ? results[0].out : Merge(results, gate))
        .flatten(1);
  }

 private:
  enum TableRow { kQueryStarts, kKeyStarts, kKeyCounts, kTableRows };

  struct Gathered {
    at::Tensor keys, values;  // [sources, kv heads, dim]
  };
  struct Part {
    const at::Tensor& queries;
    const Gathered& context;
    const at::Tensor& table;
    bool causal;
    float scale;
  };
  struct Attended {
    at::Tensor out;          // [queries, heads, dim]
    at::Tensor log_weights;  // [heads, queries]
    at::Tensor places;       // As in MergeCall.
  };

  // [kTableRows, sequences + 1], padded with sequences that have no queries; or undefined.
  at::Tensor Table(const SplitAttention& split, SplitAttention::Kind kind, int64_t room) const {
    const std::vector<SplitAttention::Sequence>& sequences = split.parts[kind];
    const int64_t width = kernels_.runner().Padded(std::ssize(sequences), room) + 1;
    if (width == 1) return {};
    const auto& queries = kind == SplitAttention::kShared ? split.shared_queries : query_rows_;
    const SplitAttention::Sequence end{static_cast<int32_t>(queries.size()),
                                       static_cast<int32_t>(split.sources.size()), 0};
    std::vector<int32_t> table(kTableRows * width);
    for (int64_t i = 0; i < width; ++i) {
      const SplitAttention::Sequence& sequence = i < std::ssize(sequences) ? sequences[i] : end;
      table[kQueryStarts * width + i] = sequence.first_query;
      table[kKeyStarts * width + i] = sequence.first_key;
      table[kKeyCounts * width + i] = sequence.num_keys;
    }
    return kernels_.runner().Table(table, width);
  }

  const TreeAttention& Plain(const Inputs& in) const {
    if (plain_ == nullptr)
      plain_ = kernels_.Kernels::PlanAttention(pass_, query_rows_, window_, SizeOf(in.queries, 2));
    return *plain_;
  }

  Attended ByFlash(const Part& part) const {
    const bool windowed = part.causal && window_ > 0;
    // Told that the window hides nothing, it would take a kernel with other tiles.
    const int64_t max_keys = std::max<int64_t>(part.context.keys.size(0), window_ + 1L);
    const auto results = at::_flash_attention_forward(
        part.queries, part.context.keys, part.context.values, part.table[kQueryStarts],
        part.table[kKeyStarts], max_queries_, max_keys, /*dropout_p=*/0, part.causal,
        /*return_debug_mask=*/false, std::optional<double>(part.scale),
        windowed ? std::optional<int64_t>(window_ - 1) : std::nullopt,
        windowed ? std::optional<int64_t>(0) : std::nullopt,
        part.table[kKeyCounts].slice(0, 0, -1));
    return {std::get<0>(results), std::get<1>(results)};
  }

  Attended ByOwnKernel(const Part& part) const {
    const at::Tensor& queries = part.queries;
    Attended result{queries.new_empty(queries.sizes()),
                    queries.new_empty({queries.size(1), queries.size(0)}, at::kFloat)};
    kernels_.gpu().Launch(
        AttendCall{.queries = arguments_.NumbersOf(queries),
                   .keys = arguments_.NumbersOf(part.context.keys),
                   .values = arguments_.NumbersOf(part.context.values),
                   .query_starts = arguments_.Of<int32_t>(part.table[kQueryStarts]),
                   .key_starts = arguments_.Of<int32_t>(part.table[kKeyStarts]),
                   .key_counts = arguments_.Of<int32_t>(part.table[kKeyCounts]),
                   .out = arguments_.NumbersOf(result.out),
                   .log_weights = arguments_.Of(result.log_weights),
                   .num_queries = SizeOf(queries, 0),
                   .sequences = SizeOf(part.table, 1) - 1,
                   .heads = SizeOf(queries, 1),
                   .kv_heads = SizeOf(part.context.keys, 1),
                   .dim = SizeOf(queries, 2),
                   .window = window_,
                   .causal = part.causal,
                   .scale = part.scale});
    return result;
  }

  at::Tensor Merge(std::span<const Attended> results, const at::Tensor& gate) const {
    at::Tensor out = results[0].out.new_empty(results[0].out.sizes());
    MergeCall call{.gate = arguments_.RowsOf(gate),
                   .out = arguments_.NumbersOf(out),
                   .num_queries = SizeOf(out, 0),
                   .heads = SizeOf(out, 1),
                   .dim = SizeOf(out, 2)};
    for (const auto& [part, log_weights, places] : results) {
      TORCH_INTERNAL_ASSERT(log_weights.sizes().equals({call.heads, call.num_queries}));
      call.parts[call.num_parts++] = {arguments_.NumbersOf(part), arguments_.Of(log_weights),
                                      arguments_.Of<int32_t>(places)};
    }
    kernels_.gpu().Launch(call);
    return out;
  }

  GpuKernels& kernels_;
  Arguments arguments_;
  const PackedPass& pass_;
  std::vector<int32_t> query_rows_;
  int window_;
  int max_queries_;
  std::array<at::Tensor, SplitAttention::kKinds> parts_;
  at::Tensor shared_queries_, shared_places_, sources_;
  mutable std::unique_ptr<TreeAttention> plain_;
};

}  // namespace

std::unique_ptr<TreeAttention> GpuKernels::PlanAttention(const PackedPass& pass,
                                                         std::span<const int32_t> query_rows,
                                                         int window, int head_dim) {
  if (paths_.Take(Path::kAttention, head_dim <= AttendCall::kMaxDim))
    return std::make_unique<GpuAttention>(*this, pass, query_rows, window, head_dim);
  return Kernels::PlanAttention(pass, query_rows, window, head_dim);
}

at::Tensor GpuKernels::AttendGated(const TreeAttention& attention,
                                   const TreeAttention::Inputs& inputs, const at::Tensor& gate) {
  const auto* own = dynamic_cast<const GpuAttention*>(&attention);
  return own != nullptr && GpuAttention::Suits(inputs)
             ? own->AttendInParts(inputs, gate)
             : Kernels::AttendGated(attention, inputs, gate);
}

}  // namespace canvass::cuda
