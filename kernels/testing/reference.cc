#include "kernels/testing/reference.h"

#include <cmath>
#include <numeric>
#include <vector>

namespace pando {
namespace {

double Dot(const float* a, const float* b, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

}  // namespace

HostMatrix Times(const HostMatrix& in, const HostMatrix& weights, const float* bias) {
  HostMatrix out(in.rows, weights.rows);
  for (int row = 0; row < in.rows; ++row) {
    for (int i = 0; i < weights.rows; ++i) {
      out[row][i] = static_cast<float>(Dot(in[row], weights[i], in.cols) + (bias ? bias[i] : 0));
    }
  }
  return out;
}

void Norm(float* x, int count, const float* scale, const float* bias, double epsilon) {
  const double mean = bias == nullptr ? 0 : std::accumulate(x, x + count, 0.0) / count;
  const double deviation = std::sqrt(Dot(x, x, count) / count - mean * mean + epsilon);
  for (int i = 0; i < count; ++i) {
    x[i] = static_cast<float>((x[i] - mean) / deviation * scale[i] + (bias ? bias[i] : 0));
  }
}

void AttendPlainly(const Workload& w, const float* row, std::span<const float* const> seen,
                   float* out) {
  const int64_t dims = w.head_dim;
  for (int head = 0; head < w.query_heads; ++head) {
    const int64_t key = (w.query_heads + head / (w.query_heads / w.kv_heads)) * dims;
    std::vector<double> sum(dims);
    double total = 0;
    for (const float* other : seen) {
      const double weight =
          std::exp(Dot(row + head * dims, other + key, w.head_dim) / std::sqrt(dims));
      total += weight;
      for (int d = 0; d < dims; ++d) sum[d] += weight * other[key + w.kv_heads * dims + d];
    }
    for (int d = 0; d < dims; ++d) out[head * dims + d] = static_cast<float>(sum[d] / total);
  }
}

}  // namespace pando
