#include "kernels/cuda/sizing.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "base/format.h"
#include "kernels/cuda/ops/ops.h"
#include "kernels/cuda/scratch.h"

namespace pando {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kContextBytes = 768 * kMiB;
constexpr int64_t kNcclBytes = 1024 * kMiB;

constexpr int64_t GiB(double count) { return static_cast<int64_t>(count * 1024) * kMiB; }

// The totals that CUDA reports differ a little between drivers. These are at the low end.
constexpr std::array kGpuTypes = {
    GpuType{"a10g", GiB(21.95)},   GpuType{"a100-40", GiB(39.38)}, GpuType{"a100-80", GiB(79.1)},
    GpuType{"h100-80", GiB(79.1)}, GpuType{"h200", GiB(139.7)},    GpuType{"l4", GiB(21.95)},
    GpuType{"l40s", GiB(44.3)},
};

int64_t ReserveBeyondContext(int ranks) { return kLateReserveBytes + (ranks > 1 ? kNcclBytes : 0); }

}  // namespace

std::span<const GpuType> KnownGpuTypes() { return kGpuTypes; }

int64_t UsableBytes(int64_t total_bytes, int ranks) {
  return total_bytes - kContextBytes - ReserveBeyondContext(ranks);
}

int64_t UsableBytes(const GpuInfo& gpu, int ranks) {
  return std::min(UsableBytes(gpu.total_bytes, ranks),
                  gpu.free_bytes - ReserveBeyondContext(ranks));
}

int64_t AllocationBytes(int64_t bytes) {
  // The driver packs small allocations into pages, and gives large ones pages of their own.
  const int64_t unit = bytes > kMiB ? 2 * kMiB : 512;
  return (bytes + unit - 1) / unit * unit;
}

int64_t PackedBytes(int rows, int cols, int count) {
  return AllocationBytes(int64_t{2} * rows * cols * count);
}

int64_t ScratchBytes(const Workload& workload) {
  int64_t total = 0;
  const cuda::Scratch counted(workload, [&](int64_t bytes) {
    total += AllocationBytes(bytes);
    return nullptr;
  });
  return total;
}

absl::Status CheckGpuWorkload(const Workload& workload, DType activations) {
  if (activations == DType::kF32) {
    return absl::InvalidArgumentError("a GPU computes in bf16 or f16, not in f32");
  }
  if (workload.kv_dtype != activations) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "on a GPU this model's KV cache must be %s like its activations, not %s; leave out "
        "--kv-dtype",
        NameOf(activations), NameOf(workload.kv_dtype)));
  }
  if (workload.int8_weights) {
    return absl::InvalidArgumentError(
        "a GPU has no kernels for --weights int8; leave that flag out, or use --device cpu");
  }
  struct Limit {
    const char* what;
    int64_t count, most;
  };
  const int64_t qkv_cols =
      int64_t{workload.query_heads + 2 * workload.kv_heads} * workload.head_dim;
  for (const Limit& limit : {
           Limit{"dimensions in a head", workload.head_dim, cuda::kMaxHeadDim},
           Limit{"dimensions in a vision tower's head", workload.tower.head_dim, cuda::kMaxHeadDim},
           Limit{"experts", workload.experts, cuda::kMaxExperts},
           Limit{"tokens in the vocabulary", workload.vocabulary, cuda::kMaxVocabulary},
           // FlashInfer has 32-bit offsets into a step's queries and slot tables.
           Limit{"tokens in a step", workload.max_rows, INT32_MAX / qkv_cols},
           Limit{"tokens of context", workload.max_context, INT32_MAX / workload.max_samples},
       }) {
    if (limit.count <= limit.most) continue;
    return absl::InvalidArgumentError(
        absl::StrFormat("the GPU kernels take at most %s %s, not %s; use --device cpu",
                        WithCommas(limit.most), limit.what, WithCommas(limit.count)));
  }
  if (workload.head_dim % 2 != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the GPU kernels need an even head size, not %d; use --device cpu", workload.head_dim));
  }
  return absl::OkStatus();
}

}  // namespace pando
