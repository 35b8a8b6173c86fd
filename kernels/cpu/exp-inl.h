// The exponential that softmax and sigmoid need, compiled once for each Highway target.

#if defined(PANDO_KERNELS_CPU_EXP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PANDO_KERNELS_CPU_EXP_INL_H_
#undef PANDO_KERNELS_CPU_EXP_INL_H_
#else
#define PANDO_KERNELS_CPU_EXP_INL_H_
#endif

#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "kernels/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

// One exponential is a long chain, so a core needs several under way to be kept busy.
inline constexpr int kExpWays = 4;

// exp(x) for each x <= 0, and exactly 0 below 1e-26. That keeps subnormal numbers, which are slow,
// out of the sums that follow. NaN stays NaN. These are the steps and the bits of Highway's Exp,
// without its care for other ranges.
template <int kCount>
HWY_INLINE void ExpOfNegatives(Vec (&x)[kCount]) {
  const Floats d;
  hn::impl::ExpImpl<float> steps;
  Vec powers[kCount];
  HWY_UNROLL(4)
  for (int i = 0; i < kCount; ++i) {
    const auto negligible = hn::Lt(x[i], hn::Set(d, -60));
    x[i] = hn::IfThenZeroElse(negligible, x[i]);
    const Vec halvings =
        hn::MulAdd(x[i], hn::Set(d, std::numbers::log2e_v<float>), hn::Set(d, -0.5F));
    const auto exponent = hn::ConvertInRangeTo(hn::RebindToSigned<Floats>(), halvings);
    powers[i] = hn::IfThenZeroElse(negligible, steps.Pow2I(d, exponent));
    x[i] = steps.ExpReduce(d, x[i], exponent);
  }
  HWY_UNROLL(4)
  for (int i = 0; i < kCount; ++i) {
    x[i] = hn::Mul(hn::Add(steps.ExpPoly(d, x[i]), hn::Set(d, 1)), powers[i]);
  }
}

HWY_INLINE Vec ExpOfNegative(Vec x) {
  Vec one[1] = {x};
  ExpOfNegatives(one);
  return one[0];
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PANDO_KERNELS_CPU_EXP_INL_H_
