#ifndef PANDO_WORKER_CONSTRAINT_CONSTRAINTS_H_
#define PANDO_WORKER_CONSTRAINT_CONSTRAINTS_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "text/tokenizer.h"
#include "worker/constraint/constraint_spec.h"
#include "worker/scheduler/guide.h"

namespace pando {
namespace grammar {
class Grammar;
class Vocabulary;
}  // namespace grammar

struct ConstraintOptions {
  const Tokenizer* tokenizer = nullptr;  // It must outlive every guide.
  int sampleable_tokens = 0;
  std::vector<int32_t> end_tokens;
  int64_t cache_bytes = int64_t{256} << 20;
};

// Compiles constraints on a thread of its own, and keeps those that were used last. Thread-safe.
class Constraints {
 public:
  using Done = std::function<void(absl::StatusOr<std::shared_ptr<const Guide>>)>;

  explicit Constraints(ConstraintOptions options);
  // Drops the calls that have not begun.
  ~Constraints();

  // `done` runs before this returns if the namespace has used the constraint lately. It gets
  // InvalidArgument for one that is malformed or too large, and ResourceExhausted if too many wait
  // or those in use fill the cache.
  void Compile(const ConstraintSpec& spec, std::string_view cache_namespace, Done done);

  int64_t memory_bytes() const;

 private:
  using GrammarPtr = std::shared_ptr<const grammar::Grammar>;
  struct Job {
    std::string key;
    ConstraintSpec spec;
    Done done;
    std::string cache_namespace;
  };
  struct Entry {
    std::string key;
    GrammarPtr grammar;
  };

  void Run();
  // Also those that wait for the same constraint.
  void Refuse(const Job& job, const absl::Status& why);
  absl::StatusOr<GrammarPtr> FindOrBuild(const Job& job);
  std::shared_ptr<const Guide> GuideFor(GrammarPtr grammar, const ConstraintSpec& spec) const;
  // These need the mutex. Trim drops unused grammars, and returns whether the rest fit.
  GrammarPtr Find(std::string_view key);
  int64_t Bytes() const;
  bool Trim();

  const ConstraintOptions options_;
  std::shared_ptr<const grammar::Vocabulary> vocabulary_;  // Built by the thread, on first use.

  mutable absl::Mutex mutex_;
  std::deque<Job> jobs_;
  std::list<Entry> entries_;  // The last used is last.
  absl::flat_hash_map<std::string_view, std::list<Entry>::iterator> by_key_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace pando

#endif  // PANDO_WORKER_CONSTRAINT_CONSTRAINTS_H_
