#include "kernels/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/element_type.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cc"
#include "hwy/foreach_target.h"

#include "kernels/cpu/exp-inl.h"
#include "kernels/cpu/kv_tile-inl.h"
#include "kernels/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

constexpr Floats kD;
static_assert(kTileKeys % kPairCols == 0);
constexpr float kLowest = std::numeric_limits<float>::lowest();

// A softmax over some keys, not yet divided by its sum. A row is one head of one token.
struct Partial {
  static int64_t Column(int rows) { return hwy::RoundUpTo(rows, kLanes) + kLanes; }
  static int64_t Size(int rows, int64_t width) { return rows * width + 2 * Column(rows); }
  Partial(float* base, int rows, int64_t width)
      : out(base), max(out + rows * width), sum(max + Column(rows)) {}

  float* out;
  float* max;
  float* sum;
};

int64_t WidthOf(int head_dim) { return hwy::RoundUpTo(head_dim, kPairCols); }
int64_t TileSize(int rows, int head_dim) { return Partial::Size(rows, WidthOf(head_dim)); }
int64_t ScratchSize(int rows, int head_dim) {
  return (kTileKeys + rows) * WidthOf(head_dim) + int64_t{rows} * kTileKeys +
         2 * TileSize(rows, head_dim);
}

// The rows [first, first + rows) read the `count` keys from index `start` on.
struct Reading {
  int start;
  int count;
  const AttentionRun* run;  // The first of the runs that have those rows.
  int first;
  int rows;
  int first_end;  // The first token sees the tile's keys before this one, and the next one more.
  bool whole;     // Instead, all see all of the tile.
};

class Attender {
 public:
  Attender(const AttentionTask& task, float* scratch)
      : task_(task),
        rows_(CountRows(task)),
        width_(WidthOf(task.head_dim)),
        window_(task.window > 0 ? task.window : std::numeric_limits<int>::max() / 2),
        panels_(scratch),
        queries_(panels_ + kTileKeys * width_),
        scores_(queries_ + rows_ * width_),
        tile_(scores_ + int64_t{rows_} * kTileKeys),
        total_(tile_ + Partial::Size(rows_, width_), rows_, width_) {
    for (const AttentionRun& run : task.runs) {
      first_tile_ = std::min(first_tile_, std::max(0, run.first_index + 1 - window_) / kTileKeys);
      end_tile_ = std::max(end_tile_, (run.keys + kTileKeys - 1) / kTileKeys);
    }
  }

  void Whole() {
    LoadQueries();
    Clear();
    const Partial tile(tile_, rows_, width_);
    for (Reading reading = First(first_tile_); Next(end_tile_, reading);) {
      Read(reading, tile);
      Merge(reading, tile);
    }
    Finish();
  }

  void Part(int part, int parts, float* tiles) {
    LoadQueries();
    const auto bound = [&](int i) { return first_tile_ + (end_tile_ - first_tile_) * i / parts; };
    for (Reading reading = First(bound(part)); Next(bound(part + 1), reading);) {
      Read(reading, Stored(tiles, reading));
    }
  }

  void MergeStored(float* tiles) {
    Clear();
    for (Reading reading = First(first_tile_); Next(end_tile_, reading);) {
      Merge(reading, Stored(tiles, reading));
    }
    Finish();
  }

 private:
  static int CountRows(const AttentionTask& task) {
    int tokens = 0;
    for (const AttentionRun& run : task.runs) tokens += run.tokens;
    return tokens * task.heads;
  }

  Partial Stored(float* tiles, const Reading& reading) const {
    return {tiles + reading.start / kTileKeys * Partial::Size(rows_, width_), rows_, width_};
  }

  Reading First(int tile) {
    next_run_ = 0;
    next_row_ = 0;
    return {.start = tile * kTileKeys};
  }

  // Goes through the tiles in order, and within a tile through the runs.
  bool Next(int end_tile, Reading& reading) {
    const std::span<const AttentionRun> runs = task_.runs;
    const auto sees_all = [&](const AttentionRun& run) {
      return run.first_index + run.tokens - window_ <= reading.start;
    };
    while (true) {
      if (next_run_ == runs.size()) reading = First(reading.start / kTileKeys + 1);
      const int start = reading.start;
      if (start >= end_tile * kTileKeys) return false;
      const AttentionRun& run = runs[next_run_++];
      const int count = std::min(kTileKeys, run.keys - start);
      const int first_token = std::max(0, start - run.first_index);
      const int end_token = std::min(run.tokens, start + count - 1 + window_ - run.first_index);
      reading = {.start = start,
                 .count = count,
                 .run = &run,
                 .first = next_row_ + first_token * task_.heads,
                 .rows = (end_token - first_token) * task_.heads,
                 .first_end = run.first_index + first_token + 1 - start,
                 .whole = start + kTileKeys <= run.first_index && sees_all(run)};
      next_row_ += run.tokens * task_.heads;
      while (reading.whole && next_run_ < runs.size() &&
             runs[next_run_].shared >= start + kTileKeys && sees_all(runs[next_run_])) {
        next_row_ += runs[next_run_++].tokens * task_.heads;
        reading.rows = next_row_ - reading.first;
      }
      if (count > 0 && reading.rows > 0) return true;
    }
  }

  void LoadQueries() {
    const hn::FixedTag<float, 4> d;
    const int dims = task_.head_dim;
    const auto scale = hn::Set(d, 1 / std::sqrt(static_cast<float>(dims)));
    float* to = queries_;
    for (const AttentionRun& run : task_.runs) {
      for (int64_t token = run.first_row; token < run.first_row + run.tokens; ++token) {
        const float* in = task_.queries + token * task_.query_stride;
        for (int head = 0; head < task_.heads; ++head, in += dims, to += width_) {
          for (int i = 0; i < dims; i += 4) {
            hn::Store(hn::Mul(hn::LoadU(d, in + i), scale), d, to + i);
          }
        }
      }
    }
  }

  void Clear() {
    std::fill_n(total_.out, rows_ * width_, 0.0F);
    std::fill_n(total_.max, rows_, kLowest);
    std::fill_n(total_.sum, rows_, 0.0F);
  }

  // One pair of panels at a time, which then stays in the nearest cache.
  void Read(const Reading& reading, const Partial& result) {
    const KvHead& kv = task_.kv;
    const int dims = task_.head_dim;
    const int32_t* slots = reading.run->slots + reading.start;
    const int64_t first = kv.OffsetOf(slots[0]);
    int64_t offsets[kTileKeys];
    for (int i = 0; i < reading.count; ++i) offsets[i] = kv.OffsetOf(slots[i]);
    std::fill(offsets + reading.count, offsets + kTileKeys, first);

    // Slots mostly come in runs, so what follows a tile's first is likely to be the rest of it.
    const int64_t size = SizeOf(kv.dtype);
    const bool last = reading.start + reading.count == reading.run->keys;
    const int64_t next_tile = last ? first : kv.OffsetOf(slots[reading.count]);
    const int64_t key_bytes = kv.slot_stride == dims ? dims * size : 0;

    const char* next = static_cast<const char*>(kv.values) + first * size;
    for (int key = 0; key < reading.count; key += kPairCols) {
      PANDO_WITH_ELEMENT_TYPE(kv.dtype, PackKeys, kv.keys, dims, offsets + key,
                              std::min(kPairCols, reading.count - key), panels_);
      MultiplyPair<false>(
          Times(queries_ + reading.first * width_, width_, dims, dims, scores_ + key, kTileKeys),
          reading.rows, next + key * key_bytes, kPairCols * key_bytes);
    }
    if (!reading.whole) HideUnseen(reading);
    Weigh(reading.rows, result.max + reading.first, result.sum + reading.first);
    next = static_cast<const char*>(kv.keys) + next_tile * size;
    const int64_t share = key_bytes * kTileKeys * kPairCols / width_;
    for (int dim = 0; dim < dims; dim += kPairCols, next += share) {
      PANDO_WITH_ELEMENT_TYPE(kv.dtype, PackValues, kv.values, dim, offsets, reading.count,
                              panels_);
      MultiplyPair<false>(Times(scores_, kTileKeys, reading.count, kTileKeys,
                                result.out + reading.first * width_ + dim, width_),
                          reading.rows, next, share);
    }
  }

  // `left` times the packed panels.
  Product<float> Times(const float* left, int64_t left_stride, int depth, int64_t panel_depth,
                       float* out, int64_t out_stride) const {
    return {left, left_stride, panels_, panel_depth * kPanelCols, depth, depth, out, out_stride};
  }

  void HideUnseen(const Reading& reading) {
    for (int row = 0; row < reading.rows; ++row) {
      const int end = reading.first_end + row / task_.heads;
      const Vec first = hn::Set(kD, static_cast<float>(end - window_));
      const Vec last = hn::Set(kD, static_cast<float>(std::min(end, reading.count) - 1));
      float* scores = scores_ + int64_t{row} * kTileKeys;
      for (int i = 0; i < kTileKeys; i += kLanes) {
        const Vec key = hn::Iota(kD, i);
        const auto unseen = hn::Or(hn::Lt(key, first), hn::Gt(key, last));
        hn::Store(hn::IfThenElse(unseen, hn::Set(kD, kLowest), hn::Load(kD, scores + i)), kD,
                  scores + i);
      }
    }
  }

  // Turns scores into weights. The maxima come first, so that no row waits for its own.
  void Weigh(int rows, float* maxima, float* sums) {
    const float* in = scores_;
    for (int row = 0; row < rows; ++row, in += kTileKeys) {
      Vec best = hn::Load(kD, in);
      HWY_UNROLL(16)
      for (int i = kLanes; i < kTileKeys; i += kLanes) best = hn::Max(best, hn::Load(kD, in + i));
      maxima[row] = hn::ReduceMax(kD, best);
    }
    float* scores = scores_;
    for (int row = 0; row < rows; ++row, scores += kTileKeys) {
      const Vec best = hn::Set(kD, maxima[row]);
      Vec total = hn::Zero(kD);
      for (int i = 0; i < kTileKeys; i += kExpWays * kLanes) {
        Vec weights[kExpWays];
        HWY_UNROLL(4)
        for (int j = 0; j < kExpWays; ++j) {
          weights[j] = hn::Sub(hn::Load(kD, scores + i + j * kLanes), best);
        }
        ExpOfNegatives(weights);
        HWY_UNROLL(4)
        for (int j = 0; j < kExpWays; ++j) {
          hn::Store(weights[j], kD, scores + i + j * kLanes);
          total = hn::Add(total, weights[j]);
        }
      }
      sums[row] = hn::ReduceSum(kD, total);
    }
  }

  // Folds a tile into the running result.
  void Merge(const Reading& reading, const Partial& tile) {
    const int64_t width = width_;
    const int end = reading.first + reading.rows;
    for (int first = reading.first; first < end; first += kLanes) {
      const int rows = std::min(kLanes, end - first);
      const Vec old_max = hn::LoadU(kD, total_.max + first);
      const Vec old_sum = hn::LoadU(kD, total_.sum + first);
      const Vec tile_max = hn::LoadU(kD, tile.max + first);
      const Vec max = hn::Max(old_max, tile_max);
      Vec factors[2] = {hn::Sub(old_max, max), hn::Sub(tile_max, max)};
      ExpOfNegatives(factors);
      const Vec sum =
          hn::MulAdd(hn::LoadU(kD, tile.sum + first), factors[1], hn::Mul(old_sum, factors[0]));
      const auto mine = hn::FirstN(kD, rows);
      hn::StoreU(hn::IfThenElse(mine, max, old_max), kD, total_.max + first);
      hn::StoreU(hn::IfThenElse(mine, sum, old_sum), kD, total_.sum + first);

      HWY_ALIGN float keeps[kLanes];
      HWY_ALIGN float adds[kLanes];
      hn::Store(factors[0], kD, keeps);
      hn::Store(factors[1], kD, adds);
      const float* in = tile.out + first * width;
      float* out = total_.out + first * width;
      for (int row = 0; row < rows; ++row) {
        const Vec keep = hn::Set(kD, keeps[row]);
        const Vec add = hn::Set(kD, adds[row]);
        for (const float* row_end = in + width; in != row_end; in += kPairCols, out += kPairCols) {
          HWY_UNROLL(4)
          for (int i = 0; i < kPairCols; i += kLanes) {
            const Vec kept = hn::Mul(hn::Load(kD, out + i), keep);
            hn::Store(hn::MulAdd(hn::Load(kD, in + i), add, kept), kD, out + i);
          }
        }
      }
    }
  }

  void Finish() {
    const hn::FixedTag<float, 4> d;
    const int dims = task_.head_dim;
    int64_t row = 0;
    for (const AttentionRun& run : task_.runs) {
      for (int64_t token = run.first_row; token < run.first_row + run.tokens; ++token) {
        float* out = task_.out + token * task_.out_stride;
        for (int head = 0; head < task_.heads; ++head, ++row, out += dims) {
          const float* in = total_.out + row * width_;
          const auto sum = hn::Set(d, total_.sum[row]);
          for (int i = 0; i < dims; i += 4)
            hn::StoreU(hn::Div(hn::Load(d, in + i), sum), d, out + i);
        }
      }
    }
  }

  const AttentionTask& task_;
  const int rows_;
  const int64_t width_;
  const int window_;
  float* const panels_;
  float* const queries_;
  float* const scores_;
  float* const tile_;
  const Partial total_;
  int first_tile_ = std::numeric_limits<int>::max();
  int end_tile_ = 0;
  size_t next_run_ = 0;
  int next_row_ = 0;
};

void Attend(const AttentionTask& task, float* scratch) { Attender(task, scratch).Whole(); }

void AttendToPart(const AttentionTask& task, int part, int parts, float* tiles, float* scratch) {
  Attender(task, scratch).Part(part, parts, tiles);
}

void MergeParts(const AttentionTask& task, float* tiles, float* scratch) {
  Attender(task, scratch).MergeStored(tiles);
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pando::cpu {

HWY_EXPORT(ScratchSize);
int64_t AttentionScratchSize(int queries, int head_dim) {
  return HWY_DYNAMIC_DISPATCH(ScratchSize)(queries, head_dim);
}

HWY_EXPORT(Attend);
void Attend(const AttentionTask& task, float* scratch) {
  HWY_DYNAMIC_DISPATCH(Attend)(task, scratch);
}

HWY_EXPORT(TileSize);
int64_t TileResultSize(int queries, int head_dim) {
  return HWY_DYNAMIC_DISPATCH(TileSize)(queries, head_dim);
}

HWY_EXPORT(AttendToPart);
void AttendToPart(const AttentionTask& task, int part, int parts, float* tiles, float* scratch) {
  HWY_DYNAMIC_DISPATCH(AttendToPart)(task, part, parts, tiles, scratch);
}

HWY_EXPORT(MergeParts);
void MergeParts(const AttentionTask& task, float* tiles, float* scratch) {
  HWY_DYNAMIC_DISPATCH(MergeParts)(task, tiles, scratch);
}

}  // namespace pando::cpu
#endif  // HWY_ONCE
