// libtorch's variable-length flash attention exists only for CUDA. This is its contract, as its
// source has it, for the CPU.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cmath>
#include <vector>

namespace canvass {

// Takes and returns what aten::_flash_attention_forward does.
inline std::vector<c10::IValue> FlashAttentionContract(const std::vector<c10::IValue>& arguments) {
  const at::Tensor& queries = arguments[0].toTensor();
  const int64_t max_queries = arguments[5].toInt();
  const int64_t max_keys = arguments[6].toInt();
  const bool causal = arguments[8].toBool();
  const int64_t left = arguments[11].toOptional<int64_t>().value_or(-1);
  const auto integers = [&](int argument) {
    TORCH_CHECK(arguments[argument].toTensor().is_contiguous());
    return arguments[argument].toTensor().data_ptr<int32_t>();
  };
  const int64_t sequences = arguments[3].toTensor().numel() - 1;
  TORCH_CHECK(queries.scalar_type() == at::kBFloat16);
  TORCH_CHECK(queries.size(2) <= 256 && queries.size(2) % 8 == 0);
  TORCH_CHECK(arguments[4].toTensor().numel() == sequences + 1);
  TORCH_CHECK(arguments[13].toTensor().numel() == sequences);
  TORCH_CHECK(max_queries > 1, "with one query at most, the results have another layout");

  at::Tensor out = queries.new_full(queries.sizes(), NAN);
  at::Tensor log_weights = queries.new_full({queries.size(1), queries.size(0)}, NAN, at::kFloat);
  for (int64_t s = 0; s < sequences; ++s) {
    const int64_t first = integers(3)[s];
    const int64_t count = integers(3)[s + 1] - first;
    const int64_t num_keys = integers(13)[s];
    TORCH_CHECK(count <= max_queries && num_keys <= max_keys);
    if (count == 0) continue;
    const auto by_head = [&](int argument, int64_t start, int64_t rows) {
      const at::Tensor x = arguments[argument].toTensor().narrow(0, start, rows).to(at::kFloat);
      return x.repeat_interleave(queries.size(1) / x.size(1), 1).transpose(0, 1);
    };
    const at::Tensor scores = by_head(0, first, count)
                                  .bmm(by_head(1, integers(4)[s], num_keys).mT())
                                  .mul(arguments[10].toDouble());
    at::Tensor seen = scores.new_ones({count, num_keys}, at::kBool);
    if (causal) seen = seen.tril(num_keys - count);
    if (left >= 0) seen = seen.triu(num_keys - count - left);
    scores.masked_fill_(seen.logical_not(), -INFINITY);
    out.narrow(0, first, count)
        .copy_(scores.softmax(2).bmm(by_head(2, integers(4)[s], num_keys)).transpose(0, 1));
    const at::Tensor own = log_weights.narrow(1, first, count);
    num_keys == 0 ? own.fill_(INFINITY) : own.copy_(scores.logsumexp(2));
  }
  return {out, log_weights, at::Tensor(), at::Tensor(), at::Tensor()};
}

}  // namespace canvass
