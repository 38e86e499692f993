#include "worker/layers/readouts.h"

#include <ATen/ops/cat.h>

#include <algorithm>

namespace canvass {

using Kind = Readout::Kind;

constexpr int64_t kRoomForLabels = 256;

ReadoutCollector::ReadoutCollector(const Pass& pass, const PackedPass& packed, Kernels& kernels)
    : num_rows_(std::ssize(packed.tokens)) {
  std::vector<int32_t> row_of_output;
  for (size_t i = 0; i < pass.segments.size(); ++i) {
    for (const Readout& readout : pass.segments[i].readouts) {
      const int layer = readout.kind == Kind::kHiddenState ? readout.layer : 0;
      wanted_[{readout.kind, layer}].outputs.push_back(readouts_.size());
      readouts_.push_back(&readout);
      row_of_output.push_back(packed.runs[i].first_row + readout.offset);
    }
  }
  for (auto& [key, wanted] : wanted_) {
    const bool labelled = key.first == Kind::kLabelLogits || key.first == Kind::kPointerRows;
    std::vector<int32_t> rows, read_rows, labels;
    for (const size_t output : wanted.outputs) {
      const std::span<const Token> own = readouts_[output]->labels;
      if (labelled) labels.insert(labels.end(), own.begin(), own.end());
      const int32_t row = row_of_output[output];
      const auto index = std::ranges::lower_bound(packed.read_rows, row) - packed.read_rows.begin();
      rows.resize(labelled ? labels.size() : rows.size() + 1, row);
      read_rows.resize(rows.size(), static_cast<int32_t>(index));
    }
    const int64_t count = kernels.runner().Padded(
        std::ssize(rows), labelled ? kRoomForLabels : kernels.runner().pieces());
    const auto upload = [&](std::vector<int32_t>& table) {
      table.resize(count);
      return kernels.runner().Indices(table);
    };
    kernels.runner().AddToGraphKey(static_cast<int>(key.first));
    kernels.runner().AddToGraphKey(key.second);
    wanted.read_rows = upload(read_rows);
    if (labelled) wanted.labels = upload(labels);
    if (key.first == Kind::kHiddenState) wanted.rows = upload(rows);
  }
}

void ReadoutCollector::TakeHidden(int layer, const at::Tensor& residual, const at::Tensor& update) {
  const auto found = wanted_.find({Kind::kHiddenState, layer});
  if (found == wanted_.end()) return;
  Wanted& wanted = found->second;
  const at::Tensor& rows = residual.size(0) == num_rows_ ? wanted.rows : wanted.read_rows;
  wanted.values = residual.index_select(0, rows);
  if (update.defined()) wanted.values.add_(update.index_select(0, rows));
}

at::Tensor ReadoutCollector::TakeLogits(const at::Tensor& normed, Head& head) {
  constexpr int64_t kRowsAtOnce = 64;  // Bounds the logits behind soft embeddings.
  std::vector<at::Tensor> parts;
  for (const auto& [key, wanted] : wanted_) {
    if (wanted.read_rows.numel() == 0) continue;
    if (key.first == Kind::kLabelLogits) {
      parts.push_back(head.Labels(normed, wanted.read_rows, wanted.labels));
    } else if (key.first == Kind::kPointerRows) {
      parts.push_back(head.PointerRows(normed, wanted.read_rows, wanted.labels));
    } else if (key.first == Kind::kHiddenState) {
      parts.push_back(wanted.values.flatten());
    } else {
      for (const at::Tensor& x : normed.index_select(0, wanted.read_rows).split(kRowsAtOnce)) {
        parts.push_back(
            (key.first == Kind::kAllLogits ? head.All(x) : head.SoftEmbeddings(x)).flatten());
      }
    }
  }
  return parts.empty() ? normed.new_empty({0}) : parts.size() == 1 ? parts[0] : at::cat(parts);
}

PassOutput ReadoutCollector::Share(const at::Tensor& all, const DecoderSpec& model) const {
  const auto* hyper = std::get_if<HyperWiring>(&model.wiring);
  const auto* blocks = std::get_if<BlockWiring>(&model.wiring);
  const std::map<Kind, int64_t> widths = {
      {Kind::kLabelLogits, 1},
      {Kind::kPointerRows, 1},
      {Kind::kAllLogits, model.vocab_size},
      {Kind::kHiddenState, model.hidden_size * (hyper == nullptr ? 1 : hyper->streams)},
      {Kind::kSoftEmbedding, model.hidden_size}};
  PassOutput output(readouts_.size());
  int64_t start = 0;
  for (const auto& [key, wanted] : wanted_) {
    const int64_t width = widths.at(key.first);
    at::Tensor part = all.narrow(0, start, wanted.read_rows.numel() * width);
    start += part.numel();
    if (key.first == Kind::kHiddenState && blocks != nullptr)
      part = part.mul(blocks->residual_unit);
    const float* next = part.data_ptr<float>();
    for (const size_t i : wanted.outputs) {
      const int64_t count = wanted.labels.defined() ? std::ssize(readouts_[i]->labels) : width;
      output[i].assign(next, next + count);
      next += count;
    }
  }
  return output;
}

}  // namespace canvass
