// Takes a body as far as the router does without a group, and writes an answer to it.

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "router/api/anthropic/message.h"
#include "router/api/anthropic/requests.h"
#include "router/api/grpc/messages.h"
#include "router/api/openai/responses.h"
#include "router/api/responses/response.h"
#include "router/api/sglang/generation.h"
#include "router/request/media_source.h"
#include "router/request/model_text.h"
#include "router/request/validation.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/router_messages.h"
#include "tests/fuzz/targets.h"

namespace pando::fuzz {
namespace {

using router::Request;

constexpr router::ModelLimits kLimits = {.context_tokens = 4096, .vocabulary_size = 320};

constexpr char kToolTemplate[] = R"(
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}{{ v }}
{%- for m in messages %}<s>{{ m.role }}{{ m.name }}: {{ m.content | trim }}
{%- for call in m.tool_calls or [] %}{{ '<tool_call>\n' }}{{ call.function | tojson }}{% endfor %}</s>
{%- endfor %}{% if add_generation_prompt %}<s>assistant: {% endif %})";

constexpr char kVisionConfig[] = R"({"model_type": "llava", "image_token_index": 300,
    "vision_config": {"image_size": 28, "patch_size": 14}})";

// One that writes tools itself, or one that takes pictures and has the plain template.
const router::ModelText& ModelFor(bool pictures) {
  static const auto& models = *new std::vector{
      *router::ModelText::Create(kLimits, {.chat_template = kToolTemplate}),
      *router::ModelText::Create(kLimits, {},
                                 {{"config.json", kVisionConfig},
                                  {"preprocessor_config.json", R"({"size": 28, "crop_size": 28,
                                       "image_processor_type": "CLIPImageProcessor"})"}})};
  return *models[pictures ? 1 : 0];
}

void CheckPrompt(const router::EncodedPrompt& encoded) {
  const std::span<const int32_t> tokens = encoded.tokens();
  Expect(!tokens.empty() && tokens.size() <= kLimits.context_tokens, "a prompt fits the context");
  for (const int32_t token : tokens) {
    Expect(token >= 0 && token < kLimits.vocabulary_size, "a prompt's ids are in range");
  }
  for (const router::Pin& pin : encoded.pins) {
    Expect(pin.tokens >= 0 && pin.tokens <= tokens.size(), "a pin is within its prompt");
  }
}

// Whether a group would be asked. Nothing is fetched, so a URL ends the case.
bool IsServed(const absl::StatusOr<Request>& request) {
  if (!request.ok() || !router::Validate(*request).ok()) return false;
  const std::vector<const Media*> media = router::MediaOf(*request);
  if (std::ranges::any_of(media, [](const Media* one) { return !one->bytes; })) return false;
  const auto prompts = ModelFor(!media.empty() || request->model == "plain").Encode(*request);
  if (prompts.ok()) std::ranges::for_each(*prompts, CheckPrompt);
  return prompts.ok();
}

void CheckEvents(const std::string& events) {
  for (std::string_view line : absl::StrSplit(events, '\n', absl::SkipEmpty())) {
    if (line.starts_with("event: ") || line == "data: [DONE]") continue;
    Expect(absl::ConsumePrefix(&line, "data: ") && IsJson(line), "an event is JSON", events);
  }
}

void Generate(std::unique_ptr<router::Translation> translation, std::string_view body) {
  const absl::StatusOr<Request> request = translation->Read(body);
  if (!IsServed(request)) return;
  const router::Receipt receipt = {.request_id = "r", .model = "m"};
  const std::vector<router::Output> outputs = MadeUpAnswers(*request);
  if (!request->stream) {
    const std::string whole = translation->Whole(receipt, outputs);
    return Expect(IsJson(whole), "an answer is JSON", whole);
  }
  for (const router::Output& output : outputs) CheckEvents(translation->Events(receipt, output));
  CheckEvents(translation->LastEvents(receipt));
}

void CountTokens(const absl::StatusOr<Request>& request) {
  if (!request.ok() || !router::ValidateSize(*request).ok()) return;
  if (router::MediaOf(*request).empty()) ModelFor(false).Tokenize(*request).IgnoreError();
}

void Detokenize(const absl::StatusOr<Request>& request) {
  if (!request.ok()) return;
  ModelFor(false).Detokenize(std::get<std::vector<int32_t>>(request->prompts[0])).IgnoreError();
}

void GiveTo(std::string_view api, std::string_view body) {
  using namespace router;  // NOLINT(google-build-using-namespace)
  if (api == "completions")
    Generate(std::make_unique<OpenAiTranslation>(Endpoint::kCompletions), body);
  if (api == "chat") Generate(std::make_unique<OpenAiTranslation>(Endpoint::kChat), body);
  if (api == "responses") Generate(responses::NewResponse(), body);
  if (api == "messages") Generate(anthropic::NewMessage(), body);
  if (api == "generate") Generate(sglang::NewGeneration(), body);
  if (api == "count_tokens") CountTokens(anthropic::ReadCountBody(body));
  if (api == "tokenize") CountTokens(ReadTokenizeBody(body));
  if (api == "detokenize") Detokenize(ReadDetokenizeBody(body));
  if (v1::GenerateRequest wire; api == "Generate" && ParseMessage(body, wire)) {
    IsServed(ReadRequest(wire, /*stream=*/false));
  }
  if (v1::ScoreRequest wire; api == "Score" && ParseMessage(body, wire))
    IsServed(ReadRequest(wire));
  if (v1::TokenizeRequest wire; api == "Tokenize" && ParseMessage(body, wire)) {
    CountTokens(ReadRequest(wire));
  }
}

}  // namespace

// An object of bodies by the name of their API, or anything else as a body.
void FuzzRequest(std::string_view input) {
  const auto parts = PartsOf(input);
  for (const auto& [api, body] : parts) GiveTo(api, body);
  if (!parts.empty()) return;
  for (const std::string_view api : {"chat", "Generate"}) GiveTo(api, input);
}

}  // namespace pando::fuzz
