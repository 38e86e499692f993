// The libtorch operators that exist only for CUDA, on CPU tensors. Each takes and returns what the
// real one does, and refuses what that would.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <vector>

#include "tests/worker/cuda/libraries.h"

namespace canvass {

struct FlashBlocks {
  int64_t launched = 0;
  int64_t with_work = 0;  // Those that have queries and keys.
};

inline cuda::Numbers Bf16Numbers(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.scalar_type() == at::kBFloat16 && tensor.is_contiguous());
  return {tensor.data_ptr(), true};
}

// aten::_flash_attention_forward. It counts the blocks that an H100 would launch.
inline std::vector<c10::IValue> FlashAttentionOperator(const std::vector<c10::IValue>& arguments,
                                                       bool compute, FlashBlocks& blocks) {
  const at::Tensor& queries = arguments[0].toTensor();
  const at::Tensor& keys = arguments[1].toTensor();
  const int64_t max_queries = arguments[5].toInt();
  const int64_t sequences = arguments[3].toTensor().numel() - 1;
  const auto integers = [&](int argument, int64_t count) {
    const at::Tensor& table = arguments[argument].toTensor();
    TORCH_CHECK(table.is_contiguous() && table.dim() == 1 && table.numel() == count);
    return table.data_ptr<int32_t>();
  };
  TORCH_CHECK(queries.size(2) <= 256 && queries.size(2) % 8 == 0);
  TORCH_CHECK(max_queries > 1, "with one query at most, the results have another layout");
  const at::Tensor out = queries.new_full(queries.sizes(), NAN);
  const at::Tensor log_weights =
      queries.new_full({queries.size(1), queries.size(0)}, NAN, at::kFloat);
  const cuda::AttendCall call{
      .queries = Bf16Numbers(queries),
      .keys = Bf16Numbers(keys),
      .values = Bf16Numbers(arguments[2].toTensor()),
      .query_starts = integers(3, sequences + 1),
      .key_starts = integers(4, sequences + 1),
      .key_counts = integers(13, sequences),
      .out = Bf16Numbers(out),
      .log_weights = log_weights.data_ptr<float>(),
      .num_queries = static_cast<int>(queries.size(0)),
      .sequences = static_cast<int>(sequences),
      .heads = static_cast<int>(queries.size(1)),
      .kv_heads = static_cast<int>(keys.size(1)),
      .dim = static_cast<int>(queries.size(2)),
      .window = static_cast<int>(arguments[11].toOptional<int64_t>().value_or(-1) + 1),
      .causal = arguments[8].toBool(),
      .scale = static_cast<float>(arguments[10].toDouble())};
  const int block_queries = call.dim > 192 ? 64 : 128;
  const auto blocks_for = [&](int64_t rows) {
    return (rows + block_queries - 1) / block_queries * call.heads;
  };
  for (int64_t s = 0; s < sequences; ++s) {
    const int count = call.query_starts[s + 1] - call.query_starts[s];
    TORCH_CHECK(count >= 0 && count <= max_queries && call.key_counts[s] <= arguments[6].toInt());
    TORCH_CHECK(call.key_starts[s] + call.key_counts[s] <= keys.size(0));
    blocks.launched += blocks_for(max_queries);
    if (call.key_counts[s] > 0) blocks.with_work += blocks_for(count);
  }
  if (compute) harness::FlashAttention(call);
  return {out, log_weights, at::Tensor(), at::Tensor(), at::Tensor()};
}

// aten::_grouped_mm, for rows in groups and a transposed matrix for each.
inline at::Tensor GroupedProductOperator(const std::vector<c10::IValue>& arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const at::Tensor weights = arguments[1].toTensor().mT();
  const int32_t* ends = arguments[2].toTensor().data_ptr<int32_t>();
  TORCH_CHECK(weights.size(0) < 1024 && weights.size(1) % 8 == 0 && weights.size(2) % 8 == 0);
  at::Tensor out = x.new_full({x.size(0), weights.size(1)}, NAN);
  for (int group = 0, first = 0; group < weights.size(0); first = ends[group++]) {
    harness::Multiply({Bf16Numbers(x.slice(0, first)), Bf16Numbers(weights[group]),
                       Bf16Numbers(out.slice(0, first)), ends[group] - first,
                       static_cast<int>(weights.size(1)), static_cast<int>(weights.size(2))});
  }
  return out;
}

}  // namespace canvass
