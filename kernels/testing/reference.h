#ifndef PANDO_KERNELS_TESTING_REFERENCE_H_
#define PANDO_KERNELS_TESTING_REFERENCE_H_

#include <span>

#include "kernels/testing/backend_suite.h"

// Operations as plain loops in doubles.

namespace pando {

HostMatrix Times(const HostMatrix& in, const HostMatrix& weights, const float* bias = nullptr);

// In place. It is centred if there is a bias.
void Norm(float* x, int count, const float* scale, const float* bias, double epsilon);

// The queries of `row` attend to the keys and values of `seen`. Each is [queries | keys | values].
void AttendPlainly(const Workload& w, const float* row, std::span<const float* const> seen,
                   float* out);

}  // namespace pando

#endif  // PANDO_KERNELS_TESTING_REFERENCE_H_
