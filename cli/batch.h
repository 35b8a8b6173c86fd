#ifndef PANDO_CLI_BATCH_H_
#define PANDO_CLI_BATCH_H_

#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "cli/client.h"
#include "cli/media_flags.h"
#include "pando/v1/inference.pb.h"

namespace pando {

struct BatchOptions {
  std::string input;  // A path, or "-" for standard input.
  int concurrency = 16;
  bool chat = false;        // A line's `prompt` becomes a user's message.
  bool one_object = false;  // Prints {"results": [...]} instead of a line for each result.
  absl::Duration timeout = absl::InfiniteDuration();
  MediaFlags media;  // For the lines that have no `image` or `video`.
};

// Runs each line of a JSON Lines file as a request, over `defaults`. Every line that is not blank
// gives one result on standard output, in order: an answer or an error. Fails if any line did.
absl::Status RunBatch(const Client& client, const v1::GenerateRequest& defaults,
                      const BatchOptions& options);

// An answer as one JSON object: the response's fields, and `worker`.
std::string AnswerJson(const v1::GenerateResponse& response, const std::string& worker);

}  // namespace pando

#endif  // PANDO_CLI_BATCH_H_
