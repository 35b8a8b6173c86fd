#include "text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"

namespace pando {
namespace {

// The default is too few for one long run of spaces.
constexpr uint32_t kMatchSteps = 500'000'000;
constexpr uint32_t kHeapKiB = 256 << 10;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR Bytes(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string Describe(int error) {
  std::array<char, 256> message = {};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

// PCRE2's own limit starts again at each place in the text, so it bounds no search.
struct Search {
  int64_t steps = 0;
  int64_t position = 0;
};
thread_local Search current_search;

// Called before each item of the pattern. A repetition shows only in how far it has moved.
int CountStep(pcre2_callout_block* block, void* /*data*/) {
  Search& search = current_search;
  const auto position = static_cast<int64_t>(block->current_position);
  search.steps -= 1 + std::abs(position - std::exchange(search.position, position)) / 4;
  return search.steps < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

}  // namespace

struct Splitter::Compiled {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Owned<pcre2_match_context> limits{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

std::string EscapePattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (absl::ascii_ispunct(c)) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

absl::StatusOr<Splitter> Splitter::Create(const SplitRule& rule, bool counts_steps) {
  // The patterns are written for Oniguruma, whose \s leaves out U+180E, whose classes nest and
  // whose anchors match at every line.
  const std::string pattern = absl::StrReplaceAll(
      rule.pattern,
      {{R"(\\)", R"(\\)"}, {R"(\s)", R"(\p{White_Space})"}, {R"(\S)", R"(\P{White_Space})"}});
  constexpr uint32_t kOptions =
      PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_ALT_EXTENDED_CLASS | PCRE2_MULTILINE;
  auto compiled = std::make_shared<Compiled>();
  int error = 0;
  size_t offset = 0;
  compiled->code.reset(pcre2_compile(Bytes(pattern), pattern.size(),
                                     kOptions | (counts_steps ? PCRE2_AUTO_CALLOUT : 0), &error,
                                     &offset, nullptr));
  if (compiled->code == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("the pattern ", rule.pattern, " is not supported: ", Describe(error)));
  }
  // Where the system forbids generating code this fails, and the interpreter runs instead.
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);
  pcre2_set_match_limit(compiled->limits.get(), kMatchSteps);
  pcre2_set_heap_limit(compiled->limits.get(), kHeapKiB);
  pcre2_set_callout(compiled->limits.get(), CountStep, nullptr);
  return Splitter(std::move(compiled), rule.keep_gaps);
}

absl::Status Splitter::Split(std::string_view text, int64_t& steps,
                             absl::FunctionRef<absl::Status(std::string_view)> visit) const {
  thread_local const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                   pcre2_match_data_free);
  const size_t* bounds = pcre2_get_ovector_pointer(match.get());
  for (size_t done = 0; done < text.size();) {
    current_search = {steps, static_cast<int64_t>(done)};
    const int result =
        pcre2_match(compiled_->code.get(), Bytes(text), text.size(), done,
                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), compiled_->limits.get());
    steps = current_search.steps;
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
      return absl::InvalidArgumentError("the tokenizer cannot split this text: " +
                                        Describe(result));
    }
    // Copied now, since `visit` may split again.
    const size_t begin = result < 0 ? text.size() : bounds[0];
    const size_t end = result < 0 ? text.size() : bounds[1];
    if (keep_gaps_ && begin > done) RETURN_IF_ERROR(visit(text.substr(done, begin - done)));
    if (end > begin) RETURN_IF_ERROR(visit(text.substr(begin, end - begin)));
    done = end;
  }
  return absl::OkStatus();
}

}  // namespace pando
