// FlashInfer's paged prefill kernel, with pages of one token. It serves decoding too, since a KV
// head's query heads fill a tile of the tensor cores. Without its causal mask it serves the shared
// levels of a cascade, as in FlashInfer's own, and vision towers. FlashInfer's dispatcher would
// compile four times as many kernels, to choose among tiles of keys at run time.

#include <flashinfer/attention/default_prefill_params.cuh>
#include <flashinfer/attention/prefill.cuh>

#include "kernels/cuda/nvidia/template_kernels.h"

namespace pando::cuda {
namespace {

namespace fi = ::flashinfer;

// The kernel asks its parameters for a request's length, and reads `indptr` only for where a
// request starts and, at its end, for a bound. So requests can leave out entries, or share them.
template <typename T>
struct Params : fi::BatchPrefillPagedParams<T, T, T, int32_t> {
  const int32_t* key_counts = nullptr;

  __host__ __device__ uint32_t get_kv_len(uint32_t request) const { return key_counts[request]; }
};

template <typename T>
T* Writable(const T* data) {
  return const_cast<T*>(data);
}

template <typename T>
Params<T> Describe(const PagedAttentionCall& call) {
  const AttentionOperands& operands = call.operands;
  const AttentionPass& pass = call.pass;
  const int64_t keys = int64_t{operands.kv_heads} * operands.head_dim;
  const int64_t slot = int64_t{operands.slot_heads} * operands.head_dim;
  const int64_t strides[] = {slot, slot, operands.head_dim};  // Page, entry and head.
  T* cache = static_cast<T*>(operands.cache);

  Params<T> params;
  params.paged_kv = fi::paged_kv_t<T, int32_t>(
      operands.kv_heads, /*page_size=*/1, operands.head_dim, pass.requests.count,
      fi::QKVLayout::kNHD, cache, cache + keys, strides, Writable(call.slot_tables),
      Writable(pass.requests.key_starts),
      /*last_page_len=*/nullptr);
  params.key_counts = pass.requests.key_counts;
  params.q = static_cast<T*>(operands.qkv);
  params.q_indptr = Writable(pass.requests.row_starts);
  params.q_stride_n = (operands.query_heads + 2 * operands.kv_heads) * operands.head_dim;
  params.q_stride_h = operands.head_dim;
  params.num_qo_heads = operands.query_heads;
  params.group_size = fi::uint_fastdiv(operands.query_heads / operands.kv_heads);
  params.window_left = operands.window - 1;  // It leaves out a row's own entry, and -1 is none.
  params.sm_scale = operands.scale;

  params.padded_batch_size = pass.items;
  params.block_valid_mask = Writable(pass.valid);
  params.request_indices = Writable(pass.owners);
  params.qo_tile_indices = Writable(pass.query_tiles);
  params.kv_tile_indices = Writable(pass.key_chunks);
  params.kv_chunk_size_ptr = Writable(pass.chunk_size);
  params.o_indptr = Writable(pass.out_starts);
  params.partition_kv = pass.split;
  params.o = static_cast<T*>(params.partition_kv ? call.partial_rows : operands.out);
  params.lse = params.partition_kv ? call.partial_sums : nullptr;
  return params;
}

template <typename T, int kHeadDim, int kTile>
cudaError_t LaunchTile(const PagedAttentionCall& call, cudaStream_t stream) {
  // For heads of 128 under a mask, what the dispatcher picks on an A100 and an H100.
  constexpr int kKeySteps = kTile == kShortTile ? 2 : 4;
  constexpr bool kMasked = kTile != kUnmaskedTile;
  constexpr fi::MaskMode kMask = kMasked ? fi::MaskMode::kCausal : fi::MaskMode::kNone;
  using Variant = fi::DefaultAttention</*use_custom_mask=*/false, /*use_sliding_window=*/kMasked,
                                       /*use_logits_soft_cap=*/false, /*use_alibi=*/false>;
  using Traits =
      fi::KernelTraits<kMask, kTile, fi::get_num_mma_q(kTile), kKeySteps, kHeadDim / 16,
                       kHeadDim / 16, fi::get_num_warps_q(kTile), fi::get_num_warps_kv(kTile),
                       fi::PosEncodingMode::kNone, T, T, T, float, int32_t, Variant>;
  constexpr int kSharedBytes = sizeof(typename Traits::SharedStoragePaged);
  static_assert(!Traits::IsInvalid() && kSharedBytes <= kMaxSharedBytes);

  const auto kernel = fi::BatchPrefillWithPagedKVCacheKernel<Traits, Params<T>>;
  const cudaError_t error =
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  if (error != cudaSuccess) return error;
  Params<T> params = Describe<T>(call);
  void* arguments[] = {&params};
  return cudaLaunchKernel(kernel, dim3(call.pass.items, 1, call.operands.kv_heads),
                          dim3(32, Traits::NUM_WARPS_Q, Traits::NUM_WARPS_KV), arguments,
                          kSharedBytes, stream);
}

template <typename T, int kHeadDim>
cudaError_t LaunchHead(const PagedAttentionCall& call, cudaStream_t stream) {
  if (call.pass.tile == kShortTile) return LaunchTile<T, kHeadDim, kShortTile>(call, stream);
  if (call.pass.tile == kLongTile) return LaunchTile<T, kHeadDim, kLongTile>(call, stream);
  return LaunchTile<T, kHeadDim, kUnmaskedTile>(call, stream);
}

template <typename T>
cudaError_t LaunchTyped(const PagedAttentionCall& call, cudaStream_t stream) {
  if (call.operands.head_dim == 64) return LaunchHead<T, 64>(call, stream);
  if (call.operands.head_dim == 128) return LaunchHead<T, 128>(call, stream);
  return cudaErrorInvalidValue;
}

}  // namespace

cudaError_t LaunchPagedAttention(const PagedAttentionCall& call, cudaStream_t stream) {
  return call.operands.dtype == DType::kF16 ? LaunchTyped<__half>(call, stream)
                                            : LaunchTyped<__nv_bfloat16>(call, stream);
}

}  // namespace pando::cuda
