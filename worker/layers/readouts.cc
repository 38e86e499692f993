#include "worker/layers/readouts.h"

#include <algorithm>

#include "worker/kernels/kernels.h"

namespace canvass {
namespace {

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

void ReadoutCollector::TakeLogits(const at::Tensor& normed, Head& head) {
  TakeLabels(normed, head);
  TakeRows(Readout::Kind::kAllLogits, normed, head);
  TakeRows(Readout::Kind::kSoftEmbedding, normed, head);
}

void ReadoutCollector::TakeLabels(const at::Tensor& normed, const Head& head) {
  std::vector<Token> labels;
  std::vector<int32_t> rows;
  for (const Wanted& wanted : wanted_) {
    labels.insert(labels.end(), wanted.readout->labels.begin(), wanted.readout->labels.end());
    rows.resize(labels.size(), wanted.read_row);
  }
  if (labels.empty()) return;
  std::vector<float> logits;
  Append(head.Labels(normed, rows, labels), logits);

  auto next = logits.begin();
  for (size_t i = 0; i < wanted_.size(); ++i) {
    const Readout& readout = *wanted_[i].readout;
    const auto end = next + std::ssize(readout.labels);
    if (readout.kind == Readout::Kind::kLabelLogits) output_[i].assign(next, end);
    next = end;
  }
}

void ReadoutCollector::TakeRows(Readout::Kind kind, const at::Tensor& normed, Head& head) {
  constexpr size_t kRowsAtOnce = 64;  // Bounds the logits on the device.
  std::vector<size_t> outputs;
  std::vector<int32_t> rows;
  for (size_t i = 0; i < wanted_.size(); ++i) {
    if (wanted_[i].readout->kind != kind) continue;
    outputs.push_back(i);
    rows.push_back(wanted_[i].read_row);
  }
  for (size_t first = 0; first < rows.size(); first += kRowsAtOnce) {
    const auto some = std::span(rows).subspan(first, std::min(kRowsAtOnce, rows.size() - first));
    const at::Tensor x = normed.index_select(0, IndexTensor(some, normed.device()));
    const at::Tensor values =
        (kind == Readout::Kind::kAllLogits ? head.All(x) : head.SoftEmbeddings(x)).cpu();
    for (int64_t i = 0; i < std::ssize(some); ++i) Append(values[i], output_[outputs[first + i]]);
  }
}

}  // namespace canvass
