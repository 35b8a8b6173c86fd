#ifndef PANDO_TESTS_FUZZ_ROUTER_MESSAGES_H_
#define PANDO_TESTS_FUZZ_ROUTER_MESSAGES_H_

#include <string>
#include <string_view>

#include "google/protobuf/json/json.h"
#include "router/request/request.h"

namespace pando::fuzz {

// From its JSON form, or else from the wire's.
template <typename Message>
bool ParseMessage(std::string_view input, Message& message) {
  if (!input.starts_with('{')) return message.ParseFromString(input);
  return google::protobuf::json::JsonStringToMessage(input, &message,
                                                     {.ignore_unknown_fields = true})
      .ok();
}

// What a group might answer to each prompt or candidate of a valid request.
inline std::vector<router::Output> MadeUpAnswers(const router::Request& request) {
  const router::Sampling& sampling = request.sampling;
  router::TokenLogprob entry = {.token_id = 1, .logprob = -0.5, .token = "\"\xC3"};
  entry.top.assign(sampling.logprobs.value_or(0), router::TokenLogprob(entry));
  std::vector<router::Output> outputs(request.candidates ? request.candidates->size()
                                                         : request.prompts.size());
  int prompt = 0;
  for (router::Output& output : outputs) {
    output = {.prompt = prompt++, .usage = {.prompt_tokens = 2, .completion_tokens = 1}};
    if (request.echo) output.echo = "e\n";
    if (request.candidates || sampling.prompt_logprobs_from) output.prompt_logprobs = {{}, entry};
    for (int index = 0; index < sampling.n; ++index) {
      router::Choice choice = {index, "a\"\n", router::Finish::kStop, {1}};
      if (sampling.logprobs) choice.logprobs = {entry};
      if (!sampling.stop.empty()) choice.stop_string = sampling.stop[0];
      if (const auto& tools = request.prompt_options.chat.tools; !tools.empty()) {
        choice.tool_calls = {{0, {"id", tools[0].name, "{}"}}};
        choice.finish = router::Finish::kToolCalls;
      }
      output.choices.push_back(std::move(choice));
    }
  }
  return outputs;
}

}  // namespace pando::fuzz

#endif  // PANDO_TESTS_FUZZ_ROUTER_MESSAGES_H_
