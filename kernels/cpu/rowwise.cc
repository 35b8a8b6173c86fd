#include "kernels/cpu/rowwise.h"

#include <cmath>
#include <limits>

#include "kernels/cpu/element_type.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rowwise.cc"
#include "hwy/foreach_target.h"

#include "kernels/cpu/exp-inl.h"
#include "kernels/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

constexpr Floats kD;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE void Put(Vec value, float* row, int i, int count) {
  if (HWY_LIKELY(i + kLanes <= count)) return hn::StoreU(value, kD, row + i);
  hn::StoreN(value, kD, row + i, count - i);
}

void AddScaled(const float* in, float scale, int count, float* out) {
  for (int i = 0; i < count; i += kLanes) {
    Put(hn::MulAdd(Get(in, i, count), hn::Set(kD, scale), Get(out, i, count)), out, i, count);
  }
}

void Normalize(const float* in, const NormWeights& norm, int count, float* out) {
  float mean = 0;
  if (norm.centered) {
    Vec sum = hn::Zero(kD);
    for (int i = 0; i < count; i += kLanes) sum = hn::Add(sum, Get(in, i, count));
    mean = hn::ReduceSum(kD, sum) / static_cast<float>(count);
  }
  Vec squares = hn::Zero(kD);
  for (int i = 0; i < count; i += kLanes) {
    const Vec x = hn::Sub(Get(in, i, count, mean), hn::Set(kD, mean));
    squares = hn::MulAdd(x, x, squares);
  }
  const float variance = hn::ReduceSum(kD, squares) / static_cast<float>(count);
  const Vec factor = hn::Set(kD, 1 / std::sqrt(variance + norm.epsilon));
  for (int i = 0; i < count; i += kLanes) {
    Vec x = hn::Mul(hn::Sub(Get(in, i, count), hn::Set(kD, mean)), factor);
    x = hn::Mul(x, Get(norm.scale, i, count));
    if (norm.bias != nullptr) x = hn::Add(x, Get(norm.bias, i, count));
    Put(x, out, i, count);
  }
}

// x * sigmoid(z)
HWY_INLINE void TimesSigmoid(Vec (&x)[kExpWays], const Vec (&z)[kExpWays]) {
  Vec small[kExpWays];
  HWY_UNROLL(4)
  for (int i = 0; i < kExpWays; ++i) small[i] = hn::Neg(hn::Abs(z[i]));
  ExpOfNegatives(small);
  HWY_UNROLL(4)
  for (int i = 0; i < kExpWays; ++i) {
    const Vec top = hn::IfThenElse(hn::Lt(z[i], hn::Zero(kD)), hn::Mul(x[i], small[i]), x[i]);
    x[i] = hn::Div(top, hn::Add(hn::Set(kD, 1), small[i]));
  }
}

// x times the normal distribution's integral up to x. Its tail is from Abramowitz and Stegun's
// formula 26.2.17, which errs by less than 1e-7.
HWY_INLINE Vec Gelu(Vec x) {
  const Vec one = hn::Set(kD, 1);
  const Vec t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(kD, 0.2316419F), one));
  Vec series = hn::Set(kD, 1.330274429F);
  HWY_UNROLL(4)
  for (const float factor : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
    series = hn::MulAdd(series, t, hn::Set(kD, factor));
  }
  const Vec density = ExpOfNegative(hn::Mul(hn::Mul(x, x), hn::Set(kD, -0.5F)));
  const Vec tail = hn::Mul(hn::Mul(series, t), hn::Mul(density, hn::Set(kD, 0.3989422804F)));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(kD)), tail, hn::Sub(one, tail)));
}

// What the sigmoid is taken of.
HWY_INLINE Vec GateOf(Activation activation, Vec x) {
  if (activation == Activation::kGatedSilu) return x;
  if (activation == Activation::kQuickGelu) return hn::Mul(x, hn::Set(kD, 1.702F));
  // (1 + tanh(u)) / 2 is sigmoid(2u), and the constant is 2 * sqrt(2 / pi).
  const Vec cubic = hn::MulAdd(hn::Mul(hn::Mul(x, x), hn::Set(kD, 0.044715F)), x, x);
  return hn::Mul(cubic, hn::Set(kD, 1.5957691216F));
}

// Of kExpWays whole vectors.
HWY_INLINE void ActivateVectors(Activation activation, const float* in, const float* up,
                                float* out) {
  Vec x[kExpWays];
  Vec z[kExpWays];
  HWY_UNROLL(4)
  for (int i = 0; i < kExpWays; ++i) {
    x[i] = hn::LoadU(kD, in + i * kLanes);
    z[i] = GateOf(activation, x[i]);
  }
  TimesSigmoid(x, z);
  HWY_UNROLL(4)
  for (int i = 0; i < kExpWays; ++i) {
    if (activation == Activation::kGatedSilu) x[i] = hn::Mul(x[i], hn::LoadU(kD, up + i * kLanes));
    hn::StoreU(x[i], kD, out + i * kLanes);
  }
}

void ActivateRow(Activation activation, const float* in, int count, float* out) {
  if (activation == Activation::kGeluErf) {
    for (int i = 0; i < count; i += kLanes) Put(Gelu(Get(in, i, count)), out, i, count);
    return;
  }
  constexpr int kStep = kExpWays * kLanes;
  const float* up = activation == Activation::kGatedSilu ? in + count : in;
  int i = 0;
  for (; i + kStep <= count; i += kStep) ActivateVectors(activation, in + i, up + i, out + i);
  if (i == count) return;
  float rest[2][kStep] = {};
  std::copy(in + i, in + count, rest[0]);
  std::copy(up + i, up + count, rest[1]);
  ActivateVectors(activation, rest[0], rest[1], rest[0]);
  std::copy_n(rest[0], count - i, out + i);
}

void Rotate(const float* cosines, const float* sines, int half, float* head) {
  for (int i = 0; i < half; i += kLanes) {
    const Vec x = Get(head, i, half);
    const Vec y = Get(head + half, i, half);
    const Vec cosine = Get(cosines, i, half);
    const Vec sine = Get(sines, i, half);
    Put(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), head, i, half);
    Put(hn::MulAdd(x, sine, hn::Mul(y, cosine)), head + half, i, half);
  }
}

template <typename T>
void StoreTyped(const float* in, int count, void* out) {
  if constexpr (std::is_same_v<T, float>) {
    std::copy_n(in, count, static_cast<float*>(out));
  } else {
    const hn::Rebind<T, Floats> narrow;
    const Vec limit = hn::Set(kD, hwy::ConvertScalarTo<float>(hwy::HighestValue<T>()));
    for (int i = 0; i < count; i += kLanes) {
      const Vec x = Get(in, i, count);
      const Vec held = hn::IfThenElse(hn::Gt(hn::Abs(x), limit), hn::CopySign(limit, x), x);
      T rounded[kLanes];
      T* to = static_cast<T*>(out) + i;
      const bool whole = i + kLanes <= count;
      hn::StoreU(hn::DemoteTo(narrow, held), narrow, whole ? to : rounded);
      if (!whole) std::copy_n(rounded, count - i, to);
    }
  }
}

void StoreAs(DType dtype, const float* in, int count, void* out) {
  PANDO_WITH_ELEMENT_TYPE(dtype, StoreTyped, in, count, out);
}

float Maximum(const float* in, int count) {
  Vec best = hn::Set(kD, -kInfinity);
  auto broken = hn::MaskFalse(kD);
  for (int i = 0; i < count; i += 2 * kLanes) {
    const Vec x = Get(in, i, count, -kInfinity);
    const Vec y = i + kLanes < count ? Get(in, i + kLanes, count, -kInfinity) : x;
    best = hn::Max(best, hn::Max(x, y));
    broken = hn::Or(broken, hn::IsEitherNaN(x, y));
  }
  return hn::AllFalse(kD, broken) ? hn::ReduceMax(kD, best) : std::nanf("");
}

int FindAtLeast(const float* in, int count, float bound) {
  for (int i = 0; i < count; i += kLanes) {
    const auto lane = hn::FindFirstTrue(kD, hn::Ge(Get(in, i, count, bound), hn::Set(kD, bound)));
    if (lane >= 0) return i + static_cast<int>(lane);
  }
  return count;
}

float DropBelow(const float* scores, float least_score, float least_weight, int count,
                float* weights) {
  Vec sum = hn::Zero(kD);
  for (int i = 0; i < count; i += kLanes) {
    const Vec weight = Get(weights, i, count);
    const auto dropped = hn::Or(hn::Lt(Get(scores, i, count), hn::Set(kD, least_score)),
                                hn::Lt(weight, hn::Set(kD, least_weight)));
    const Vec kept = hn::IfThenZeroElse(dropped, weight);
    sum = hn::Add(sum, kept);
    Put(kept, weights, i, count);
  }
  return hn::ReduceSum(kD, sum);
}

float Exponentiate(const float* in, float maximum, float temperature, int count, float* out) {
  // In blocks, so that the many tiny terms of a vocabulary are not lost beside a large one.
  constexpr int kBlock = 512;
  double total = 0;
  for (int begin = 0; begin < count; begin += kBlock) {
    Vec sum = hn::Zero(kD);
    for (int i = begin; i < std::min(count, begin + kBlock); i += kExpWays * kLanes) {
      Vec weights[kExpWays];
      HWY_UNROLL(4)
      for (int j = 0; j < kExpWays; ++j) {
        const Vec score = Get(in, std::min(i + j * kLanes, count), count, -kInfinity);
        weights[j] = hn::Div(hn::Sub(score, hn::Set(kD, maximum)), hn::Set(kD, temperature));
      }
      ExpOfNegatives(weights);
      HWY_UNROLL(4)
      for (int j = 0; j < kExpWays; ++j) {
        sum = hn::Add(sum, weights[j]);
        Put(weights[j], out, std::min(i + j * kLanes, count), count);
      }
    }
    total += hn::ReduceSum(kD, sum);
  }
  return static_cast<float>(total);
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pando::cpu {

HWY_EXPORT(AddScaled);
void AddScaled(const float* in, float scale, int count, float* out) {
  HWY_DYNAMIC_DISPATCH(AddScaled)(in, scale, count, out);
}

HWY_EXPORT(Normalize);
void Normalize(const float* in, const NormWeights& norm, int count, float* out) {
  HWY_DYNAMIC_DISPATCH(Normalize)(in, norm, count, out);
}

HWY_EXPORT(ActivateRow);
void ActivateRow(Activation activation, const float* in, int count, float* out) {
  HWY_DYNAMIC_DISPATCH(ActivateRow)(activation, in, count, out);
}

HWY_EXPORT(Rotate);
void Rotate(const float* cosines, const float* sines, int half, float* head) {
  HWY_DYNAMIC_DISPATCH(Rotate)(cosines, sines, half, head);
}

HWY_EXPORT(StoreAs);
void StoreAs(DType dtype, const float* in, int count, void* out) {
  HWY_DYNAMIC_DISPATCH(StoreAs)(dtype, in, count, out);
}

HWY_EXPORT(Maximum);
float Maximum(const float* in, int count) { return HWY_DYNAMIC_DISPATCH(Maximum)(in, count); }

HWY_EXPORT(FindAtLeast);
int FindAtLeast(const float* in, int count, float bound) {
  return HWY_DYNAMIC_DISPATCH(FindAtLeast)(in, count, bound);
}

HWY_EXPORT(DropBelow);
float DropBelow(const float* scores, float least_score, float least_weight, int count,
                float* weights) {
  return HWY_DYNAMIC_DISPATCH(DropBelow)(scores, least_score, least_weight, count, weights);
}

HWY_EXPORT(Exponentiate);
float Exponentiate(const float* in, float maximum, float temperature, int count, float* out) {
  return HWY_DYNAMIC_DISPATCH(Exponentiate)(in, maximum, temperature, count, out);
}

}  // namespace pando::cpu
#endif  // HWY_ONCE
