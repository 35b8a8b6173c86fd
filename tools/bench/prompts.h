#ifndef PANDO_TOOLS_BENCH_PROMPTS_H_
#define PANDO_TOOLS_BENCH_PROMPTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

// The text of the workloads: public data from the folder `data`, or if that is empty, made-up text
// of about the same lengths.

namespace pando::bench {

struct Prompts {
  std::string source;
  std::vector<std::vector<std::string>> conversations;  // The user's turns.
};

// One turn each: the same 8 worked examples, and then a question of its own.
absl::StatusOr<Prompts> FewShotPrompts(const std::string& data, int count);

// Two turns each, spread evenly over the categories.
absl::StatusOr<Prompts> ChatPrompts(const std::string& data, int count);

// One turn each: a passage, and a cue to write it again.
absl::StatusOr<Prompts> CopyingPrompts(const std::string& data, int count);

// One turn each: a short request whose answer is not in it.
absl::StatusOr<Prompts> OpenPrompts(const std::string& data, int count);

// Paragraphs of English that people wrote: MT-Bench's first turns, and then GSM8K's questions.
absl::StatusOr<std::string> EnglishText(const std::string& data);

}  // namespace pando::bench

#endif  // PANDO_TOOLS_BENCH_PROMPTS_H_
