#ifndef PANDO_CLI_GENERATION_H_
#define PANDO_CLI_GENERATION_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/client.h"
#include "cli/command.h"
#include "pando/v1/inference.pb.h"

// What `generate` and `chat` share.

namespace pando {

struct GenerationFlags {
  std::vector<Flag> Flags();

  // A request with these settings and no input. With --system it starts with that message.
  absl::StatusOr<v1::GenerateRequest> Request() const;
  absl::Duration Timeout() const;

  ClientFlags client;
  std::string model;
  std::string system;
  int max_tokens = 256;
  double temperature = 0.3;  // At the API's default of 1, small models ramble.
  int top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;
  int64_t seed = -1;
  std::vector<std::string> stop;
  bool ignore_eos = false;
  std::string regex;
  std::string json_schema_file;
  std::string grammar_file;
  std::vector<std::string> choices;
  std::string cache_salt;
  double timeout_seconds = 0;
};

// The words, or with none standard input. An error may suggest `other_flag` in their place.
absl::StatusOr<std::string> ReadPrompt(const std::vector<std::string>& words,
                                       const std::string& other_flag);

void AddMessage(const std::string& role, const std::string& content, v1::GenerateRequest& request);

// Streams the answer to standard output, and then notes on standard error how much of the prompt
// was cached, and where. Returns the text: all of it, or what came before `interrupted` held.
absl::StatusOr<std::string> PrintAnswer(
    const Client& client, const v1::GenerateRequest& request, absl::Duration timeout,
    const std::function<bool()>& interrupted = [] { return false; });

// The message's standard JSON form, with the field names of the .proto file, on one line.
std::string ToJsonText(const google::protobuf::Message& message);

}  // namespace pando

#endif  // PANDO_CLI_GENERATION_H_
