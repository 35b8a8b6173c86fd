#include "router/relay/key_file.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"

namespace pando::router {
namespace {

constexpr size_t kMaxTenantBytes = 64;

struct LimitWord {
  std::string_view name;
  int TenantLimits::* member;
};
constexpr std::array kLimitWords = {
    LimitWord{"requests-per-minute", &TenantLimits::requests_per_minute},
    LimitWord{"tokens-per-minute", &TenantLimits::tokens_per_minute},
    LimitWord{"concurrency", &TenantLimits::concurrency}};

absl::Status BadKeyLine() {
  return absl::InvalidArgumentError(
      "write `KEY TENANT`, and then any of `admin`, `requests-per-minute=N`, "
      "`tokens-per-minute=N` and `concurrency=N`, each once");
}

bool IsTenantName(std::string_view name) {
  return name.size() <= kMaxTenantBytes && std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
         });
}

// Up to any comment.
std::vector<std::string_view> KeyLineWords(std::string_view line) {
  absl::ConsumePrefix(&line, kByteOrderMark);  // Files that were joined have several.
  std::vector<std::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find(words, '#', [](std::string_view word) { return word[0]; }),
              words.end());
  return words;
}

absl::Status ReadSettings(std::span<const std::string_view> words, Caller& caller) {
  std::set<std::string_view> names;
  for (const std::string_view word : words) {
    const std::pair<std::string_view, std::string_view> setting =
        absl::StrSplit(word, absl::MaxSplits('=', 1));
    if (!names.insert(setting.first).second) return BadKeyLine();
    if (word == "admin") {
      caller.admin = true;
      continue;
    }
    const auto* limit = std::ranges::find(kLimitWords, setting.first, &LimitWord::name);
    if (limit == kLimitWords.end()) return BadKeyLine();
    int& value = caller.limits.*limit->member;
    if (!absl::SimpleAtoi(setting.second, &value) || value < 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "write ", limit->name, "=N with no spaces, and N in digits from 0 to 2147483647"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<KeyEntry> ReadEntry(std::span<const std::string_view> words,
                                   const TenantLimits& defaults) {
  if (words.size() < 2) return BadKeyLine();
  KeyEntry entry{std::string(words[0]), {.tenant = std::string(words[1]), .limits = defaults}};
  if (!std::ranges::all_of(entry.key, [](char c) { return absl::ascii_isgraph(c); })) {
    return absl::InvalidArgumentError("a key must be printable ASCII");
  }
  if (!IsTenantName(entry.caller.tenant)) {
    return absl::InvalidArgumentError(absl::StrCat("a tenant's name must be at most ",
                                                   kMaxTenantBytes,
                                                   " ASCII letters, digits, '.', '_' and '-'"));
  }
  RETURN_IF_ERROR(ReadSettings(words.subspan(2), entry.caller));
  return entry;
}

}  // namespace

absl::StatusOr<std::vector<KeyEntry>> ParseKeyFile(std::string_view text,
                                                   const TenantLimits& defaults) {
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError("it is UTF-16 or not text; save it as UTF-8");
  }
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<KeyEntry> entries;
  std::set<std::string_view> keys;
  std::map<std::string_view, TenantLimits> tenants;
  const auto add = [&](std::span<const std::string_view> words) -> absl::Status {
    ASSIGN_OR_RETURN(entries.emplace_back(), ReadEntry(words, defaults));
    if (!keys.insert(words[0]).second) {
      return absl::InvalidArgumentError("an earlier line has the same key");
    }
    // If one line spoke for all, replacing its key would lift the tenant's limits unnoticed.
    const TenantLimits& limits = entries.back().caller.limits;
    if (tenants.try_emplace(words[1], limits).first->second == limits) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "an earlier line gives this tenant other limits; write the same on each of its lines");
  };
  int number = 0;
  for (const std::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    const std::vector<std::string_view> words = KeyLineWords(line);
    if (!words.empty()) RETURN_IF_ERROR(WithContext(add(words), absl::StrCat("line ", number)));
  }
  if (entries.empty()) return absl::InvalidArgumentError("it has no key");
  return entries;
}

std::string FirstKey(const std::string& path) {
  const auto entries = ParseKeyFile(path.empty() ? "" : ReadFile(path).value_or(""));
  return entries.ok() ? entries->front().key : "";
}

}  // namespace pando::router
