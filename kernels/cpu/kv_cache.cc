#include "kernels/cpu/kv_cache.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/status_macros.h"
#include "kernels/cpu/attention.h"
#include "kernels/cpu/rowwise.h"

namespace pando::cpu {
namespace {

// The pool keeps a head's slots together and the host a slot's heads, so copies go in tiles.
constexpr int kCopiesPerTask = 16;

}  // namespace

absl::Status KvCache::Allocate(const Workload& workload, int slots, int threads, Arena& arena) {
  workload_ = workload;
  chunk_bytes_ = kSlotsPerChunk * workload.KvBytesPerSlot();
  const int chunks = (slots + kSlotsPerChunk - 1) / kSlotsPerChunk;
  ASSIGN_OR_RETURN(pool_, arena.AllocateArray<char>(chunks * chunk_bytes_ + kKvOverread));
  ASSIGN_OR_RETURN(tiles_, arena.AllocateArray<float>(AttentionPlan::kTileFloats));
  ASSIGN_OR_RETURN(rotations_,
                   arena.AllocateArray<float>(int64_t{workload.max_rows} * workload.head_dim));
  const int queries =
      std::max(AttentionPlan::kQueriesPerTask, workload.query_heads / workload.kv_heads);
  scratch_.resize(threads);
  for (float*& scratch : scratch_) {
    ASSIGN_OR_RETURN(scratch,
                     arena.AllocateArray<float>(AttentionScratchSize(queries, workload.head_dim)));
  }
  row_slots_.reserve(workload.max_rows);
  return absl::OkStatus();
}

char* KvCache::HeadAt(int layer, int head, int64_t slot) const {
  const int64_t plane = int64_t{layer} * 2 * workload_.kv_heads + head;
  const int64_t head_bytes = int64_t{workload_.head_dim} * SizeOf(workload_.kv_dtype);
  return pool_ + slot / kSlotsPerChunk * chunk_bytes_ +
         (plane * kSlotsPerChunk + slot % kSlotsPerChunk) * head_bytes;
}

void KvCache::BeginStep(const ForwardPlan& plan, ThreadPool& pool) {
  attention_.Make(plan, workload_, pool.threads());
  row_slots_.clear();
  for (int sequence = 0; sequence < plan.sequences(); ++sequence) {
    const int32_t* end = plan.slot_tables.data() + plan.table_starts[sequence + 1];
    const int rows = plan.row_starts[sequence + 1] - plan.row_starts[sequence];
    row_slots_.insert(row_slots_.end(), end - rows, end);
  }

  const int half = static_cast<int>(workload_.rope_frequencies.size());
  pool.ForRows(plan.rows(), int64_t{workload_.head_dim} * 16, [&](int row) {
    float* rotation = rotations_ + int64_t{row} * workload_.head_dim;
    for (int i = 0; i < half; ++i) {
      const float angle = static_cast<float>(plan.positions[row]) * workload_.rope_frequencies[i];
      rotation[i] = std::cos(angle) * workload_.rope_scale;
      rotation[half + i] = std::sin(angle) * workload_.rope_scale;
    }
  });
}

void KvCache::RotateAndStore(int layer, const NormWeights& query_norm, const NormWeights& key_norm,
                             Rows qkv, ThreadPool& pool) {
  const int dims = workload_.head_dim;
  const int half = static_cast<int>(workload_.rope_frequencies.size());
  pool.ForRows(qkv.rows, qkv.cols, [&](int row) {
    const float* rotation = rotations_ + int64_t{row} * dims;
    float* head = static_cast<float*>(qkv.data) + int64_t{row} * qkv.cols;
    for (int i = -workload_.query_heads; i < 2 * workload_.kv_heads; ++i, head += dims) {
      if (i < workload_.kv_heads) {
        const NormWeights& norm = i < 0 ? query_norm : key_norm;
        if (norm.scale != nullptr) Normalize(head, norm, dims, head);
        Rotate(rotation, rotation + half, half, head);
      }
      if (i >= 0) StoreAs(workload_.kv_dtype, head, dims, HeadAt(layer, i, row_slots_[row]));
    }
  });
}

void KvCache::Attend(int layer, bool windowed, Rows qkv, Rows out, ThreadPool& pool) {
  const int kv_heads = workload_.kv_heads;
  const int group = workload_.query_heads / kv_heads;
  const auto task_of = [&](const AttentionPlan::Task& planned) -> AttentionTask {
    const int col = planned.head * group * workload_.head_dim;
    return {.runs = planned.bundle->runs,
            .heads = group,
            .head_dim = workload_.head_dim,
            .queries = static_cast<const float*>(qkv.data) + col,
            .query_stride = qkv.cols,
            .out = static_cast<float*>(out.data) + col,
            .out_stride = out.cols,
            .kv = {.dtype = workload_.kv_dtype,
                   .keys = HeadAt(layer, planned.head, 0),
                   .values = HeadAt(layer, kv_heads + planned.head, 0),
                   .slot_stride = workload_.head_dim,
                   .chunk_stride = chunk_bytes_ / SizeOf(workload_.kv_dtype)},
            .window = windowed ? workload_.window : 0};
  };
  const auto tiles_of = [&](const AttentionPlan::Task& planned) {
    return tiles_ + planned.bundle->first_float + planned.head * planned.bundle->floats;
  };
  pool.Run(static_cast<int>(attention_.tasks().size()), [&](int i, int thread) {
    const AttentionPlan::Task& planned = attention_.tasks()[i];
    const int parts = planned.bundle->parts;
    if (parts == 1) return cpu::Attend(task_of(planned), scratch_[thread]);
    AttendToPart(task_of(planned), planned.part, parts, tiles_of(planned), scratch_[thread]);
  });
  pool.Run(static_cast<int>(attention_.merges().size()), [&](int i, int thread) {
    const AttentionPlan::Task& planned = attention_.merges()[i];
    MergeParts(task_of(planned), tiles_of(planned), scratch_[thread]);
  });
}

void KvCache::Copy(std::span<const KvCopy> copies, bool to_host, const HostKv& host,
                   ThreadPool& pool) {
  const int heads = workload_.kv_heads;
  const int64_t head_bytes = int64_t{workload_.head_dim} * SizeOf(workload_.kv_dtype);
  const int64_t slot_bytes = head_bytes * host.heads * 2 * workload_.layers;
  const int count = static_cast<int>(copies.size());
  pool.Run((count + kCopiesPerTask - 1) / kCopiesPerTask, [&](int task, int) {
    const int first = task * kCopiesPerTask;
    const auto tile = copies.subspan(first, std::min(kCopiesPerTask, count - first));
    for (int layer = 0; layer < workload_.layers; ++layer) {
      for (int head = 0; head < 2 * heads; ++head) {
        const int place = (2 * layer + head / heads) * host.heads + host.first_head + head % heads;
        for (const KvCopy& copy : tile) {
          char* here = HeadAt(layer, head, copy.slot);
          char* there = host.data + copy.host_slot * slot_bytes + place * head_bytes;
          std::memcpy(to_host ? there : here, to_host ? here : there, head_bytes);
        }
      }
    }
  });
}

}  // namespace pando::cpu
