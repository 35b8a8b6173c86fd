#include "router/relay/patience.h"

namespace pando::router {
namespace {

// A round has at least this time and this many ends, and is bad if most were given up.
constexpr absl::Duration kRoundTime = absl::Seconds(1);
constexpr int kRoundEnds = 8;
// A batch that is cancelled all at once can spoil two.
constexpr int kBadRounds = 3;
constexpr absl::Duration kPatienceMemory = absl::Seconds(10);

}  // namespace

void Patience::NoteEnd(bool given_up, absl::Time now) {
  if (now - last_end_ > kPatienceMemory) {
    round_start_ = now;
    answered_ = given_up_ = bad_rounds_ = 0;
  }
  last_end_ = now;
  ++(given_up ? given_up_ : answered_);
  if (now - round_start_ < kRoundTime || answered_ + given_up_ < kRoundEnds) return;
  bad_rounds_ = given_up_ > answered_ ? bad_rounds_ + 1 : 0;
  if (bad_rounds_ >= kBadRounds) run_out_until_ = now + kPatienceMemory;
  round_start_ = now;
  answered_ = given_up_ = 0;
}

bool Patience::HasRunOut(absl::Time now) {
  if (now >= run_out_until_) return false;
  run_out_until_ = now + kPatienceMemory;
  return true;
}

}  // namespace pando::router
