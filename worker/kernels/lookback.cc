#include "worker/kernels/lookback.h"

#include "worker/kernels/shapes.h"

namespace canvass {
namespace {

at::Tensor RowsAt(const at::Tensor& sources, const at::Tensor& x, const at::Tensor& pool) {
  const at::Tensor column = sources.unsqueeze(1);
  at::Tensor rows = x.index_select(0, sources.clamp_min(0)).masked_fill(column.lt(0), 0);
  if (pool.numel() == 0) return rows;
  const at::Tensor pool_rows = sources.neg().add_(kFirstPoolSource).clamp_min_(0);
  return rows.where(column.gt(kFirstPoolSource), pool.flatten(0, 1).index_select(0, pool_rows));
}

}  // namespace

Lookback::Lookback(const PackedPass& pass, int taps, int dilation, PassRunner& runner)
    : taps_(taps) {
  const int reach = Reach(taps, dilation);
  std::vector<std::vector<int32_t>> tails;  // The last `reach` sources up to each run's end.
  std::vector<int32_t> sources, saves;
  for (const PackedPass::Run& run : pass.runs) {
    std::vector<int32_t> line(reach, kZeroSource);
    if (run.previous != Segment::kNone) line = tails[run.previous];
    for (int i = 0; run.resume != Segment::kNone && i < reach; ++i)
      line[i] = kFirstPoolSource - (run.resume * reach + i);
    for (int i = 0; i < run.num_rows; ++i) {
      line.push_back(run.first_row + i);
      for (int tap = 0; tap < taps; ++tap) sources.push_back(line[i + tap * dilation]);
    }
    const auto& tail = tails.emplace_back(line.end() - reach, line.end());
    for (int i = 0; run.save != Segment::kNone && i < reach; ++i)
      saves.insert(saves.end(), {run.save * reach + i, tail[i]});
  }
  num_saves_ = std::ssize(saves) / 2;
  saves.resize(2 * runner.Padded(num_saves_, runner.pieces() * reach), -1);
  sources_ = runner.Indices(sources);
  saves_ = runner.Indices(saves);
}

void Lookback::Save(const at::Tensor& x, const at::Tensor& pool) const {
  if (num_saves_ == 0) return;
  const at::Tensor saves = saves_.view({-1, 2}).narrow(0, 0, num_saves_);
  pool.flatten(0, 1).index_copy_(0, saves.select(1, 0), RowsAt(saves.select(1, 1), x, pool));
}

at::Tensor Lookback::Tap(int tap, const at::Tensor& x, const at::Tensor& pool) const {
  return RowsAt(sources_.view({-1, taps_}).select(1, tap), x, pool);
}

at::Tensor Lookback::Gather(const at::Tensor& x, const at::Tensor& pool) const {
  Save(x, pool);
  return RowsAt(sources_, x, pool).view({x.size(0), taps_, x.size(1)});
}

}  // namespace canvass
