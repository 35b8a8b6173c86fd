#ifndef PANDO_KERNELS_CPU_ROWWISE_H_
#define PANDO_KERNELS_CPU_ROWWISE_H_

#include "kernels/operands.h"

// Vector operations on one row of `count` floats. An element's result never depends on where in
// the row it lies, so a rank's slice of a row gets the same bits as the whole row would.

namespace pando::cpu {

// out += scale * in
void AddScaled(const float* in, float scale, int count, float* out);

// `out` may be `in`.
void Normalize(const float* in, const NormWeights& norm, int count, float* out);

// Writes `count` results. A gated activation reads twice as many inputs.
void ActivateRow(Activation activation, const float* in, int count, float* out);

// Turns each pair (i, i + half) of `head` by the angle with the i-th cosine and sine.
void Rotate(const float* cosines, const float* sines, int half, float* head);

// Rounds to nearest. What f16 cannot hold becomes its largest value, not an infinity.
void StoreAs(DType dtype, const float* in, int count, void* out);

// The largest element, or NaN if any is NaN.
float Maximum(const float* in, int count);

// The index of the first element that is at least `bound`, or `count`.
int FindAtLeast(const float* in, int count, float bound);

// Zeroes each weight that is below `least_weight`, or whose score is below `least_score`. Returns
// the sum of the others.
float DropBelow(const float* scores, float least_score, float least_weight, int count,
                float* weights);

// out = exp((in - maximum) / temperature). Returns their sum.
float Exponentiate(const float* in, float maximum, float temperature, int count, float* out);

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_ROWWISE_H_
