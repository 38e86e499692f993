#include "worker/pass.h"

#include <algorithm>

namespace canvass {

PackedPass::PackedPass(const Pass& pass) {
  for (const Segment& segment : pass.segments) {
    Run run{.first_row = static_cast<int>(tokens.size()),
            .num_rows = static_cast<int>(segment.tokens.size()),
            .parent = segment.parent,
            .bidirectional = segment.bidirectional};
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

}  // namespace canvass
