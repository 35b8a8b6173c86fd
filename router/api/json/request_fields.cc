#include "router/api/json/request_fields.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "router/request/errors.h"

namespace pando::router {

std::vector<int32_t> ReadTokenIds(Fields& fields, std::string_view name, const JsonNode* list) {
  std::vector<int32_t> tokens;
  if (list == nullptr) return tokens;
  if (!list->is_array()) fields.Fail(name, "must be a list of token ids");
  for (size_t i = 0; fields.ok() && i < list->items().size(); ++i) {
    tokens.push_back(fields.As<int>(Item(name, i), &list->items()[i]).value_or(0));
  }
  return tokens;
}

std::vector<Prompt> ReadPrompts(Fields& fields, std::string_view name, const JsonNode* value) {
  if (value == nullptr) return {};
  if (value->is_string()) return {std::string(value->text())};
  if (!value->is_array()) {
    fields.Fail(name, "must be a string, a list of token ids, or a list of those");
  }
  const std::span<const JsonNode> items = value->items();
  if (items.empty() || items[0].is_number()) return {ReadTokenIds(fields, name, value)};
  std::vector<Prompt> prompts;
  for (size_t i = 0; fields.ok() && i < items.size(); ++i) {
    if (items[i].is_string()) {
      prompts.emplace_back(std::string(items[i].text()));
    } else {
      prompts.emplace_back(ReadTokenIds(fields, Item(name, i), &items[i]));
    }
  }
  return prompts;
}

std::vector<std::string> ReadStrings(Fields& fields, std::string_view name, const JsonNode* value) {
  std::vector<std::string> strings;
  if (value == nullptr) return strings;
  for (const JsonNode& item : value->is_array() ? value->items() : std::span(value, 1)) {
    if (!item.is_string()) fields.Fail(name, "must be a string or a list of strings");
    strings.emplace_back(item.text());
  }
  return strings;
}

std::optional<std::string> ReadSchema(Fields& fields, std::string_view name,
                                      const JsonNode* value) {
  if (value == nullptr) return std::nullopt;
  if (value->is_string()) return std::string(value->text());
  if (!value->is_object() && !value->is_boolean()) fields.Fail(name, "must be a JSON Schema");
  return value->Dump();
}

std::optional<uint64_t> ReadSeed(Fields& fields, std::string_view name) {
  const JsonNode* value = fields.Take(name);
  if (value == nullptr) return std::nullopt;
  if (value->is_number()) {
    if (uint64_t seed = 0; absl::SimpleAtoi(value->text(), &seed)) return seed;
    if (int64_t seed = 0; absl::SimpleAtoi(value->text(), &seed)) return seed;
  }
  fields.Fail(name, "must be a 64-bit integer");
  return std::nullopt;
}

void ReadSampler(Fields& fields, Sampling& sampling) {
  sampling.temperature = fields.Get<float>("temperature");
  sampling.top_k = fields.Get<int>("top_k");
  sampling.top_p = fields.Get<float>("top_p");
  sampling.min_p = fields.Get<float>("min_p");
  sampling.presence_penalty = fields.Get<float>("presence_penalty");
  sampling.frequency_penalty = fields.Get<float>("frequency_penalty");
  sampling.repetition_penalty = fields.Get<float>("repetition_penalty");
  sampling.ignore_eos = fields.Get<bool>("ignore_eos").value_or(false);
  if (const JsonNode* biases = fields.Take("logit_bias")) {
    Fields bias = fields.Nested("logit_bias", *biases);
    for (const auto& [key, value] : biases->members()) {
      int32_t token = 0;
      const std::string name = Excerpt(key);
      if (!absl::SimpleAtoi(key, &token)) return bias.Fail(name, "is not a token id");
      sampling.logit_bias[token] = bias.As<float>(name, &value).value_or(0);
    }
  }
}

void ReadThinking(Fields& fields, std::string_view name, std::string_view off, Request& request) {
  const JsonNode* value = fields.Take(name);
  if (value != nullptr && value->Dump() == off) {
    request.prompt_options.chat.thinking = false;
  } else {
    fields.Unsupported(name);
  }
}

Tool ReadTool(Fields& tool, std::string_view schema_field) {
  tool.Get<bool>("strict");  // Arguments are held to the schema either way.
  return {.name = tool.Need<std::string>("name"),
          .description = tool.Get<std::string>("description"),
          .parameters = ReadSchema(tool, schema_field, tool.Take(schema_field)).value_or("")};
}

void AppendText(std::string_view text, ChatMessage& message) {
  if (!message.content.empty()) message.breaks.push_back(message.content.size());
  message.content += text;
}

void AppendMedia(Media media, ChatMessage& message) {
  message.media.push_back({message.content.size(), std::move(media)});
}

Breakpoint AfterParts(const ChatMessage& message, int index) {
  return {.after = Breakpoint::After::kMessage,
          .index = index,
          .bytes = message.content.size(),
          .media = static_cast<int>(message.media.size())};
}

std::optional<int> ReadCacheControl(Fields& fields) {
  std::optional<int> seconds;
  fields.Object("cache_control", fields.Take("cache_control"), [&](Fields& control) {
    control.OneOf("type", control.Require("type"), {"ephemeral"});
    seconds = control.OneOf("ttl", control.Take("ttl"), {"5m", "1h"}) == "1h" ? 3600 : 300;
  });
  return seconds;
}

}  // namespace pando::router
