#include "router/api/sglang/requests.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "router/api/json/fields.h"
#include "router/api/json/media_fields.h"
#include "router/api/json/request_fields.h"
#include "router/request/validation.h"

namespace pando::router::sglang {
namespace {

constexpr int kDefaultNewTokens = 128;  // As SGLang's.
constexpr size_t kMaxIdBytes = 256;

void ReadInput(Fields& fields, GenerateBody& body) {
  std::vector<Prompt>& prompts = body.request.prompts;
  const JsonNode* text = fields.Take("text");
  const JsonNode* ids = fields.Take("input_ids");
  if ((text == nullptr) == (ids == nullptr)) {
    return fields.Fail("", "must have one of text and input_ids");
  }
  if (text != nullptr) {
    for (std::string& each : ReadStrings(fields, "text", text))
      prompts.emplace_back(std::move(each));
    body.is_list = text->is_array();
    return;
  }
  body.is_list = !ids->items().empty() && ids->items()[0].is_array();
  if (!body.is_list) prompts.emplace_back(ReadTokenIds(fields, "input_ids", ids));
  for (size_t i = 0; body.is_list && i < ids->items().size(); ++i) {
    prompts.emplace_back(ReadTokenIds(fields, Item("input_ids", i), &ids->items()[i]));
  }
}

// What one prompt has in the field: a file, a list of them, or null.
void ReadFiles(Fields& fields, const std::string& name, const JsonNode& value, Media::Kind kind,
               std::vector<Media>& media) {
  if (value.is_null() || (value.is_string() && value.text().empty())) return;
  if (!value.is_array()) return media.push_back(ReadMedia(fields, name, &value, kind));
  for (size_t i = 0; fields.ok() && i < value.items().size(); ++i) {
    media.push_back(ReadMedia(fields, Item(name, i), &value.items()[i], kind));
  }
}

// In a batch, a list has an item for each prompt, and a single file goes with every prompt.
void ReadMediaField(Fields& fields, const char* name, Media::Kind kind, bool is_batch,
                    std::vector<std::vector<Media>>& by_prompt) {
  const JsonNode* value = fields.Take(name);
  // Too many prompts are refused later, and each would have had a copy of the URL.
  if (value == nullptr || by_prompt.size() > kMaxPrompts) return;
  if (!is_batch || value->items().empty()) {
    std::vector<Media> files;
    ReadFiles(fields, name, *value, kind, files);
    for (std::vector<Media>& own : by_prompt) own.insert(own.end(), files.begin(), files.end());
  } else if (value->items().size() != by_prompt.size()) {
    fields.Fail(name, "must have one item for each prompt");
  } else {
    for (size_t i = 0; i < by_prompt.size(); ++i) {
      ReadFiles(fields, Item(name, i), value->items()[i], kind, by_prompt[i]);
    }
  }
}

void ReadAllMedia(Fields& fields, GenerateBody& body) {
  std::vector<std::vector<Media>> by_prompt(body.request.prompts.size());
  ReadMediaField(fields, "image_data", Media::Kind::kImage, body.is_list, by_prompt);
  ReadMediaField(fields, "video_data", Media::Kind::kVideo, body.is_list, by_prompt);
  ReadStrings(fields, "modalities", fields.Take("modalities"));  // The two fields say as much.
  PromptOptions& options = body.request.prompt_options;
  for (const std::vector<Media>& own : by_prompt) {
    options.media.insert(options.media.end(), own.begin(), own.end());
    options.media_counts.push_back(static_cast<int>(own.size()));
  }
}

// A batch can give a setting once, or once for each prompt.
const JsonNode* TakeShared(Fields& fields, std::string_view name, size_t prompts) {
  const JsonNode* value = fields.Take(name);
  if (value == nullptr || !value->is_array()) return value;
  if (value->items().size() != prompts || prompts == 0) {
    fields.Fail(name, "must have one item for each prompt");
    return nullptr;
  }
  const std::string first = value->items()[0].Dump();
  for (const JsonNode& item : value->items()) {
    if (item.Dump() != first) fields.Fail(name, "must be the same for every prompt of a batch");
  }
  return value->items()[0].is_null() ? nullptr : value->items().data();
}

void ReadSampling(Fields& fields, Sampling& sampling) {
  ReadSampler(fields, sampling);
  if (fields.Has("max_new_tokens")) sampling.max_tokens = fields.Get<int>("max_new_tokens");
  if (sampling.max_tokens.value_or(0) < 0) fields.Fail("max_new_tokens", "must be at least 0");
  sampling.n = fields.Get<int>("n").value_or(1);
  sampling.seed = ReadSeed(fields, "sampling_seed");
  sampling.stop = ReadStrings(fields, "stop", fields.Take("stop"));
  sampling.constraint.regex = fields.Get<std::string>("regex");
  sampling.constraint.grammar = fields.Get<std::string>("ebnf");
  sampling.constraint.json_schema = ReadSchema(fields, "json_schema", fields.Take("json_schema"));
  for (const char* name : {"stop_token_ids", "stop_regex", "structural_tag", "custom_params"}) {
    fields.Unsupported(name);
  }
  fields.Unsupported("min_new_tokens", {"0"});
  fields.Unsupported("no_stop_trim", {"false"});
  fields.Unsupported("skip_special_tokens", {"true"});
  fields.Ignore({"spaces_between_special_tokens", "stream_interval"});
}

void ReadLogprobs(Fields& fields, GenerateBody& body) {
  const auto take = [&](const char* name) {
    return TakeShared(fields, name, body.request.prompts.size());
  };
  const bool wanted = fields.As<bool>("return_logprob", take("return_logprob")).value_or(false);
  const int start = fields.As<int>("logprob_start_len", take("logprob_start_len")).value_or(-1);
  const int top = fields.As<int>("top_logprobs_num", take("top_logprobs_num")).value_or(0);
  body.token_texts = fields.Get<bool>("return_text_in_logprobs").value_or(false);
  if (!wanted) return;
  Sampling& sampling = body.request.sampling;
  sampling.logprobs = top;
  if (start < -1) fields.Fail("logprob_start_len", "must be at least -1");
  if (start >= 0) sampling.prompt_logprobs_from = start;
  // With nothing generated, only the prompt's can be meant.
  if (start == -1 && sampling.max_tokens == 0) sampling.prompt_logprobs_from = 0;
  // Every choice, and every event of a stream, repeats them all.
  if (sampling.n > 1 && (body.request.stream || sampling.prompt_logprobs_from)) {
    fields.Fail("return_logprob", "with n above 1 is not supported for a stream or for the prompt");
  }
}

// One string for a batch is the start of each prompt's id.
std::vector<std::string> ReadIds(Fields& fields, size_t prompts) {
  const JsonNode* given = fields.Take("rid");
  std::vector<std::string> ids = ReadStrings(fields, "rid", given);
  for (const std::string& id : ids) {
    if (id.size() > kMaxIdBytes) fields.Fail("rid", "is over 256 bytes long");
  }
  if (fields.ok() && given != nullptr && given->is_string() && prompts > 1) {
    ids.clear();
    for (size_t i = 0; i < prompts; ++i) ids.push_back(absl::StrCat(given->text(), "_", i));
  }
  if (!ids.empty() && ids.size() != prompts) {
    fields.Fail("rid", "must have one item for each prompt");
  }
  return ids;
}

}  // namespace

absl::StatusOr<GenerateBody> ReadGenerateBody(std::string_view json) {
  GenerateBody body;
  RETURN_IF_ERROR(ReadJsonBody(json, [&](Fields& fields) {
    Request& request = body.request;
    for (const char* name : {"audio_data", "input_embeds", "lora_path", "token_ids_logprob",
                             "session_params", "custom_logit_processor", "extra_key"}) {
      fields.Unsupported(name);
    }
    fields.Unsupported("return_hidden_states", {"false"});
    ReadInput(fields, body);
    ReadAllMedia(fields, body);
    const size_t prompts = request.prompts.size();
    request.model = fields.Get<std::string>("model").value_or("");
    request.stream = fields.Get<bool>("stream").value_or(false);
    request.cache_salt =
        fields.As<std::string>("cache_salt", TakeShared(fields, "cache_salt", prompts))
            .value_or("");
    request.sampling.max_tokens = kDefaultNewTokens;
    fields.Object("sampling_params", TakeShared(fields, "sampling_params", prompts),
                  [&](Fields& given) { ReadSampling(given, request.sampling); });
    body.is_list |= request.sampling.n > 1;
    ReadLogprobs(fields, body);
    body.ids = ReadIds(fields, prompts);
    fields.Ignore({"log_metrics", "no_logs", "custom_labels", "priority", "routing_key",
                   "conversation_id", "session_id"});
  }));
  return body;
}

}  // namespace pando::router::sglang
