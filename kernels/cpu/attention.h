#ifndef PANDO_KERNELS_CPU_ATTENTION_H_
#define PANDO_KERNELS_CPU_ATTENTION_H_

#include <cstdint>
#include <span>

#include "kernels/dtype.h"

namespace pando::cpu {

// Keys are taken in tiles anchored at absolute positions. Each tile's maximum, sum and output start
// from zero, and tiles merge in order. So a token's result does not depend on which other tokens
// read the tile with it, or on which thread did.
inline constexpr int kTileKeys = 64;
inline constexpr int kSlotsPerChunk = 256;
inline constexpr int kKvOverread = 256;

// Neighbouring tokens of one sequence.
struct AttentionRun {
  int first_row;  // Among the task's queries and outputs.
  int tokens;
  const int32_t* slots;  // The sequence's slot table.
  int keys;              // How much of it the last token sees.
  int first_index;       // The first token's place in it. `keys`, if all tokens see all keys.
  // How many slots it has in common with the run before, and all tokens of both see.
  int shared = 0;
};

// One KV head's keys and values. Each is followed by kKvOverread readable bytes.
struct KvHead {
  int64_t OffsetOf(uint32_t slot) const {
    return slot / kSlotsPerChunk * chunk_stride + slot % kSlotsPerChunk * slot_stride;
  }

  DType dtype;
  const void* keys;
  const void* values;
  int64_t slot_stride;  // In elements, as is the next.
  int64_t chunk_stride;
};

// Some runs, for the query heads that share one KV head. A tile that runs share is read once.
struct AttentionTask {
  std::span<const AttentionRun> runs;
  int heads;
  int head_dim;  // A multiple of 4.
  const float* queries;
  int64_t query_stride;  // From row to row, as is out_stride.
  float* out;
  int64_t out_stride;
  KvHead kv;
  int window = 0;  // 0 for none.
};

// The floats of scratch memory that a task of `queries` = tokens * heads needs.
int64_t AttentionScratchSize(int queries, int head_dim);

// `scratch` is aligned for any vector.
void Attend(const AttentionTask& task, float* scratch);

// The same in two phases, so that threads can share one long sequence. The first leaves each tile's
// result in `tiles`, which has TileResultSize floats for each. The second merges them all.
int64_t TileResultSize(int queries, int head_dim);
void AttendToPart(const AttentionTask& task, int part, int parts, float* tiles, float* scratch);
void MergeParts(const AttentionTask& task, float* tiles, float* scratch);

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_ATTENTION_H_
