#include "router/fleet/text_cache.h"

#include <malloc.h>

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace pando::router {

absl::StatusOr<Identity> TextCache::Identify(WorkerClient& client) {
  const absl::MutexLock lock(mutex_);
  std::erase_if(texts_, [](const auto& entry) { return entry.second.expired(); });
  std::vector<uint64_t> known;
  std::vector<std::shared_ptr<const ModelText>> kept_alive;
  for (const auto& [fingerprint, weak] : texts_) {
    if (kept_alive.emplace_back(weak.lock()) != nullptr) known.push_back(fingerprint);
  }

  TextFiles files;
  ProcessorFiles processor_files;
  ASSIGN_OR_RETURN(Description description, client.Describe(known, files, processor_files));
  std::weak_ptr<const ModelText>& entry = texts_[description.limits.fingerprint];
  if (auto text = entry.lock()) return Identity{std::move(description), std::move(text)};

  auto text = ModelText::Create(description.limits, std::exchange(files, {}), processor_files);
  malloc_trim(0);  // Parsing a tokenizer takes many times the memory that it keeps.
  if (!text.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot use the group's tokenizer or processor: ", text.status().message()));
  }
  entry = *text;
  return Identity{std::move(description), *std::move(text)};
}

}  // namespace pando::router
