#include "kernels/cuda/operations.h"

#include <cmath>

#include "kernels/cuda/tile_attention.h"

namespace pando::cuda {
namespace {

float ScaleFor(int head_dim) { return 1 / std::sqrt(static_cast<float>(head_dim)); }

Curve CurveOf(Activation activation) {
  switch (activation) {
    case Activation::kGatedSilu:
      return Curve::kGatedSilu;
    case Activation::kGeluTanh:
      return Curve::kGeluTanh;
    case Activation::kGeluErf:
      return Curve::kGeluErf;
    case Activation::kQuickGelu:
      break;
  }
  return Curve::kQuickGelu;
}

}  // namespace

FastPaths FastPathsFor(const Workload& workload) {
  const bool attention = workload.head_dim == 64 || workload.head_dim == 128;
  return {.matmul = true,
          .attention = attention,
          .cascade = attention && workload.shared_prefix_attention,
          .tower = PaddedHeadDim(workload.tower) > 0,
          .experts = workload.experts > 0 && workload.hidden % 8 == 0 && workload.mlp % 8 == 0,
          .rowwise = true};
}

// A row-major matrix is its transpose in column-major order, so this is outᵀ = weights · inᵀ.
GemmCall DescribeGemm(DType dtype, Rows in, const Matrices& weights, DType out_dtype, void* out) {
  return {.dtype = dtype,
          .out_dtype = out_dtype,
          .m = weights.rows,
          .n = in.rows,
          .k = weights.cols,
          .a = weights.data,
          .lda = weights.cols,
          .b = in.data,
          .ldb = in.cols,
          .d = out,
          .ldd = weights.rows};
}

void Operations::Gather(const Matrices& table, int first, const int32_t* indices, Rows out) const {
  GatherRows(stream, {.dtype = dtype,
                      .wide = fast.rowwise,
                      .rows = out.rows,
                      .cols = out.cols,
                      .table = table.data,
                      .table_rows = table.rows,
                      .first = first,
                      .indices = indices,
                      .drawn = scratch.drawn,
                      .out = out.data});
}

void Operations::AddAndNorm(Rows delta, const float* delta_bias, Rows residual,
                            const NormWeights& norm, Rows out) const {
  cuda::AddAndNorm(stream, {.dtype = dtype,
                            .wide = fast.rowwise,
                            .rows = residual.rows,
                            .cols = residual.cols,
                            .delta = delta.data,
                            .delta_bias = delta_bias,
                            .residual = residual.data,
                            .scale = norm.scale,
                            .bias = norm.bias,
                            .epsilon = norm.epsilon,
                            .centered = norm.centered,
                            .out = out.data});
}

void Operations::Activate(Activation activation, Rows in, Rows out) const {
  cuda::Activate(stream, {.dtype = dtype,
                          .wide = fast.rowwise,
                          .rows = out.rows,
                          .cols = out.cols,
                          .curve = CurveOf(activation),
                          .in = in.data,
                          .out = out.data});
}

void Operations::Multiply(Rows in, const Matrices& weights, DType out_dtype, void* out) const {
  if (stream.failed() || in.rows == 0) return;
  const GemmCall call = DescribeGemm(dtype, in, weights, out_dtype, out);
  if (fast.matmul) {
    const absl::Status status = libraries.Gemm(call, scratch.gemm_workspace);
    if (!absl::IsUnimplemented(status)) return stream.Fail(status);
  }
  PlainGemm(stream, call);
}

AttentionOperands Operations::AttentionOn(void* qkv, void* cache, bool windowed, void* out) const {
  return {.dtype = dtype,
          .query_heads = workload.query_heads,
          .kv_heads = workload.kv_heads,
          .head_dim = workload.head_dim,
          .scale = ScaleFor(workload.head_dim),
          .window = windowed ? workload.window : 0,
          .qkv = qkv,
          .cache = cache,
          .slot_heads = 2 * workload.kv_heads,
          .out = out};
}

void Operations::Attend(const StepInputs& step, const AttentionOperands& operands) const {
  if (!fast.attention) {
    return PlainAttention(stream, {.operands = operands,
                                   .rows = step.shape.rows,
                                   .table_begins = step.table_begins,
                                   .table_ends = step.table_ends,
                                   .slot_tables = step.slot_tables});
  }
  const auto run = [&](const AttentionOperands& on, const AttentionPass& pass) {
    if (pass.items == 0 || stream.failed()) return;
    const PagedAttentionCall call = {on, pass, step.slot_tables, scratch.partial_rows,
                                     scratch.partial_sums};
    stream.Fail(libraries.Attend(call));
    MergeAttention(stream, call);
  };
  const StepAttention& attention = step.attention[operands.window > 0 ? 1 : 0];
  if (attention.shared_row_count > 0) {
    const int cols = (operands.query_heads + 2 * operands.kv_heads) * operands.head_dim;
    Gather({operands.qkv, step.shape.rows, cols}, 0, attention.shared_rows,
           {scratch.shared_qkv, attention.shared_row_count, cols});
    run(AttentionOn(scratch.shared_qkv, operands.cache, false, nullptr), attention.shared);
  }
  run(operands, attention.short_tiles);
  run(operands, attention.long_tiles);
}

void Operations::AttendAll(Rows qkv, Rows out) const {
  const TowerWorkload& tower = workload.tower;
  if (qkv.rows > tower.rows || qkv.cols != 3 * tower.heads * tower.head_dim) {
    return stream.Fail(absl::InternalError("a tile does not have the vision tower's shape"));
  }
  if (stream.failed() || qkv.rows == 0 || tower.heads == 0) return;
  const int dim = fast.tower ? PaddedHeadDim(tower) : tower.head_dim;
  const bool pads = dim != tower.head_dim;
  void* in = pads ? scratch.padded_qkv : qkv.data;
  PagedAttentionCall call = TileAttention(tower, scratch.tile_indices, qkv.rows);
  call.operands = {.dtype = dtype,
                   .query_heads = tower.heads,
                   .kv_heads = tower.heads,
                   .head_dim = dim,
                   .scale = ScaleFor(tower.head_dim),
                   .qkv = in,
                   .cache = static_cast<char*>(in) + int64_t{2} * tower.heads * dim,
                   .slot_heads = 3 * tower.heads,
                   .out = pads ? scratch.padded_out : out.data};
  if (!fast.tower) {
    return PlainAttention(
        stream, {.operands = call.operands, .rows = qkv.rows, .slot_tables = call.slot_tables});
  }
  if (pads) {
    ResizeHeads(stream, {dtype, fast.rowwise, qkv.rows, 3 * tower.heads, tower.head_dim, dim,
                         qkv.data, in});
  }
  stream.Fail(libraries.Attend(call));
  if (pads) {
    ResizeHeads(stream, {dtype, fast.rowwise, qkv.rows, tower.heads, dim, tower.head_dim,
                         scratch.padded_out, out.data});
  }
}

void Operations::RunExperts(Rows in, const Matrices& gate, const Matrices& gate_up,
                            const Matrices& down, Rows out) const {
  const RoutingArgs args = {.dtype = dtype,
                            .wide = fast.rowwise,
                            .rows = in.rows,
                            .hidden = workload.hidden,
                            .mlp = workload.mlp,
                            .experts = workload.experts,
                            .per_row = workload.experts_per_token,
                            .in = in.data,
                            .gate = gate.data,
                            .gate_up_weights = gate_up.data,
                            .down_weights = down.data,
                            .chosen = scratch.chosen,
                            .shares = scratch.shares,
                            .places = scratch.places,
                            .sources = scratch.sources,
                            .sorted = scratch.sorted,
                            .gate_up = scratch.gate_up,
                            .activated = scratch.activated,
                            .problems = scratch.problems,
                            .out = out.data};
  const int choices = args.rows * args.per_row;
  const auto multiply = [&](GroupedProblems* problems, int out_cols) {
    const GroupedGemmCall call = {dtype, problems, args.experts, choices, out_cols};
    if (!fast.experts) {
      PlainGroupedGemm(stream, call);
    } else if (!stream.failed()) {
      stream.Fail(libraries.GroupedGemm(call));
    }
  };
  RouteRows(stream, args);
  Gather({in.data, in.rows, in.cols}, 0, args.sources, {args.sorted, choices, args.hidden});
  multiply(args.problems, 2 * args.mlp);
  Activate(Activation::kGatedSilu, {args.gate_up, choices, 2 * args.mlp},
           {args.activated, choices, args.mlp});
  multiply(args.problems + 1, args.hidden);
  CombineExperts(stream, args);
}

}  // namespace pando::cuda
