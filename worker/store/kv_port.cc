#include "worker/store/kv_port.h"

#include <cstring>
#include <vector>

#include "base/cache_keys.h"

namespace pando {
namespace {

constexpr int64_t kBatchBytes = 32 << 20;
constexpr absl::Duration kCancelPeriod = absl::Milliseconds(100);

// With no tokens to generate, a request's only news is its end.
struct EndReader final : Reader {
  void Wake() override {
    const absl::MutexLock lock(mutex);
    woken = true;
  }
  void Await(absl::Duration timeout) {
    const absl::MutexLock lock(mutex);
    mutex.AwaitWithTimeout(absl::Condition(&woken), timeout);
    woken = false;
  }

  absl::Mutex mutex;
  bool woken = false;
};

KvMove MoveOf(const PrefixView& prefix, int first) {
  return {.cache_namespace = std::string(prefix.cache_namespace),
          .tokens = {prefix.tokens.begin(), prefix.tokens.end()},
          .from = first};
}

}  // namespace

int SharedTokens(const PrefixView& a, const PrefixView& b) {
  if (a.cache_namespace != b.cache_namespace) return 0;
  return static_cast<int>(std::ranges::mismatch(a.tokens, b.tokens).in1 - a.tokens.begin());
}

int KvPort::batch_tokens() const {
  return static_cast<int>(std::max<int64_t>(1, kBatchBytes / token_bytes()));
}

int64_t KvPort::Room() const {
  return int64_t{model_.limits.kv_slots} + model_.limits.host_slots -
         engine_.Stats().scheduler.locked_slots;
}

int KvPort::LongestLike(const PrefixView& prefix) const {
  const auto heading_keys = static_cast<int>(std::ranges::count_if(prefix.tokens, IsHeadingKey));
  return std::min(model_.limits.kv_slots - heading_keys, model_.limits.max_context) + heading_keys;
}

int KvPort::Cached(const PrefixView& prefix) const {
  const FoundPrefix found = engine_.Find(prefix.cache_namespace, prefix.tokens);
  return std::max(found.device, found.host);
}

KvMove KvPort::ExportTo(std::shared_ptr<Exported> out, const PrefixView& prefix, int first) const {
  out->kv.reserve(std::max(0, prefix.size() - first) * token_bytes());
  KvMove move = MoveOf(prefix, first);
  std::vector<int> headings;
  for (int i = first; i < prefix.size(); ++i) {
    if (IsHeadingKey(prefix.tokens[i])) headings.push_back(i);
  }
  move.copy = [out, headings = std::move(headings), host = model_.host_kv, bytes = token_bytes()](
                  int index, TokenSpan slots) {
    for (const int32_t slot : slots) {
      if (std::ranges::binary_search(headings, index++)) {
        out->kv.append(bytes, '\0');
      } else {
        out->kv.append(host + slot * bytes, bytes);
      }
    }
  };
  move.done = [out = std::move(out)](int) { out->done.Notify(); };
  return move;
}

std::string KvPort::Read(const PrefixView& prefix, int first) const {
  const auto out = std::make_shared<Exported>();
  engine_.Export(ExportTo(out, prefix.First(int64_t{first} + batch_tokens()), first));
  out->done.WaitForNotification();
  return std::move(out->kv);
}

int KvPort::Write(const PrefixView& prefix, int first, std::string_view kv) const {
  const int64_t bytes = token_bytes();
  KvMove move = MoveOf(prefix.First(first + std::ssize(kv) / bytes), first);
  move.copy = [&](int token, TokenSpan slots) {
    for (const int32_t slot : slots) {
      std::memcpy(model_.host_kv + slot * bytes, &kv[(token++ - first) * bytes], bytes);
    }
  };
  int end = 0;
  absl::Notification done;
  move.done = [&](int reached) {
    end = reached;
    done.Notify();
  };
  engine_.Import(std::move(move));
  done.WaitForNotification();
  return end;
}

void KvPort::Compute(PrefixView prefix, absl::FunctionRef<bool()> cancelled) const {
  prefix = prefix.First(std::ranges::find_if(prefix.tokens, [](int32_t key) { return key < 0; }) -
                        prefix.tokens.begin());
  if (Cached(prefix) == prefix.size()) return;
  const auto reader = std::make_shared<EndReader>();
  RequestSpec spec = {.cache_namespace = std::string(prefix.cache_namespace),
                      .prompt = {prefix.tokens.begin(), prefix.tokens.end()},
                      .for_the_cache = true,
                      .max_tokens = 0};
  if (!engine_.Submit(reader, std::move(spec), {.tokenizer = model_.tokenizer}).ok()) return;
  while (!engine_.TakeOutput(*reader).end && !cancelled()) reader->Await(kCancelPeriod);
  engine_.Close(*reader);
}

bool KvInflow::Add(int first, std::string_view kv) {
  const int64_t bytes = port_.token_bytes();
  const int64_t next = end_ + std::ssize(batch_) / bytes;
  if (first < 0 || first > next || kv.size() % bytes != 0) return false;
  kv.remove_prefix(std::min(std::ssize(kv), (next - first) * bytes));
  if (batch_.empty()) {
    batch_.reserve((std::min<int64_t>(prefix_.size() - next, port_.batch_tokens()) * bytes) +
                   kv.size());
  }
  batch_ += kv.substr(0, (prefix_.size() - next) * bytes);
  const int64_t tokens = std::ssize(batch_) / bytes;
  const int64_t reached = end_ + tokens;
  if (tokens >= port_.batch_tokens() && Finish() < reached) return false;
  return reached < prefix_.size();
}

int KvInflow::Finish() {
  if (!batch_.empty()) end_ = port_.Write(prefix_, end_, batch_);
  batch_.clear();
  return end_;
}

}  // namespace pando
