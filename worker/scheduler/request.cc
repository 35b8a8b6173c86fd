#include "worker/scheduler/request.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"

namespace pando {
namespace {

constexpr std::string_view kQueueFullPayload = "pando/queue-full";

}  // namespace

int32_t RequestSpec::TokenAt(int key_index) const {
  if (prompt[key_index] >= 0) return prompt[key_index];
  const auto after =
      std::ranges::upper_bound(media, TokensOfKeys(key_index, media), {}, &MediaSpan::offset);
  return placeholders[after - media.begin() - 1];
}

int RequestSpec::module_tokens() const {
  size_t count = 0;
  for (const ModuleSpec& module : modules) count += module.tokens.size();
  return static_cast<int>(count);
}

int RequestSpec::first_position() const {
  return modules.empty() ? 0
                         : modules.back().position + static_cast<int>(modules.back().tokens.size());
}

absl::StatusOr<int> MaxLength(const RequestSpec& spec, const StepLimits& limits) {
  const int64_t positions = int64_t{spec.first_position()} + spec.prompt_tokens();
  if (positions > limits.max_context) {
    return absl::InvalidArgumentError(
        absl::StrCat("prompt has ", WithCommas(positions), " tokens but the model's context is ",
                     WithCommas(limits.max_context), "; shorten it by ",
                     WithCommas(positions - limits.max_context)));
  }
  const int64_t prompt = spec.module_tokens() + std::ssize(spec.prompt);
  const int64_t wanted =
      spec.max_tokens ? prompt + *spec.max_tokens : std::max<int64_t>(prompt, limits.kv_slots);
  const int64_t length = std::min<int64_t>(wanted, prompt + limits.max_context - positions);
  if (length > limits.kv_slots) {
    return absl::InvalidArgumentError(absl::StrCat(
        "request has ", WithCommas(wanted), " tokens (", WithCommas(prompt), " of prompt and ",
        WithCommas(wanted - prompt), " of output) but the KV pool holds ",
        WithCommas(limits.kv_slots), "; shorten it by ", WithCommas(wanted - limits.kv_slots),
        ", or raise the worker's --kv-tokens"));
  }
  return static_cast<int>(length) - spec.module_tokens();
}

absl::Status CheckEarlierOutputs(const RequestSpec& spec, int max_length) {
  for (const EarlierOutput& earlier : spec.earlier_outputs) {
    const int64_t length = std::ssize(spec.prompt) + std::ssize(earlier.tokens);
    if (!spec.max_tokens && length > max_length) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the prompt and the answer so far have ", WithCommas(length),
                       " tokens but the group has room for ", WithCommas(max_length)));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPictures(const RequestSpec& spec) {
  int64_t keys = spec.heading_keys();
  for (const MediaSpan& picture : spec.media) keys += picture.tokens;
  if (keys == std::ranges::count_if(spec.prompt, [](int32_t key) { return key < 0; }) &&
      spec.placeholders.size() == spec.media.size() && (keys == 0 || spec.pictures != nullptr)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("the prompt has keys of a picture that did not come with it");
}

absl::Status QueueFullError(int max_queue) {
  // Routers of protocol 1 know it by the words "queue is full".
  absl::Status status = absl::ResourceExhaustedError(
      absl::StrCat("the worker's queue is full (--max-queue is ", WithCommas(max_queue), ")"));
  status.SetPayload(kQueueFullPayload, absl::Cord());
  return status;
}

bool IsQueueFull(const absl::Status& status) {
  return status.GetPayload(kQueueFullPayload).has_value();
}

}  // namespace pando
