// The gated delta rule in libtorch, a chunk of tokens at a time. For each head and token,
//
//   S = exp(g) S;  u = beta (v - S' k);  S = S + k u';  out = S' q.
//
// Inside a chunk the u's solve one triangular system, so S is read and not written.
#include <ATen/core/Tensor.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include <cmath>
#include <vector>

#include "worker/kernels/kernels.h"

namespace canvass {
namespace {

constexpr int kChunkRows = 64;

// Each is [value heads, rows, numbers].
struct DeltaRows {
  at::Tensor queries, keys, values, log_decay, beta, out;

  DeltaRows Narrow(int64_t first, int64_t count) const {
    const auto part = [&](const at::Tensor& all) { return all.narrow(1, first, count); };
    return {part(queries), part(keys), part(values), part(log_decay), part(beta), part(out)};
  }
};

DeltaRows ByHead(const DeltaInputs& in, const at::Tensor& out) {
  const DeltaShape& shape = in.shape;
  const int64_t rows = in.qkv.size(0);
  const std::vector<at::Tensor> parts =
      in.qkv.split_with_sizes({shape.key_width(), shape.key_width(), shape.value_width()}, 1);
  const auto unit = [&](const at::Tensor& flat) {
    const at::Tensor x = flat.reshape({rows, shape.key_heads, shape.key_dim});
    return x.mul(x.square().sum(-1, /*keepdim=*/true).add(kDeltaEpsilon).rsqrt())
        .repeat_interleave(shape.value_heads / shape.key_heads, 1)
        .transpose(0, 1);
  };
  return {.queries = unit(parts[0]).div(std::sqrt(shape.key_dim)),
          .keys = unit(parts[1]),
          .values = parts[2].reshape(out.sizes()).transpose(0, 1),
          .log_decay = in.log_decay.t().unsqueeze(2),
          .beta = in.beta.t().unsqueeze(2),
          .out = out.transpose(0, 1)};
}

// Fills chunk.out. Returns the state after the chunk if `continued`.
at::Tensor ScanChunk(const DeltaRows& chunk, const at::Tensor& state, bool continued) {
  // In f64, since differences of long sums would lose the digits that matter.
  const at::Tensor total = chunk.log_decay.to(at::kDouble).cumsum(1);
  const at::Tensor carried = total.exp().to(at::kFloat);
  const at::Tensor between = total.sub(total.mT()).tril().exp().tril().to(at::kFloat);
  const at::Tensor updates = at::linalg_solve_triangular(
      chunk.keys.bmm(chunk.keys.mT()).mul(between).mul(chunk.beta),
      chunk.values.sub(chunk.keys.bmm(state).mul(carried)).mul(chunk.beta),
      /*upper=*/false, /*left=*/true, /*unitriangular=*/true);
  chunk.out.copy_(chunk.queries.bmm(state).mul(carried).baddbmm(
      chunk.queries.bmm(chunk.keys.mT()).mul(between), updates));
  if (!continued) return {};
  const int64_t last = total.size(1) - 1;
  return state.mul(carried.narrow(1, last, 1))
      .baddbmm(chunk.keys.mT().mul(between.narrow(1, last, 1)), updates);
}

}  // namespace

at::Tensor Kernels::DeltaRule(const DeltaInputs& inputs) {
  const DeltaShape& shape = inputs.shape;
  const std::vector<PackedPass::Run>& runs = inputs.pass.runs;
  at::Tensor out = inputs.qkv.new_empty({inputs.qkv.size(0), shape.value_heads, shape.value_dim});
  const DeltaRows rows = ByHead(inputs, out);
  const at::Tensor blank = out.new_zeros({shape.value_heads, shape.key_dim, shape.value_dim});

  std::vector<int> followers(runs.size());  // Those still to come.
  for (const PackedPass::Run& run : runs) {
    if (run.previous != Segment::kNone) ++followers[run.previous];
  }
  std::vector<at::Tensor> ends(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    const PackedPass::Run& run = runs[i];
    at::Tensor state = blank;
    if (run.resume != Segment::kNone) state = inputs.snapshots[run.resume].view(blank.sizes());
    if (run.previous != Segment::kNone) {
      state = ends[run.previous];
      if (--followers[run.previous] == 0) ends[run.previous].reset();
    }
    const bool continued = followers[i] > 0 || run.save != Segment::kNone;
    for (int done = 0; done < run.num_rows; done += kChunkRows) {
      const int count = std::min(kChunkRows, run.num_rows - done);
      state = ScanChunk(rows.Narrow(run.first_row + done, count), state,
                        continued || done + count < run.num_rows);
    }
    if (run.save != Segment::kNone) inputs.snapshots[run.save].copy_(state.flatten(1));
    if (followers[i] > 0) ends[i] = state;
  }
  return out;
}

int64_t Kernels::DeltaSnapshotWidth(const DeltaShape& shape) const {
  return shape.key_dim * shape.value_dim;
}

}  // namespace canvass
