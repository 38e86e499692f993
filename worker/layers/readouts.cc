#include "worker/layers/readouts.h"

#include <algorithm>
#include <cmath>

#include "worker/kernels/kernels.h"

namespace canvass {
namespace {

// The head stays in its stored type, and this many rows of it are widened at a time.
constexpr int64_t kHeadRows = 2048;

void Append(const at::Tensor& values, std::vector<float>& to) {
  const at::Tensor host = values.cpu().contiguous();
  to.insert(to.end(), host.data_ptr<float>(), host.data_ptr<float>() + host.numel());
}

}  // namespace

ReadoutCollector::ReadoutCollector(const Pass& pass, const PackedPass& packed)
    : num_rows_(std::ssize(packed.tokens)) {
  for (size_t i = 0; i < pass.segments.size(); ++i) {
    for (const Readout& readout : pass.segments[i].readouts) {
      const int32_t row = packed.runs[i].first_row + readout.offset;
      const auto index = std::ranges::lower_bound(packed.read_rows, row) - packed.read_rows.begin();
      wanted_.push_back({&readout, row, static_cast<int32_t>(index)});
    }
  }
  output_.resize(wanted_.size());
}

void ReadoutCollector::TakeHidden(int layer, const at::Tensor& residual, const at::Tensor& update) {
  for (size_t i = 0; i < wanted_.size(); ++i) {
    const Wanted& wanted = wanted_[i];
    if (wanted.readout->kind != Readout::Kind::kHiddenState || wanted.readout->layer != layer) {
      continue;
    }
    const int64_t row = residual.size(0) == num_rows_ ? wanted.row : wanted.read_row;
    Append(update.defined() ? residual[row].add(update[row]) : residual[row], output_[i]);
  }
}

void ReadoutCollector::TakeLogits(const at::Tensor& normed, const at::Tensor& head, float cap) {
  std::vector<Token> labels;
  std::vector<int32_t> rows;
  for (const Wanted& wanted : wanted_) {
    labels.insert(labels.end(), wanted.readout->labels.begin(), wanted.readout->labels.end());
    rows.resize(labels.size(), wanted.read_row);
  }
  std::vector<float> logits;
  for (int64_t first = 0; first < std::ssize(labels); first += kHeadRows) {
    const int64_t count = std::min(kHeadRows, std::ssize(labels) - first);
    const auto gather = [&](const at::Tensor& from, std::span<const int32_t> indices) {
      return from.index_select(0, IndexTensor(indices.subspan(first, count), from.device()));
    };
    Append(gather(normed, rows).mul_(gather(head, labels)).sum(1), logits);
  }

  auto next = logits.begin();
  for (size_t i = 0; i < wanted_.size(); ++i) {
    const Readout& readout = *wanted_[i].readout;
    const auto end = next + std::ssize(readout.labels);
    if (readout.kind == Readout::Kind::kLabelLogits) {
      output_[i].assign(next, end);
    } else if (readout.kind == Readout::Kind::kAllLogits) {
      for (const at::Tensor& part : head.split(kHeadRows)) {
        Append(part.to(at::kFloat).mv(normed[wanted_[i].read_row]), output_[i]);
      }
    }
    if (cap > 0 && readout.kind != Readout::Kind::kHiddenState) {
      for (float& logit : output_[i]) logit = cap * std::tanh(logit / cap);
    }
    next = end;
  }
}

}  // namespace canvass
