#include "worker/pass.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace canvass {

PackedPass::PackedPass(const Pass& pass) {
  std::map<Slot, int> savers;
  for (const Segment& segment : pass.segments) {
    Run run{.first_row = static_cast<int>(tokens.size()),
            .num_rows = static_cast<int>(segment.tokens.size()),
            .parent = segment.parent,
            .bidirectional = segment.bidirectional,
            .previous = segment.parent,
            .resume = segment.resume,
            .save = segment.save};
    if (const auto saver = savers.find(run.resume); saver != savers.end()) {
      run.previous = saver->second;
      run.resume = Segment::kNone;
    }
    if (run.save != Segment::kNone) savers[run.save] = static_cast<int>(runs.size());
    int position = 0;
    if (segment.parent != Segment::kNone) {
      const Run& parent = runs[segment.parent];
      run.prefix = parent.prefix;
      position = positions[parent.first_row] + parent.num_rows;
    } else if (segment.prefix != Segment::kNone) {
      run.prefix = pass.prefixes[segment.prefix];
      position = static_cast<int>(run.prefix.size());
    }
    for (const Token token : segment.tokens) {
      tokens.push_back(token);
      positions.push_back(position++);
      run_of_row.push_back(static_cast<int>(runs.size()));
    }
    for (int i = 0; i < std::ssize(segment.keep); ++i) {
      kept_rows.push_back(run.first_row + i);
      kept_pages.push_back(segment.keep[i]);
    }
    for (const Readout& readout : segment.readouts) {
      read_rows.push_back(run.first_row + readout.offset);
    }
    runs.push_back(run);
  }
  std::ranges::sort(read_rows);
  read_rows.erase(std::ranges::unique(read_rows).begin(), read_rows.end());
}

void PackedPass::Pad(int64_t rows, int64_t reads) {
  if (const auto count = static_cast<int>(rows - std::ssize(tokens)); count > 0) {
    run_of_row.resize(rows, static_cast<int>(runs.size()));
    runs.push_back({.first_row = static_cast<int>(tokens.size()),
                    .num_rows = count,
                    .parent = Segment::kNone,
                    .previous = Segment::kNone,
                    .resume = Segment::kNone,
                    .save = Segment::kNone});
    tokens.resize(rows);
    for (int position = 0; position < count; ++position) positions.push_back(position);
  }
  for (auto row = static_cast<int32_t>(rows) - 1; row >= 0 && std::ssize(read_rows) < reads;
       --row) {
    const auto place = std::ranges::lower_bound(read_rows, row);
    if (place == read_rows.end() || *place != row) read_rows.insert(place, row);
  }
}

std::vector<int32_t> PackedPass::Lineage(int run) const {
  std::vector<int32_t> rows;
  for (; run != Segment::kNone; run = runs[run].parent) {
    const auto added = rows.insert(rows.begin(), runs[run].num_rows, 0);
    std::iota(added, added + runs[run].num_rows, runs[run].first_row);
  }
  return rows;
}

int PackedPass::FirstSeen(int row, int window) const {
  const Run& run = runs[run_of_row[row]];
  const int position = positions[run.bidirectional ? run.first_row : row];
  return window > 0 ? std::max(0, position + 1 - window) : 0;
}

std::vector<PackedPass::Stretch> PackedPass::Stretches(std::span<const int32_t> rows,
                                                       int max_count) const {
  std::vector<Stretch> stretches;
  for (int i = 0; i < std::ssize(rows); ++i) {
    const int run = run_of_row[rows[i]];
    if (stretches.empty() || stretches.back().run != run || stretches.back().count == max_count) {
      stretches.push_back({.first = i, .count = 0, .run = run});
    }
    ++stretches.back().count;
  }
  return stretches;
}

}  // namespace canvass
