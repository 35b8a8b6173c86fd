#include "router/relay/patience.h"

#include <algorithm>

namespace pando::router {
namespace {

// A round has at least this time and this many ends, and is bad if most were given up.
constexpr absl::Duration kRoundTime = absl::Seconds(1);
constexpr int kRoundEnds = 8;
// A batch that is cancelled all at once can spoil two.
constexpr int kBadRounds = 3;
constexpr absl::Duration kPatienceMemory = absl::Seconds(10);
constexpr absl::Duration kFirstTerm = absl::Minutes(1);
constexpr absl::Duration kLongestTerm = absl::Minutes(16);

}  // namespace

void Patience::NoteEnd(bool given_up, absl::Time now) {
  if (now - last_end_ > kPatienceMemory || now < term_end_) {
    round_start_ = now;
    answered_ = given_up_ = bad_rounds_ = 0;
  }
  last_end_ = now;
  ++(given_up ? given_up_ : answered_);
  if (now - round_start_ < kRoundTime || answered_ + given_up_ < kRoundEnds) return;
  bad_rounds_ = given_up_ > answered_ ? bad_rounds_ + 1 : 0;
  if (bad_rounds_ >= kBadRounds) {
    term_ = now - term_end_ < term_ ? std::min(2 * term_, kLongestTerm) : kFirstTerm;
    term_end_ = now + term_;
    last_asked_ = now;
  }
  round_start_ = now;
  answered_ = given_up_ = 0;
}

bool Patience::HasRunOut(absl::Time now) {
  if (now - last_asked_ > kPatienceMemory) term_end_ = absl::InfinitePast();
  last_asked_ = now;
  return now < term_end_;
}

}  // namespace pando::router
