#ifndef PANDO_KERNELS_CUDA_OPERATIONS_H_
#define PANDO_KERNELS_CUDA_OPERATIONS_H_

#include <cstdint>

#include "kernels/cuda/libraries.h"
#include "kernels/cuda/ops/ops.h"
#include "kernels/cuda/scratch.h"
#include "kernels/cuda/step_inputs.h"
#include "kernels/cuda/stream.h"
#include "kernels/operands.h"

namespace pando::cuda {

// Matrices one after another, each row-major and of the activation type.
struct Matrices final : Weights {
  Matrices(void* data, int rows, int cols) : data(data), rows(rows), cols(cols) {}
  void* data;
  int rows;
  int cols;
};

// Which operations use their fast kernel, and not the plain one.
struct FastPaths {
  bool matmul = false;
  bool attention = false;
  bool cascade = false;  // Without it, each sequence reads a shared prefix for itself.
  bool tower = false;    // Its attention.
  bool experts = false;
  bool rowwise = false;
};

// All that have a fast kernel for the workload's shapes.
FastPaths FastPathsFor(const Workload& workload);

// out = in · weightsᵀ, in BLAS's terms.
GemmCall DescribeGemm(DType dtype, Rows in, const Matrices& weights, DType out_dtype, void* out);

// Turns the operations that have a fast and a plain form into launches. It owns nothing, and an
// error goes to the stream.
struct Operations {
  Stream& stream;
  Libraries& libraries;
  const DType dtype;
  const Workload& workload;
  const Scratch& scratch;
  FastPaths fast;

  void Gather(const Matrices& table, int first, const int32_t* indices, Rows out) const;
  void AddAndNorm(Rows delta, const float* delta_bias, Rows residual, const NormWeights& norm,
                  Rows out) const;
  void Activate(Activation activation, Rows in, Rows out) const;
  void Multiply(Rows in, const Matrices& weights, DType out_dtype, void* out) const;
  void Attend(const StepInputs& step, const AttentionOperands& operands) const;
  void AttendAll(Rows qkv, Rows out) const;
  void RunExperts(Rows in, const Matrices& gate, const Matrices& gate_up, const Matrices& down,
                  Rows out) const;

  AttentionOperands AttentionOn(void* qkv, void* cache, bool windowed, void* out) const;
};

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_OPERATIONS_H_
