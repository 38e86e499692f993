#include "worker/layers/probed_tokens.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstddef>

namespace canvass {
namespace {

std::span<std::byte> BytesOfRow(const at::Tensor& rows, int64_t row) {
  const int64_t bytes = rows.stride(0) * rows.element_size();
  return {static_cast<std::byte*>(rows.data_ptr()) + row * bytes, static_cast<size_t>(bytes)};
}

// The pages of the prefix of segment `index`, and of the probed tokens from there to its own last.
std::vector<Page> ProbedPath(const Pass& pass, int index) {
  std::vector<const std::vector<Page>*> parts;
  for (; index != Segment::kNone; index = pass.segments[index].parent) {
    const Segment& segment = pass.segments[index];
    parts.push_back(&segment.probed);
    if (segment.prefix != Segment::kNone) parts.push_back(&pass.prefixes[segment.prefix]);
  }
  std::vector<Page> path;
  for (; !parts.empty(); parts.pop_back())
    path.insert(path.end(), parts.back()->begin(), parts.back()->end());
  return path;
}

}  // namespace

UnprobedPart::UnprobedPart(const Pass& whole) {
  std::vector<int> places;  // For each segment, where the rest of it has gone.
  int end = 0;
  for (const Segment& segment : whole.segments) {
    const auto index = static_cast<int>(places.size());
    const auto probed = static_cast<int>(segment.probed.size());
    const int first = std::exchange(end, end + static_cast<int>(segment.tokens.size())) + probed;
    places.push_back(first == end ? Segment::kNone : static_cast<int>(pass.segments.size()));
    if (first == end) continue;
    for (int row = first; row < end; ++row) rows.push_back(row);
    Segment& rest = pass.segments.emplace_back(Segment{.tokens = segment.tokens.subspan(probed)});
    if (!segment.keep.empty()) rest.keep.assign(segment.keep.begin() + probed, segment.keep.end());
    if (segment.parent != Segment::kNone) rest.parent = places[segment.parent];
    if (rest.parent != Segment::kNone) continue;
    // Neighbours share one prefix, so that attention reads it once for all of them.
    std::vector<Page> prefix = ProbedPath(whole, index);
    if (prefix.empty()) continue;
    if (pass.prefixes.empty() || pass.prefixes.back() != prefix)
      pass.prefixes.push_back(std::move(prefix));
    rest.prefix = static_cast<int>(pass.prefixes.size()) - 1;
  }
}

ProbedTokens::ProbedTokens(std::vector<at::Tensor> pools, int64_t hidden_size)
    : pools_(std::move(pools)), hidden_size_(hidden_size), first_spare_(pools_.size()) {
  for (size_t room = 0; first_spare_ > 0 && room < hidden_size * sizeof(float);)
    room += BytesOfRow(pools_[--first_spare_], 0).size();
}

template <typename Copy>
void ProbedTokens::ForEachPiece(const at::Tensor& residual, int row, Page page, Copy copy) const {
  std::span<std::byte> rest = BytesOfRow(residual, row);
  for (const at::Tensor& pool : std::span(pools_).subspan(first_spare_)) {
    const std::span<std::byte> room = BytesOfRow(pool, page);
    const size_t bytes = std::min(rest.size(), room.size());
    copy(rest.first(bytes), room.first(bytes));
    rest = rest.subspan(bytes);
  }
}

void ProbedTokens::Keep(const PackedPass& pass, const at::Tensor& residual) const {
  for (size_t i = 0; i < pass.kept_rows.size(); ++i) {
    ForEachPiece(residual, pass.kept_rows[i], pass.kept_pages[i],
                 [](auto piece, auto room) { std::ranges::copy(piece, room.begin()); });
  }
}

at::Tensor ProbedTokens::Restore(const Pass& pass, const PackedPass& packed) const {
  at::Tensor residual = at::empty({std::ssize(packed.tokens), hidden_size_}, at::kFloat);
  const auto probed_pools = std::span(pools_).first(2L * pass.depth.probed_layers);
  for (size_t index = 0; index < pass.segments.size(); ++index) {
    const Segment& segment = pass.segments[index];
    for (int i = 0; i < std::ssize(segment.probed); ++i) {
      const Page page = segment.probed[i];
      ForEachPiece(residual, packed.runs[index].first_row + i, page,
                   [](auto piece, auto room) { std::ranges::copy(room, piece.begin()); });
      if (segment.keep.empty()) continue;
      for (const at::Tensor& pool : probed_pools)
        std::ranges::copy(BytesOfRow(pool, page), BytesOfRow(pool, segment.keep[i]).begin());
    }
  }
  return residual;
}

}  // namespace canvass
