#ifndef PANDO_KERNELS_OPERANDS_H_
#define PANDO_KERNELS_OPERANDS_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "kernels/dtype.h"

// What the operations of a Backend take. Pointers are to the backend's memory, which the host may
// not be able to read.

namespace pando {

// A dense row-major matrix. Its elements have the backend's activation type.
struct Rows {
  void* data = nullptr;
  int rows = 0;
  int cols = 0;
};

// Where a rank writes its share of a sum that is split between ranks. The summed dimension is cut
// into leaves whose bounds depend on the model alone.
struct Partials {
  Rows rows;
  // 0: add this rank's leaves, in order, into `rows`. Otherwise leave them unsummed, this many
  // elements apart. Only the CPU's collective asks for that.
  int64_t leaf_stride = 0;
};

// This rank's leaves among those of all ranks.
struct LeafRange {
  int first = 0;
  int count = 1;
  int total = 1;
};

// f32 logits as all-gather leaves them: [shard][row][shard_cols].
struct Logits {
  float* data = nullptr;
  int rows = 0;
  int shards = 1;
  int shard_cols = 0;
  int vocabulary = 0;  // Columns from here on are padding, and count for nothing.
  int sampleable = 0;  // Columns from here on count in the softmax, but have no token.
};

// A weight matrix to load: `rows` outputs of `cols` inputs each.
struct MatrixSource {
  int rows = 0;
  int cols = 0;
  DType dtype = DType::kF32;
  // The inputs are summed in leaves of this many, the last perhaps shorter. 0 means one leaf.
  int leaf_cols = 0;
  bool int8 = false;  // Whether to quantise it. Only if Workload::int8_weights.
  // Writes `count` whole rows to host memory. Thread-safe.
  std::function<absl::Status(int first_row, int count, void* out)> read;
};

// One or more equally shaped matrices, in the form that their backend wants.
class Weights {
 public:
  virtual ~Weights() = default;
};

struct NormWeights {
  const float* scale = nullptr;  // Null: there is no such norm.
  const float* bias = nullptr;   // Only a centred norm has one.
  float epsilon = 0;
  bool centered = false;  // LayerNorm, as against RMSNorm.
};

enum class Activation : uint8_t {
  kGatedSilu,  // A row is [gate | up], and gives silu(gate) * up.
  kGeluTanh,
  kGeluErf,
  kQuickGelu,  // x * sigmoid(1.702 x)
};

// Each row goes to its `experts_per_token` likeliest experts under softmax(gate · row), ties to
// the lower index, with their probabilities scaled to sum to 1.
struct ExpertWeights {
  const Weights* gate = nullptr;     // [experts, hidden]
  const Weights* gate_up = nullptr;  // For each expert, [2 * mlp, hidden]
  const Weights* down = nullptr;     // For each expert, [hidden, mlp]
};

// The largest operands of a vision tower and its projector, on this rank. All 0 without one.
struct TowerWorkload {
  int rows = 0;  // Of one tile. They may be more than Workload::max_rows.
  int heads = 0;
  int head_dim = 0;
  int widest = 0;  // The most columns of any input or output.
};

// All that a backend must know, before the first step, to size its scratch memory and check its
// kernels. Head counts and widths are this rank's.
struct Workload {
  int layers = 0;
  int hidden = 0;
  int query_heads = 0;  // A multiple of kv_heads.
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;  // The sliding window of the layers that have one, or 0.
  int mlp = 0;
  int mlp_leaves = 1;
  int experts = 0;
  int experts_per_token = 0;
  int vocabulary = 0;  // Of all ranks, with padding.
  // One for each pair (i, i + head_dim / 2) of a head. Empty for a model without RoPE.
  std::vector<float> rope_frequencies;
  float rope_scale = 1;  // Multiplies the cosines and sines.
  DType kv_dtype = DType::kF16;
  TowerWorkload tower;
  bool int8_weights = false;  // A backend without them refuses it in Prepare.
  // Whether sequences whose slot tables start alike read that KV once a step.
  bool shared_prefix_attention = true;

  int max_rows = 0;     // Tokens in a step.
  int max_samples = 0;  // Also bounds the sequences, the logit rows and the masks of a step.
  int max_context = 0;  // Tokens in a sequence.

  // What one token takes in the KV pool.
  int64_t KvBytesPerSlot() const {
    return int64_t{2} * layers * kv_heads * head_dim * SizeOf(kv_dtype);
  }
};

}  // namespace pando

#endif  // PANDO_KERNELS_OPERANDS_H_
