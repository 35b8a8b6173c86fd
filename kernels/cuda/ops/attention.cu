// Our kernels around attention. In each, a warp takes one head of one row.

#include "kernels/cuda/ops/dialect.h"
#include "kernels/cuda/ops/ops.h"

namespace pando::cuda {
namespace {

constexpr int kDimsPerLane = kMaxHeadDim / kWarp;

template <typename T>
__device__ T* HeadInRow(const AttentionOperands& operands, int64_t row, int head) {
  const int heads = operands.query_heads + 2 * operands.kv_heads;
  return RowOf<T>(operands.qkv, row * heads + head, operands.head_dim);
}

// The values' heads follow the keys'.
template <typename T>
__device__ T* HeadInCache(const AttentionOperands& operands, int64_t slot, int head) {
  return RowOf<T>(operands.cache, slot * operands.slot_heads + head, operands.head_dim);
}

template <typename T>
__device__ T* HeadInOutput(const AttentionOperands& operands, void* out, int64_t row, int head) {
  return RowOf<T>(out, row * operands.query_heads + head, operands.head_dim);
}

// A lane's part of a head: elements i and i + half, for every 32nd i. It is all read before any is
// written, so that the loads overlap and a head can be rotated in place.
struct HeadPart {
  static constexpr int kPairs = kDimsPerLane / 2;
  int half;
  float low[kPairs], high[kPairs];

  template <typename Visit>
  __device__ void ForEach(const Visit& visit) {
    PANDO_UNROLL_8
    for (int pair = 0; pair < kPairs; ++pair) {
      if (const int i = pair * kWarp + Lane(); i < half) visit(i, low[pair], high[pair]);
    }
  }

  __device__ void Norm(RotateArgs::HeadNorm norm) {
    float sum = 0;
    ForEach([&](int, float x, float y) { sum += x * x + y * y; });
    const float mean = ReduceWarp(sum, Add{}) / static_cast<float>(2 * half);
    const float factor = 1 / sqrtf(mean + norm.epsilon);
    ForEach([&](int i, float& x, float& y) {
      x *= factor * norm.scale[i];
      y *= factor * norm.scale[half + i];
    });
  }
};

template <typename T>
__global__ void RotateKernel(const RotateArgs args) {
  __shared__ float cosines[kMaxHeadDim / 2];
  __shared__ float sines[kMaxHeadDim / 2];
  const AttentionOperands& operands = args.operands;
  const int64_t row = blockIdx.x;
  const int32_t slot = args.slots[row];
  const auto position = static_cast<float>(args.positions[row]);
  const int half = operands.head_dim / 2;
  const int head = static_cast<int>(blockIdx.y) * Warps() + Warp();
  const int cache_head = head - operands.query_heads;
  const bool has_head = cache_head < 2 * operands.kv_heads;
  T* from = HeadInRow<T>(operands, row, has_head ? head : 0);
  HeadPart part = {half};
  if (has_head) {
    part.ForEach([&](int i, float& x, float& y) {
      x = static_cast<float>(from[i]);
      y = static_cast<float>(from[half + i]);
    });
  }
  for (int i = Thread(); i < half; i += Threads()) {
    float cosine = 1;
    float sine = 0;
    if (args.frequencies != nullptr) {
      sincosf(position * args.frequencies[i], &sine, &cosine);
      cosine *= args.scale;
      sine *= args.scale;
    }
    cosines[i] = cosine;
    sines[i] = sine;
  }
  __syncthreads();

  if (!has_head || (cache_head >= 0 && slot < 0)) return;
  if (cache_head < operands.kv_heads) {
    const RotateArgs::HeadNorm norm = cache_head < 0 ? args.query_norm : args.key_norm;
    if (norm.scale != nullptr) part.Norm(norm);
    part.ForEach([&](int i, float& x, float& y) {
      const float turned = x * cosines[i] - y * sines[i];
      y = y * cosines[i] + x * sines[i];
      x = turned;
    });
  }
  T* to = cache_head < 0 ? from : HeadInCache<T>(operands, slot, cache_head);
  part.ForEach([&](int i, float x, float y) {
    to[i] = static_cast<T>(x);
    to[half + i] = static_cast<T>(y);
  });
}

// A running softmax over 32 entries at a time: a lane scores one entry, then sums some dimensions.
template <typename T>
__global__ void PlainAttentionKernel(const PlainAttentionArgs args) {
  __shared__ float query[kMaxHeadDim];
  __shared__ float weights[kWarp];
  const AttentionOperands& operands = args.operands;
  const int64_t row = blockIdx.x;
  const int head = static_cast<int>(blockIdx.y);
  const int kv_head = head / (operands.query_heads / operands.kv_heads);
  const int end = args.table_ends != nullptr ? args.table_ends[row] : args.rows;
  int begin = args.table_begins != nullptr ? args.table_begins[row] : 0;
  if (operands.window > 0 && end - begin > operands.window) begin = end - operands.window;
  for (int i = Lane(); i < operands.head_dim; i += kWarp) {
    query[i] = static_cast<float>(HeadInRow<T>(operands, row, head)[i]) * operands.scale;
  }
  __syncthreads();

  float largest = -INFINITY;
  float total = 0;
  float sums[kDimsPerLane] = {};
  for (int first = begin; first < end; first += kWarp) {
    float score = -INFINITY;
    if (first + Lane() < end) {
      const T* key = HeadInCache<T>(operands, args.slot_tables[first + Lane()], kv_head);
      score = 0;
      for (int i = 0; i < operands.head_dim; ++i) score += query[i] * static_cast<float>(key[i]);
    }
    const float next_largest = fmaxf(largest, ReduceWarp(score, Larger{}));
    const float shrink = expf(largest - next_largest);
    largest = next_largest;
    weights[Lane()] = expf(score - largest);
    __syncthreads();
    total *= shrink;
    for (float& sum : sums) sum *= shrink;
    for (int entry = 0; entry < kWarp && first + entry < end; ++entry) {
      const T* value =
          HeadInCache<T>(operands, args.slot_tables[first + entry], operands.kv_heads + kv_head);
      total += weights[entry];
      for (int j = 0; j < kDimsPerLane; ++j) {
        const int i = j * kWarp + Lane();
        if (i < operands.head_dim) sums[j] += weights[entry] * static_cast<float>(value[i]);
      }
    }
    __syncthreads();
  }
  T* out = HeadInOutput<T>(operands, operands.out, row, head);
  for (int j = 0; j < kDimsPerLane; ++j) {
    const int i = j * kWarp + Lane();
    if (i < operands.head_dim) out[i] = static_cast<T>(sums[j] / total);
  }
}

constexpr int kMergeWarps = 4;

template <typename T>
__global__ void MergeKernel(const PagedAttentionCall call) {
  using V = Vector<T, 4>;
  const AttentionOperands& operands = call.operands;
  const int head = static_cast<int>(blockIdx.y) * kMergeWarps + Warp();
  if (head >= operands.query_heads) return;
  const SplitRow split = call.pass.split_rows[blockIdx.x];
  const auto log_sum = [&](int64_t partial) {
    return call.partial_sums[partial * operands.query_heads + head];
  };
  float largest = -INFINITY;
  PANDO_UNROLL_8
  for (int part = 0; part <= kSharedLevels; ++part) {
    const PartialRange range = split.parts[part];
    for (int i = Lane(); i < range.count; i += kWarp) {
      largest = fmaxf(largest, log_sum(range.first + i));
    }
  }
  largest = ReduceWarp(largest, Larger{});

  for (int at = Lane(); at < operands.head_dim / V::kSize; at += kWarp) {
    float total = 0;
    float sums[V::kSize] = {};
    PANDO_UNROLL_8
    for (int part = 0; part <= kSharedLevels; ++part) {
      const PartialRange range = split.parts[part];
      PANDO_UNROLL_8
      for (int partial = range.first; partial < range.first + range.count; ++partial) {
        const float weight = exp2f(log_sum(partial) - largest);
        const V value = reinterpret_cast<const V*>(
            HeadInOutput<T>(operands, call.partial_rows, partial, head))[at];
        total += weight;
        for (int i = 0; i < V::kSize; ++i) sums[i] += weight * value.Get(i);
      }
    }
    V merged;
    for (int i = 0; i < V::kSize; ++i) merged.Set(i, sums[i] / total);
    reinterpret_cast<V*>(HeadInOutput<T>(operands, operands.out, split.row, head))[at] = merged;
  }
}

}  // namespace

void RotateAndStore(Stream& stream, const RotateArgs& args) {
  constexpr int kWarps = 8;
  const int heads = args.operands.query_heads + 2 * args.operands.kv_heads;
  WithElement(args.operands.dtype, [&]<typename T>(T) {
    Launch(stream, RotateKernel<T>, dim3(args.rows, CeilDiv(heads, kWarps)), kWarps * kWarp, args);
  });
}

void PlainAttention(Stream& stream, const PlainAttentionArgs& args) {
  WithElement(args.operands.dtype, [&]<typename T>(T) {
    Launch(stream, PlainAttentionKernel<T>, dim3(args.rows, args.operands.query_heads), kWarp,
           args);
  });
}

void MergeAttention(Stream& stream, const PagedAttentionCall& call) {
  const dim3 grid(call.pass.split_row_count, CeilDiv(call.operands.query_heads, kMergeWarps));
  WithElement(call.operands.dtype, [&]<typename T>(T) {
    Launch(stream, MergeKernel<T>, grid, kMergeWarps * kWarp, call);
  });
}

}  // namespace pando::cuda
