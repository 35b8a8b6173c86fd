#ifndef PANDO_WORKER_SCHEDULER_SEQUENCE_H_
#define PANDO_WORKER_SCHEDULER_SEQUENCE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/cache_keys.h"
#include "worker/cache/radix_tree.h"
#include "worker/scheduler/drafter.h"
#include "worker/scheduler/picture_feed.h"
#include "worker/scheduler/pin_table.h"
#include "worker/scheduler/request.h"

// The scheduler's records of its work. Nothing outside this folder uses them.
//
// Their tokens are cache keys, and are counted as such, except where a name or comment says rows.

namespace pando {

using RequestId = uint64_t;
struct Request;

// The KV of a run of tokens, while its sequence runs.
struct Stretch {
  int computed = 0;  // The tokens whose KV is cached, or is written by a plan already made.
  RadixTree::Lease lease;
  // The lease's slots, then its own: for the other computed tokens, and for some to come.
  std::vector<int32_t> slots;
  RadixTree::Lease in_host;  // A longer prefix, until it has been copied.
};

// One choice of a request.
struct Sequence : Stretch {
  enum class State : uint8_t {
    kUnforked,  // The first choice is computing the prompt for it.
    kWaiting,
    kRunning,  // Only now does it hold slots.
    kPaused,
    kEnded,
  };

  // With the tokens that are being drawn.
  int length() const { return static_cast<int>(tokens.size()) + draws_in_flight; }
  // How far it could advance in a plan, without a draft.
  inline int backlog() const;
  // How many rows its computed keys have, and how many its next row attends to before itself.
  inline int computed_rows() const;
  inline int context() const;
  // The tokens that may come from the cache: not the last, nor any whose logits score a token.
  inline TokenSpan reusable() const;

  Request* request = nullptr;
  int choice = 0;
  State state = State::kUnforked;
  std::vector<int32_t> tokens;  // The prompt and the output.
  int draws_in_flight = 0;
  int last_sample = 0;  // The index of its latest draw in that draw's plan.

  bool decoding = false;         // It has drawn since it last got its slots.
  std::vector<Stretch> modules;  // While it runs.
  PictureFeed picture;           // The same.
  int first_computed = 0;        // What the cache had when it last got its slots.

  std::unique_ptr<Drafter> drafter;
  // Guesses at what follows `length()`, which the newest plan verifies. Their rows count as
  // computed only once they are accepted, so that no wrong one enters the tree.
  std::vector<int32_t> draft;

  std::unique_ptr<Guide> guide;  // Has accepted all of the output.
  // The last tokens, if they were forced: those that the listener has yet to hear of, and those of
  // them whose log-probabilities are wanted and in no plan yet.
  int untold_tokens = 0;
  int unscored_tokens = 0;
  int void_draws = 0;  // In flight, for a token that turned out to be forced.

  // While it waits.
  int uncached = 0;
  int64_t rank = 0;
};

struct Request {
  int prompt_size() const { return static_cast<int>(spec.prompt.size()); }
  // The last token of a choice is never input, so it needs no slot.
  int max_slots() const { return std::max(prompt_size(), max_length - 1); }
  bool scoring() const { return next_scored < spec.prompt_tokens(); }
  int RowsOf(int keys) const { return TokensOfKeys(keys, spec.media); }
  int KeysOf(int rows) const { return KeysOfTokens(rows, spec.media); }

  RequestId id = 0;
  int max_length = 0;
  int next_scored = 0;  // The first row of the prompt whose token is to be scored, in no plan yet.
  int64_t arrival = 0;  // How many rows had been planned by then.
  bool started = false;
  bool forked = false;
  bool paused = false;
  bool ended = false;
  int open_choices = 0;
  int running_choices = 0;
  int outcomes_in_flight = 0;  // The record lives until it has ended and there are none.
  std::vector<PinClaim> claims;
  RequestListener* listener = nullptr;
  RequestSpec spec;                 // It outlives the sequences' claims.
  std::vector<Sequence> sequences;  // Never resized, so that pointers to them last.
};

int Sequence::backlog() const { return std::min(length(), request->max_slots()) - computed; }

int Sequence::computed_rows() const { return request->RowsOf(computed); }

int Sequence::context() const { return request->spec.module_tokens() + computed_rows(); }

TokenSpan Sequence::reusable() const {
  return TokenSpan(tokens).first(request->scoring() ? request->KeysOf(request->next_scored - 1)
                                                    : tokens.size() - unscored_tokens - 1);
}

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_SEQUENCE_H_
