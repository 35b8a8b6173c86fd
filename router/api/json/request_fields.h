#ifndef PANDO_ROUTER_API_JSON_REQUEST_FIELDS_H_
#define PANDO_ROUTER_API_JSON_REQUEST_FIELDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "router/api/json/fields.h"
#include "router/request/request.h"

// Readers for what several dialects spell alike. Those that take a value accept a null pointer.

namespace pando::router {

std::vector<int32_t> ReadTokenIds(Fields& fields, std::string_view name, const JsonNode* list);

// A string, a list of token ids, or a list of those.
std::vector<Prompt> ReadPrompts(Fields& fields, std::string_view name, const JsonNode* value);

// A string or a list of strings.
std::vector<std::string> ReadStrings(Fields& fields, std::string_view name, const JsonNode* value);

// A JSON Schema, or a string that holds one, as text.
std::optional<std::string> ReadSchema(Fields& fields, std::string_view name, const JsonNode* value);

// A 64-bit integer. A negative one wraps around.
std::optional<uint64_t> ReadSeed(Fields& fields, std::string_view name);

// temperature, top_k, top_p, min_p, the three penalties, logit_bias and ignore_eos.
void ReadSampler(Fields& fields, Sampling& sampling);

// A field that may only turn thinking off, which the compact JSON `off` does.
void ReadThinking(Fields& fields, std::string_view name, std::string_view off, Request& request);

// name, description, strict, and the schema in `schema_field`.
Tool ReadTool(Fields& tool, std::string_view schema_field);

// Add a part to the end of a message.
void AppendText(std::string_view text, ChatMessage& message);
void AppendMedia(Media media, ChatMessage& message);

// After the parts that message `index` has so far.
Breakpoint AfterParts(const ChatMessage& message, int index);

// The life of the pin that `cache_control` asks for, in seconds.
std::optional<int> ReadCacheControl(Fields& fields);

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_JSON_REQUEST_FIELDS_H_
