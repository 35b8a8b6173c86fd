// Kernels that treat each row by itself.

#include "kernels/cuda/ops/dialect.h"
#include "kernels/cuda/ops/ops.h"

namespace pando::cuda {
namespace {

constexpr int kElementThreads = 256;

// Kernels with a thread for each vector have a row for each blockIdx.x.
dim3 VectorGrid(int rows, int vectors) { return dim3(rows, CeilDiv(vectors, kElementThreads)); }
__device__ int VectorIndex() { return static_cast<int>(blockIdx.y) * kElementThreads + Thread(); }

template <typename V>
__global__ void GatherKernel(const GatherArgs args) {
  const int vectors = args.cols / V::kSize;
  const int at = VectorIndex();
  if (at >= vectors) return;
  int32_t index = args.indices[blockIdx.x];
  if (index < 0) index = args.drawn[PendingSampleIndex(index)];
  index -= args.first;
  V value = {};
  if (index >= 0 && index < args.table_rows) value = RowOf<V>(args.table, index, vectors)[at];
  RowOf<V>(args.out, blockIdx.x, vectors)[at] = value;
}

// Zeros if there is no such array.
template <typename V>
__device__ V VectorAt(const void* data, int64_t at) {
  return data != nullptr ? static_cast<const V*>(data)[at] : V{};
}

// For one row the time is all in waits for memory. So a thread asks early for its first vector's
// scales, and keeps that vector in registers. Rows up to 8,192 wide give it no second.
template <typename V>
__global__ void __launch_bounds__(kMaxThreads) NormKernel(const NormArgs args) {
  using Floats = Vector<float, V::kSize>;
  const int vectors = args.cols / V::kSize;
  const auto cols = static_cast<float>(args.cols);
  V* residual = RowOf<V>(args.residual, blockIdx.x, vectors);
  const auto first_scale = VectorAt<Floats>(args.scale, Thread() < vectors ? Thread() : 0);
  V first = {};
  float sum = 0;
  for (int at = Thread(); at < vectors; at += Threads()) {
    V value = residual[at];
    const auto delta = VectorAt<V>(args.delta, static_cast<int64_t>(blockIdx.x) * vectors + at);
    const auto bias = VectorAt<Floats>(args.delta_bias, at);
    for (int i = 0; i < V::kSize; ++i) {
      value.Set(i, value.Get(i) + (delta.Get(i) + bias.Get(i)));
      sum += args.centered ? value.Get(i) : value.Get(i) * value.Get(i);
    }
    residual[at] = value;
    if (at == Thread()) first = value;
  }
  float mean = 0;
  if (args.centered) {
    mean = ReduceBlock(sum, Add{}) / cols;
    sum = 0;
    for (int at = Thread(); at < vectors; at += Threads()) {
      const V value = residual[at];
      for (int i = 0; i < V::kSize; ++i) sum += (value.Get(i) - mean) * (value.Get(i) - mean);
    }
  }
  const float factor = 1 / sqrtf(ReduceBlock(sum, Add{}) / cols + args.epsilon);
  const auto write = [&](int at, V value, const Floats scale) {
    const auto bias = VectorAt<Floats>(args.bias, at);
    for (int i = 0; i < V::kSize; ++i) {
      value.Set(i, (value.Get(i) - mean) * factor * scale.Get(i) + bias.Get(i));
    }
    RowOf<V>(args.out, blockIdx.x, vectors)[at] = value;
  };
  if (Thread() < vectors) write(Thread(), first, first_scale);
  for (int at = Thread() + Threads(); at < vectors; at += Threads()) {
    write(at, residual[at], VectorAt<Floats>(args.scale, at));
  }
}

__device__ float Gelu(Curve kind, float x) {
  constexpr float kRootOfHalf = 0.7071067812F;
  constexpr float kRootOfTwoOverPi = 0.7978845608F;
  if (kind == Curve::kQuickGelu) return x / (1 + expf(-1.702F * x));
  if (kind == Curve::kGeluErf) return 0.5F * x * (1 + erff(kRootOfHalf * x));
  return 0.5F * x * (1 + tanhf(kRootOfTwoOverPi * (x + 0.044715F * x * x * x)));
}

template <typename V>
__global__ void ActivateKernel(const ActivateArgs args) {
  const int vectors = args.cols / V::kSize;
  const int at = VectorIndex();
  if (at >= vectors) return;
  const bool gated = args.curve == Curve::kGatedSilu;
  const V* in = RowOf<V>(args.in, blockIdx.x, gated ? 2 * vectors : vectors);
  V value = in[at];
  if (gated) {
    const V up = in[vectors + at];
    for (int i = 0; i < V::kSize; ++i) {
      value.Set(i, value.Get(i) / (1 + expf(-value.Get(i))) * up.Get(i));
    }
  } else {
    PANDO_UNROLL_8
    for (int i = 0; i < V::kSize; ++i) value.Set(i, Gelu(args.curve, value.Get(i)));
  }
  RowOf<V>(args.out, blockIdx.x, vectors)[at] = value;
}

template <typename V>
__global__ void ResizeHeadsKernel(const ResizeHeadsArgs args) {
  const int in_vectors = args.in_dim / V::kSize;
  const int out_vectors = args.out_dim / V::kSize;
  if (VectorIndex() >= args.heads * out_vectors) return;
  const int64_t head = int64_t{blockIdx.x} * args.heads + VectorIndex() / out_vectors;
  const int at = VectorIndex() % out_vectors;
  V value = {};
  if (at < in_vectors) value = RowOf<V>(args.in, head, in_vectors)[at];
  RowOf<V>(args.out, head, out_vectors)[at] = value;
}

template <typename T>
__global__ void BiasKernel(const BiasArgs args) {
  const int col = VectorIndex();
  if (col >= args.cols) return;
  T& value = RowOf<T>(args.out, blockIdx.x, args.cols)[col];
  value = static_cast<T>(static_cast<float>(value) + args.bias[col]);
}

template <typename V>
__global__ void CombineKernel(const RoutingArgs args) {
  const int vectors = args.hidden / V::kSize;
  const int at = VectorIndex();
  if (at >= vectors) return;
  float sums[V::kSize] = {};
  const int first = static_cast<int>(blockIdx.x) * args.per_row;
  for (int choice = first; choice < first + args.per_row; ++choice) {
    const V part = RowOf<V>(args.sorted, args.places[choice], vectors)[at];
    for (int i = 0; i < V::kSize; ++i) sums[i] += args.shares[choice] * part.Get(i);
  }
  V value;
  for (int i = 0; i < V::kSize; ++i) value.Set(i, sums[i]);
  RowOf<V>(args.out, blockIdx.x, vectors)[at] = value;
}

// A block moves one token, so that it touches host memory in long runs.
template <typename V>
__global__ void CopyKvKernel(const CopyKvArgs args) {
  const KvCopy copy = args.copies[blockIdx.x];
  const int vectors = args.cols / V::kSize;
  for (int at = Thread(); at < 2 * args.layers * vectors; at += Threads()) {
    const int64_t part = at / vectors;  // Twice the layer, and one more for values.
    const int64_t row = (part / 2 * args.slots + copy.slot) * 2 + part % 2;
    const int64_t host_row = int64_t{copy.host_slot} * 2 * args.layers + part;
    V& here = RowOf<V>(args.pool, row, vectors)[at % vectors];
    V& there = RowOf<V>(args.host, host_row,
                        args.host_cols / V::kSize)[args.first_col / V::kSize + at % vectors];
    if (args.to_host) {
      there = here;
    } else {
      here = there;
    }
  }
}

__global__ void ReadKernel(const ReadArgs args) {
  using V = Vector<uint32_t, 4>;
  constexpr int kVectors = kReadUnit / sizeof(V);
  const V* unit = RowOf<V>(args.data, blockIdx.x, kVectors);
  uint32_t sum = 0;
  for (int first = 0; first < kVectors; first += kElementThreads) {
    const V value = unit[first + Thread()];
    for (const uint32_t word : value.items) sum += word;
  }
  sum = ReduceBlock(sum, Add{});
  if (Thread() == 0) args.sums[blockIdx.x] = sum;
}

}  // namespace

void GatherRows(Stream& stream, const GatherArgs& args) {
  WithVector(args, args.cols, {args.table, args.out}, [&]<typename V>(V) {
    Launch(stream, GatherKernel<V>, VectorGrid(args.rows, args.cols / V::kSize), kElementThreads,
           args);
  });
}

void AddAndNorm(Stream& stream, const NormArgs& args) {
  WithVector(args, args.cols,
             {args.delta, args.delta_bias, args.residual, args.scale, args.bias, args.out},
             [&]<typename V>(V) {
               Launch(stream, NormKernel<V>, args.rows,
                      ThreadsFor(args.cols / V::kSize, kMaxThreads), args);
             });
}

void Activate(Stream& stream, const ActivateArgs& args) {
  WithVector(args, args.cols, {args.in, args.out}, [&]<typename V>(V) {
    Launch(stream, ActivateKernel<V>, VectorGrid(args.rows, args.cols / V::kSize), kElementThreads,
           args);
  });
}

void ResizeHeads(Stream& stream, const ResizeHeadsArgs& args) {
  WithVector(args, args.in_dim | args.out_dim, {args.in, args.out}, [&]<typename V>(V) {
    Launch(stream, ResizeHeadsKernel<V>,
           VectorGrid(args.rows, args.heads * args.out_dim / V::kSize), kElementThreads, args);
  });
}

void AddBias(Stream& stream, const BiasArgs& args) {
  WithElement(args.dtype, [&]<typename T>(T) {
    Launch(stream, BiasKernel<T>, VectorGrid(args.rows, args.cols), kElementThreads, args);
  });
}

void CopyKv(Stream& stream, const CopyKvArgs& args) {
  const int every_width = args.cols | args.host_cols | args.first_col;
  WithVector(args, every_width, {args.pool, args.host}, [&]<typename V>(V) {
    Launch(stream, CopyKvKernel<V>, args.count, kElementThreads, args);
  });
}

void ReadThrough(Stream& stream, const ReadArgs& args) {
  Launch(stream, ReadKernel, static_cast<unsigned>(args.bytes / kReadUnit), kElementThreads, args);
}

void CombineExperts(Stream& stream, const RoutingArgs& args) {
  WithVector(args, args.hidden, {args.sorted, args.out}, [&]<typename V>(V) {
    Launch(stream, CombineKernel<V>, VectorGrid(args.rows, args.hidden / V::kSize), kElementThreads,
           args);
  });
}

}  // namespace pando::cuda
