#ifndef PANDO_WORKER_STORE_KV_PORT_H_
#define PANDO_WORKER_STORE_KV_PORT_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/notification.h"
#include "worker/service/engine.h"

namespace pando {

// As the message of that name.
struct KvOrigin {
  std::string model;
  uint64_t fingerprint = 0;
  std::string kv_type;
  std::string arithmetic;
  int64_t bytes_per_token = 0;
};

// The start of a prompt. Its parts must outlive it.
struct PrefixView {
  int size() const { return static_cast<int>(tokens.size()); }
  PrefixView First(int64_t count) const {
    return {cache_namespace, tokens.first(std::min<int64_t>(count, size()))};
  }

  std::string_view cache_namespace;
  TokenSpan tokens;
};

// How many tokens two prefixes start with alike. 0 in different namespaces.
int SharedTokens(const PrefixView& a, const PrefixView& b);

// The KV that an export has given, for reading once it is done.
struct Exported {
  std::string kv;
  absl::Notification done;
};

// An engine's cache as bytes in the layout of HostKv. Thread-safe. Read, Write and Compute wait
// for the engine's steps, so they are for threads that may block.
class KvPort {
 public:
  struct Model {
    KvOrigin origin;
    char* host_kv = nullptr;
    StepLimits limits;
    const Tokenizer* tokenizer = nullptr;
  };

  KvPort(Engine& engine, Model model) : engine_(engine), model_(std::move(model)) {}

  Engine& engine() const { return engine_; }
  const KvOrigin& origin() const { return model_.origin; }
  int64_t token_bytes() const { return model_.origin.bytes_per_token; }
  // How many tokens to move at once: each move waits for a step, and its bytes wait in memory.
  int batch_tokens() const;
  // The most that the pool and host memory can take beside what is in use.
  int64_t Room() const;
  // The most keys that a prefix with the pictures of this one can have.
  int LongestLike(const PrefixView& prefix) const;

  // In the pool or in host memory.
  int Cached(const PrefixView& prefix) const;
  // For the engine to fill `out` with the KV from `first` on, as far as it is cached. A heading's
  // slots hold what their last owner left there, so zeros stand for them.
  KvMove ExportTo(std::shared_ptr<Exported> out, const PrefixView& prefix, int first) const;
  // At most a batch of that.
  std::string Read(const PrefixView& prefix, int first) const;
  // Caches `kv`, that of the tokens from `first` on. Returns where the cached prefix now ends.
  int Write(const PrefixView& prefix, int first, std::string_view kv) const;
  // Runs the model on what is not cached, unless the group has no room or `cancelled` holds.
  // It stops at the first picture, which its keys are not enough to compute.
  void Compute(PrefixView prefix, absl::FunctionRef<bool()> cancelled) const;

 private:
  Engine& engine_;
  const Model model_;
};

// Gathers the pieces of one prefix's KV into batches, and caches those.
class KvInflow {
 public:
  // The first `cached` tokens are not wanted.
  KvInflow(const KvPort& port, const PrefixView& prefix, int cached)
      : port_(port), prefix_(prefix), end_(cached) {}

  // Takes whole tokens' KV from `first` on. False once no more is of use: the prefix is complete,
  // the piece leaves a gap, or the cache has no room.
  bool Add(int first, std::string_view kv);
  // Caches what is left, and returns where the cached prefix ends.
  int Finish();

 private:
  const KvPort& port_;
  const PrefixView prefix_;
  int end_;
  std::string batch_;  // From `end_` on.
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_KV_PORT_H_
