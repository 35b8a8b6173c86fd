#include "tools/bench/prompts.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/json.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"

namespace pando::bench {
namespace {

constexpr int kExamples = 8;
constexpr const char* kGenerated = "generated, since no --data was given";

// Made-up words would not do for these: a model repeats itself on them.
constexpr const char* kBuiltIn = "built in, since no --data was given";
constexpr std::array kPassages = {
    "The ferry leaves the north quay at seven and calls at three islands before noon. Passengers "
    "with bicycles should board first, since the lower deck fills quickly in summer. Tickets "
    "bought on board cost two crowns more than those from the office by the fish market. In fog "
    "or strong wind the captain may skip the outer island, and its mail then waits until Friday.",
    "To repot a fig, water it the evening before and choose a pot only a little wider than the old "
    "one. Loosen the roots with your fingers, cut away any that are black or soft, and set the "
    "trunk at the same depth as before. Press fresh soil in around it, keep it out of direct sun "
    "for a week, and do not feed it until new leaves appear at the tips of the branches."};
constexpr std::array kRequests = {
    "Describe an evening in a mountain village.", "Why is the sea salty?",
    "Give advice to someone on the first day of a new job.", "Tell a story about a lost key."};

using TextPair = std::array<std::string, 2>;

std::string MadeUpText(int words, int seed) {
  constexpr std::array kWords = {"the",   "farmer", "sells", "each", "day",  "seven",
                                 "of",    "her",    "eggs",  "and",  "buys", "three",
                                 "times", "more",   "for",   "how"};
  std::string text;
  for (int i = 0; i < words; ++i) {
    const uint64_t pick = StableHash(absl::StrCat(i), seed) % kWords.size();
    absl::StrAppend(&text, i == 0 ? "" : " ", kWords[pick]);
  }
  return text;
}

std::vector<TextPair> MadeUpPairs(int count, int first_words, int second_words) {
  std::vector<TextPair> pairs(count);
  for (int i = 0; i < count; ++i) {
    pairs[i] = {MadeUpText(first_words, 2 * i), MadeUpText(second_words, 2 * i + 1)};
  }
  return pairs;
}

// From each line of a JSON Lines file, the strings at two JSON pointers.
absl::StatusOr<std::vector<TextPair>> ReadPairs(const std::string& path, const TextPair& pointers,
                                                int at_least) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  std::vector<TextPair> pairs;
  for (std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const Json record = ParseJson(line).value_or(Json());
    TextPair& pair = pairs.emplace_back();
    for (const int i : {0, 1}) {
      const Json::json_pointer pointer(pointers[i]);
      if (!record.contains(pointer) || !record[pointer].is_string()) {
        return absl::InvalidArgumentError(
            absl::StrCat(path, ": record ", pairs.size(), " has no string at ", pointers[i]));
      }
      pair[i] = record[pointer].get<std::string>();
    }
  }
  if (pairs.size() < at_least) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " has ", pairs.size(), " records, but --requests needs ", at_least));
  }
  return pairs;
}

}  // namespace

absl::StatusOr<Prompts> FewShotPrompts(const std::string& data, int count) {
  ASSIGN_OR_RETURN(const std::vector<TextPair> problems,
                   data.empty() ? MadeUpPairs(kExamples + count, 60, 100)
                                : ReadPairs(data + "/gsm8k/test.jsonl", {"/question", "/answer"},
                                            kExamples + count));
  Prompts prompts = {data.empty() ? kGenerated : "GSM8K (OpenAI)"};
  std::string examples;
  for (int i = 0; i < kExamples + count; ++i) {
    const std::string asked = absl::StrCat("Question: ", problems[i][0], "\nAnswer:");
    if (i < kExamples) {
      absl::StrAppend(&examples, asked, " ", problems[i][1], "\n\n");
    } else {
      prompts.conversations.push_back({examples + asked});
    }
  }
  return prompts;
}

absl::StatusOr<Prompts> ChatPrompts(const std::string& data, int count) {
  ASSIGN_OR_RETURN(
      const std::vector<TextPair> chats,
      data.empty() ? MadeUpPairs(count, 65, 25)
                   : ReadPairs(data + "/mt-bench/question.jsonl", {"/turns/0", "/turns/1"}, count));
  Prompts prompts = {data.empty() ? kGenerated : "MT-Bench (LMSYS)"};
  for (size_t i = 0; i < count; ++i) {
    const TextPair& turns = chats[i * chats.size() / count];
    prompts.conversations.emplace_back(turns.begin(), turns.end());
  }
  return prompts;
}

absl::StatusOr<Prompts> CopyingPrompts(const std::string& data, int count) {
  constexpr size_t kFewestBytes = 350;
  std::vector<TextPair> problems;
  if (!data.empty()) {
    ASSIGN_OR_RETURN(problems, ReadPairs(data + "/gsm8k/test.jsonl", {"/question", "/answer"}, 1));
  }
  Prompts prompts = {data.empty() ? kBuiltIn : "GSM8K (OpenAI)"};
  size_t next = 0;
  for (int i = 0; i < count; ++i) {
    std::string passage = data.empty() ? kPassages[i % kPassages.size()] : "";
    while (!data.empty() && passage.size() < kFewestBytes) {
      absl::StrAppend(&passage, problems[next++ % problems.size()][0], "\n");
    }
    // Without its first words, a small model sometimes answers the passage instead.
    const std::vector<std::string> words = absl::StrSplit(passage, ' ');
    const std::string start =
        absl::StrJoin(words.begin(), words.begin() + std::min<int>(3, std::ssize(words)), " ");
    prompts.conversations.push_back({absl::StrCat("Draft:\n", absl::StripAsciiWhitespace(passage),
                                                  "\n\nThe draft, proofread:\n", start)});
  }
  return prompts;
}

absl::StatusOr<Prompts> OpenPrompts(const std::string& data, int count) {
  Prompts prompts = {kBuiltIn};
  if (data.empty()) {
    for (int i = 0; i < count; ++i)
      prompts.conversations.push_back({kRequests[i % kRequests.size()]});
    return prompts;
  }
  constexpr int kWritingAndRoles = 20;  // MT-Bench's first two categories.
  ASSIGN_OR_RETURN(
      const std::vector<TextPair> chats,
      ReadPairs(data + "/mt-bench/question.jsonl", {"/turns/0", "/turns/1"}, kWritingAndRoles));
  prompts.source = "MT-Bench (LMSYS), writing and role play";
  for (int i = 0; i < count; ++i) prompts.conversations.push_back({chats[i % kWritingAndRoles][0]});
  return prompts;
}

absl::StatusOr<std::string> EnglishText(const std::string& data) {
  ASSIGN_OR_RETURN(const std::vector<TextPair> chats,
                   ReadPairs(data + "/mt-bench/question.jsonl", {"/turns/0", "/turns/1"}, 1));
  ASSIGN_OR_RETURN(const std::vector<TextPair> problems,
                   ReadPairs(data + "/gsm8k/test.jsonl", {"/question", "/answer"}, 1));
  std::string text;
  for (const TextPair& chat : chats) absl::StrAppend(&text, chat[0], "\n\n");
  for (const TextPair& problem : problems) absl::StrAppend(&text, problem[0], "\n\n");
  return text;
}

}  // namespace pando::bench
