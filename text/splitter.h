#ifndef PANDO_TEXT_SPLITTER_H_
#define PANDO_TEXT_SPLITTER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace pando {

struct SplitRule {
  std::string pattern;    // A regular expression, as tokenizer.json writes them.
  bool keep_gaps = true;  // Whether the text between matches is a piece too, or is dropped.
};

// What the ByteLevel pre-tokenizer splits by.
inline constexpr char kByteLevelPattern[] =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// A pattern that matches just `text`.
std::string EscapePattern(std::string_view text);

// Cuts text into the pieces that no token crosses. Immutable and thread-safe.
class Splitter {
 public:
  // A pattern that is not known to be quick should count its steps, which slows it down.
  static absl::StatusOr<Splitter> Create(const SplitRule& rule, bool counts_steps);

  // What all the splitting of a text of this size may take.
  static int64_t StepsFor(size_t bytes) { return 200'000'000 + 256 * static_cast<int64_t>(bytes); }

  // Visits the pieces of `text`, which must be valid UTF-8, in order. None is empty.
  // InvalidArgument once `steps` runs out.
  absl::Status Split(std::string_view text, int64_t& steps,
                     absl::FunctionRef<absl::Status(std::string_view)> visit) const;

 private:
  struct Compiled;

  Splitter(std::shared_ptr<const Compiled> compiled, bool keep_gaps)
      : compiled_(std::move(compiled)), keep_gaps_(keep_gaps) {}

  std::shared_ptr<const Compiled> compiled_;
  bool keep_gaps_;
};

}  // namespace pando

#endif  // PANDO_TEXT_SPLITTER_H_
