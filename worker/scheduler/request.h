#ifndef PANDO_WORKER_SCHEDULER_REQUEST_H_
#define PANDO_WORKER_SCHEDULER_REQUEST_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/cache_keys.h"
#include "kernels/step.h"
#include "worker/cache/eviction_order.h"
#include "worker/cache/loss_history.h"
#include "worker/executor/executor.h"
#include "worker/scheduler/guide.h"
#include "worker/scheduler/pictures.h"

namespace pando {

// What a choice generated elsewhere, to go on from.
struct EarlierOutput {
  std::vector<int32_t> tokens;
  bool stopped = false;
};

// A prefix of the prompt, to keep cached for `life` after its last use.
struct PinSpec {
  int tokens = 0;
  absl::Duration life;
};

// Tokens that attend only to each other, from a fixed position on.
struct ModuleSpec {
  std::string cache_namespace;  // Private, and differs with the position.
  std::vector<int32_t> tokens;
  int position = 0;
};

enum class KvSource : uint8_t { kDevice, kHost, kDisk, kPeer };
inline constexpr int kKvSources = 4;

// Tokens of the prompt whose KV was imported for it. It only decides how a hit is counted.
struct Fetched {
  KvSource source = KvSource::kDisk;
  int from = 0;
  int end = 0;
};

// KV in a namespace that starts with this is not that of its tokens alone. It never leaves a group.
inline constexpr char kPrivateNamespace = '\xFF';

// What a client asks for. The scheduler checks its size; the caller checks every value's range.
struct RequestSpec {
  std::string cache_namespace;
  // Its cache keys. Not empty. `pins`, `recurrence` and `fetched` count keys, and all else tokens.
  std::vector<int32_t> prompt;
  std::vector<MediaSpan> media;        // What the keys were made with.
  std::vector<int32_t> placeholders;   // For each of `media`, the token that penalties see.
  std::shared_ptr<Pictures> pictures;  // Set if there is any.
  // The prompt follows these, which ascend. The namespace must then be private to them.
  std::vector<ModuleSpec> modules;
  std::string tenant;
  std::vector<PinSpec> pins;  // Shortest first.
  Recurrence recurrence;
  std::vector<Fetched> fetched;
  bool for_the_cache = false;  // No client asked: it counts as no hit or miss, and pins nothing.
  int choices = 1;
  std::optional<int> max_tokens;  // Of each choice, earlier output included. Unset: all that fit.
  std::vector<EarlierOutput> earlier_outputs;  // Of the first choices.
  // Another group had taken it. It starts ahead of those that wait, and meets no full queue.
  bool interrupted = false;
  absl::Time deadline = absl::InfiniteFuture();

  // The settings of every draw. The scheduler fills in the rows, ranges and random numbers.
  SampleRequest sampling;
  std::vector<TokenBias> biases;
  uint64_t seed = 0;
  // Scores the prompt's tokens from this index on, but never the first, which nothing predicts.
  std::optional<int> score_prompt_from;
  std::shared_ptr<const Guide> guide;  // If set, each choice follows a clone.

  int heading_keys() const { return kHeadingKeys * static_cast<int>(media.size()); }
  int prompt_tokens() const { return static_cast<int>(prompt.size()) - heading_keys(); }
  // The token that a key of the prompt stands for. For a heading, that of its picture.
  int32_t TokenAt(int key_index) const;
  int module_tokens() const;
  int first_position() const;  // Of the prompt.
};

// The most keys that a choice may reach, with its prompt and without modules.
// InvalidArgument, with both numbers, if the prompt exceeds the context or the whole the KV pool.
absl::StatusOr<int> MaxLength(const RequestSpec& spec, const StepLimits& limits);

// ResourceExhausted if an answer with no limit of its own has outgrown `max_length` elsewhere.
absl::Status CheckEarlierOutputs(const RequestSpec& spec, int max_length);

// InvalidArgument unless the prompt's negative keys are those of its pictures. In a plan, any other
// would stand for a pending token.
absl::Status CheckPictures(const RequestSpec& spec);

// ResourceExhausted, which IsQueueFull tells from any other.
absl::Status QueueFullError(int max_queue);
bool IsQueueFull(const absl::Status& status);

// What the cache gave a request, and took from it.
struct CacheOutcome {
  int cached_tokens = 0;   // Of the prompt and the modules.
  int written_tokens = 0;  // Those after them that are pinned.
  int written_for_an_hour = 0;
  Miss miss = Miss::kNone;
};

// Hears what becomes of one request, in the order below. It must not call the scheduler.
class RequestListener {
 public:
  virtual ~RequestListener() = default;

  // The request has left the queue.
  virtual void OnStart(const CacheOutcome& cache) = 0;
  // Once for each scored token.
  virtual void OnPromptToken(const SampleResult& sample) = 0;
  // Returns whether the choice may go on.
  virtual bool OnToken(int choice, const SampleResult& sample) = 0;
  virtual void OnChoiceEnd(int choice) = 0;
  // Always the last call. With an error it can come at any point.
  virtual void OnEnd(const absl::Status& status) = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_REQUEST_H_
