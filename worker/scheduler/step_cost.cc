#include "worker/scheduler/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace pando {
namespace {

// Seconds, in the order of AmountsOf. Only their ratios last, which are those of a small model on a
// few cores: where rows are cheaper than that, a guess errs toward shorter steps.
constexpr std::array kFirstGuesses = {5e-3, 1e-3, 3e-4, 1e-6, 5e-7, 1e-3, 3e-5, 3e-4};

// Variances of logarithms: of what all guesses are off by, of what each is off by beside that, of
// the change in the machine's speed from step to step, and of one step's time.
constexpr double kSharedDoubt = 9;
constexpr double kOwnDoubt = 1.5;
constexpr double kDrift = 2e-3;
constexpr double kNoise = 0.04;
// How far the ratios go back to their guesses in a step. A price that one odd step made look
// prohibitive would otherwise never be tried again.
constexpr double kForgetting = 2e-4;
// What that drift and noise leave of the doubt about a step like the last ones.
constexpr double kUsualDeviation = 0.1;
// A step that is further off than so many standard deviations counts as no further.
constexpr double kLargestSurprise = 2;

template <typename Terms>
double Dot(const Terms& a, const Terms& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

StepWork StepWork::WithRows(int count, int context) const {
  StepWork work = *this;
  work.rows += count;
  work.keys += context + count;
  work.pairs += int64_t{count} * context + int64_t{count} * (count + 1) / 2;
  return work;
}

StepWork StepWork::WithDraftRow(int context) const {
  StepWork work = *this;
  ++work.rows;
  ++work.samples;
  work.pairs += context;
  work.drafts = true;
  return work;
}

StepCost::StepCost() : prices_(kFirstGuesses) {
  for (int i = 0; i < kTerms; ++i) {
    covariance_[i].fill(kSharedDoubt);
    covariance_[i][i] += kOwnDoubt;
  }
}

double StepCost::Seconds(const StepWork& work) const { return Dot(prices_, AmountsOf(work)); }

double StepCost::CautiousSeconds(const StepWork& work) const {
  const Terms shares = SharesOf(work);
  double variance = 0;
  for (int i = 0; i < kTerms; ++i) variance += shares[i] * Dot(covariance_[i], shares);
  const double unusual = std::sqrt(std::max(variance, 0.0)) - kUsualDeviation;
  return Seconds(work) * std::clamp(std::exp(2 * unusual), 1.0, 2.0);
}

void StepCost::Learn(const StepWork& work, absl::Duration took) {
  // The first step also pays for touching memory and loading code.
  if (took <= absl::ZeroDuration() || !std::exchange(warm_, true)) return;
  const double expected = Seconds(work);
  const Terms shares = SharesOf(work);
  Terms gains;
  for (int i = 0; i < kTerms; ++i) gains[i] = Dot(covariance_[i], shares);
  const double variance = Dot(gains, shares) + kNoise;
  const double largest = kLargestSurprise * std::sqrt(variance);
  const double surprise =
      std::clamp(std::log(absl::ToDoubleSeconds(took) / expected), -largest, largest);
  for (int i = 0; i < kTerms; ++i) {
    log_ratios_[i] += gains[i] * surprise / variance;
    for (int j = 0; j < kTerms; ++j) covariance_[i][j] -= gains[i] * gains[j] / variance;
  }
  Forget();
  for (int i = 0; i < kTerms; ++i) prices_[i] = kFirstGuesses[i] * std::exp(log_ratios_[i]);
}

StepCost::Terms StepCost::AmountsOf(const StepWork& work) {
  const auto real = [](int64_t amount) { return static_cast<double>(amount); };
  return {1,
          real(work.rows),
          real(work.samples),
          real(work.keys),
          real(work.pairs),
          real(work.tower_rows),
          real(work.copies),
          work.drafts ? 1.0 : 0.0};
}

StepCost::Terms StepCost::SharesOf(const StepWork& work) const {
  const double expected = Seconds(work);
  Terms shares = AmountsOf(work);
  for (int i = 0; i < kTerms; ++i) shares[i] *= prices_[i] / expected;
  return shares;
}

void StepCost::Forget() {
  const double mean = std::reduce(log_ratios_.begin(), log_ratios_.end()) / kTerms;
  for (int i = 0; i < kTerms; ++i) {
    log_ratios_[i] = std::lerp(log_ratios_[i], mean, kForgetting);
    for (double& entry : covariance_[i]) entry = entry * (1 - 2 * kForgetting) + kDrift;
    covariance_[i][i] += 2 * kForgetting * kOwnDoubt;
  }
}

}  // namespace pando
