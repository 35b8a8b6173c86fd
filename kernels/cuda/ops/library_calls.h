#ifndef PANDO_KERNELS_CUDA_OPS_LIBRARY_CALLS_H_
#define PANDO_KERNELS_CUDA_OPS_LIBRARY_CALLS_H_

#include <cstdint>

#include "kernels/dtype.h"

// What cuBLASLt, FlashInfer and CUTLASS are asked to do, in their own terms. Pointers are to
// device memory.

namespace pando::cuda {

// As BLAS has it, with every matrix column-major: d (m by n) = aᵀ · b, where a is k by m and b is
// k by n. The sums are in f32.
struct GemmCall {
  DType dtype;      // Of a and b.
  DType out_dtype;  // The same, or f32.
  int m, n, k;
  const void* a;
  int64_t lda;
  const void* b;
  int64_t ldb;
  void* d;
  int64_t ldd;
};

// A thread block's query tile counts (row, query head of one KV head) pairs.
inline constexpr int kShortTile = 16;
inline constexpr int kLongTile = 128;
// With this one alone there is no causal mask: each row of a request sees all its keys.
inline constexpr int kUnmaskedTile = 64;

inline constexpr int kSharedLevels = 2;  // How many shared runs a sequence can be in.

struct PartialRange {
  int32_t first, count;
};

// A row whose keys were cut into chunks, and the partial rows that these left: those of its own
// keys, and then those of each shared run. A range may be empty.
struct SplitRow {
  int32_t row;
  PartialRange parts[1 + kSharedLevels];
};

// A request is neighbouring rows, and the neighbouring entries of the slot tables that they see.
struct AttentionRequests {
  int count = 0;
  const int32_t* row_starts = nullptr;  // For each, and one past the last.
  const int32_t* key_starts = nullptr;  // For each, and then a bound on all their entries.
  const int32_t* key_counts = nullptr;
};

// One launch of paged attention: a block for each item and KV head.
struct AttentionPass {
  AttentionRequests requests;
  int tile = 0;
  int items = 0;  // May be 0.
  // For each item.
  const bool* valid = nullptr;      // Null if all are.
  const int32_t* owners = nullptr;  // Its request.
  const int32_t* query_tiles = nullptr;
  const int32_t* key_chunks = nullptr;

  const int32_t* chunk_size = nullptr;  // One number.
  bool split = false;                   // Whether it writes partial rows, and not the output.
  const int32_t* out_starts = nullptr;  // For each request, its first row or first partial row.
  // What to merge after it.
  int split_row_count = 0;
  const SplitRow* split_rows = nullptr;
};

// Some rows, and the keys and values that they attend to.
struct AttentionOperands {
  DType dtype;
  int query_heads, kv_heads, head_dim;
  float scale;     // Of the scores.
  int window;      // 0 is none.
  void* qkv;       // [row][queries | keys | values]
  void* cache;     // [slot][keys | values | perhaps more]
  int slot_heads;  // How many heads wide a slot is.
  void* out;       // [row][query head][head_dim]
};

struct PagedAttentionCall {
  AttentionOperands operands;
  AttentionPass pass;
  const int32_t* slot_tables;
  void* partial_rows;   // Shaped as the output's.
  float* partial_sums;  // For each partial row and head, log2 of the sum of its exponentials.
};

inline constexpr int kMaxExperts = 256;

// For each expert, out (m by n) = in (m by k) · weightsᵀ (weights is n by k), all row-major. A
// kernel fills this in, so the host never learns how many rows an expert has.
struct GroupedProblems {
  struct Size {
    int32_t m, n, k;
  };
  Size sizes[kMaxExperts];
  void* in[kMaxExperts];
  void* weights[kMaxExperts];
  void* out[kMaxExperts];
  int64_t in_strides[kMaxExperts];  // Also the weights'.
  int64_t out_strides[kMaxExperts];
};

struct GroupedGemmCall {
  DType dtype;
  GroupedProblems* problems;
  int experts;
  int rows;  // Of all experts together.
  int out_cols;

  // Whether an expert has so few rows that reading its weights is all that takes time.
  bool HasFewRows() const { return rows <= 24 * experts; }
};

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_OPS_LIBRARY_CALLS_H_
