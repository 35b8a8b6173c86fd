#ifndef PANDO_KERNELS_CUDA_OPS_OPS_H_
#define PANDO_KERNELS_CUDA_OPS_OPS_H_

#include <cstdint>

#include "kernels/cuda/ops/library_calls.h"
#include "kernels/dtype.h"
#include "kernels/step.h"

// Our own kernels. Each call queues work on the stream, which keeps any error. A binary links
// either their nvcc build or the emulator's build of the same source.
//
// Pointers are to device memory. A void* is to dense rows of the call's `dtype`, bf16 or f16.
// `wide` allows 16-byte accesses where the operands are aligned for them.

namespace pando::cuda {

class Stream;

inline constexpr int kMaxHeadDim = 256;

// Row r of `out` becomes row indices[r] - first of `table`, or zeros if it has no such row. A
// negative index is a pending token, and is looked up in `drawn`.
struct GatherArgs {
  DType dtype;
  bool wide;
  int rows, cols;
  const void* table;
  int table_rows, first;
  const int32_t* indices;
  const int32_t* drawn;
  void* out;
};
void GatherRows(Stream& stream, const GatherArgs& args);

// As Backend::AddAndNorm.
struct NormArgs {
  DType dtype;
  bool wide;
  int rows, cols;
  const void* delta;
  const float* delta_bias;
  void* residual;
  const float* scale;
  const float* bias;
  float epsilon;
  bool centered;
  void* out;
};
void AddAndNorm(Stream& stream, const NormArgs& args);

// As Activation, whose header would cost nvcc all of Abseil.
enum class Curve : uint8_t { kGatedSilu, kGeluTanh, kGeluErf, kQuickGelu };

struct ActivateArgs {
  DType dtype;
  bool wide;
  int rows, cols;  // Of `out`.
  Curve curve;
  const void* in;
  void* out;
};
void Activate(Stream& stream, const ActivateArgs& args);

struct BiasArgs {
  DType dtype;
  int rows, cols;
  const float* bias;
  void* out;
};
void AddBias(Stream& stream, const BiasArgs& args);

// Copies each head, and cuts it or adds zeros to make it `out_dim` long.
struct ResizeHeadsArgs {
  DType dtype;
  bool wide;
  int rows, heads, in_dim, out_dim;
  const void* in;
  void* out;
};
void ResizeHeads(Stream& stream, const ResizeHeadsArgs& args);

// One direction of Backend::CopyKv. Sizes are in elements.
struct CopyKvArgs {
  DType dtype;
  bool wide;
  bool to_host;
  int count, layers;
  const KvCopy* copies;  // In pinned host memory.
  // [layer][slot][keys, values][cols]
  void* pool;
  int slots, cols;
  // [slot][layer][keys, values][host_cols], pinned. This rank's columns start at first_col.
  void* host;
  int host_cols, first_col;
};
void CopyKv(Stream& stream, const CopyKvArgs& args);

// For measuring bandwidth. Reads `bytes`, a multiple of kReadUnit, and leaves the sum of each such
// unit's words in `sums`.
inline constexpr int kReadUnit = 1 << 16;
struct ReadArgs {
  const void* data;
  int64_t bytes;
  uint32_t* sums;
};
void ReadThrough(Stream& stream, const ReadArgs& args);

// As Backend::RotateAndStore.
struct RotateArgs {
  struct HeadNorm {
    const float* scale;  // Null: none. Otherwise an RMS norm.
    float epsilon;
  };
  AttentionOperands operands;
  int rows;
  const int32_t* positions;
  const int32_t* slots;      // Negative for a padding row, which is not stored.
  const float* frequencies;  // Null: no rotation.
  float scale;
  HeadNorm query_norm, key_norm;
};
void RotateAndStore(Stream& stream, const RotateArgs& args);

// Row r attends to slot_tables[table_begins[r]] up to before slot_tables[table_ends[r]]. With
// neither of these two, it attends to the first `rows` entries.
struct PlainAttentionArgs {
  AttentionOperands operands;
  int rows;
  const int32_t* table_begins;
  const int32_t* table_ends;
  const int32_t* slot_tables;
};
void PlainAttention(Stream& stream, const PlainAttentionArgs& args);

// Joins the partial rows that the call left, into its output.
void MergeAttention(Stream& stream, const PagedAttentionCall& call);

void PlainGemm(Stream& stream, const GemmCall& call);
void PlainGroupedGemm(Stream& stream, const GroupedGemmCall& call);

// A choice is one of a row's experts; choice c belongs to row c / per_row.
struct RoutingArgs {
  DType dtype;
  bool wide;
  int rows, hidden, mlp, experts, per_row;
  const void* in;
  const void* gate;
  void* gate_up_weights;
  void* down_weights;

  int32_t* chosen;   // For each choice, its expert.
  float* shares;     // For each choice, its weight.
  int32_t* places;   // For each choice, its place when they are sorted by expert.
  int32_t* sources;  // For each place, its row.
  // For each place.
  void* sorted;               // [hidden]: the input, and later the expert's output.
  void* gate_up;              // [2 * mlp]
  void* activated;            // [mlp]
  GroupedProblems* problems;  // Two: sorted to gate_up, and activated to sorted.
  void* out;
};
// Fills in `chosen`, `shares`, `places`, `sources` and `problems`.
void RouteRows(Stream& stream, const RoutingArgs& args);
// Each row of `out` becomes the weighted sum of its choices' rows of `sorted`.
void CombineExperts(Stream& stream, const RoutingArgs& args);

inline constexpr int kSamplerBlocks = 128;
inline constexpr int kMaxVocabulary = (1 << 23) - 1;

// As Backend::Sample. All sums are of integers or in a fixed order, so equal logits give equal
// results.
struct SampleArgs {
  int samples;
  const float* logits;
  int logit_rows, shard_cols, vocabulary, sampleable;
  // These five are in pinned host memory, which the kernel touches about once.
  const SampleRequest* requests;
  const int32_t* history;
  const TokenBias* biases;
  const uint32_t* masks;
  SampleResult* results;

  const int32_t* drawn_before;
  int32_t* drawn;
  float* scores;  // Scratch: [min(samples, kSamplerBlocks)][sampleable].
};
void Sample(Stream& stream, const SampleArgs& args);

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_OPS_OPS_H_
