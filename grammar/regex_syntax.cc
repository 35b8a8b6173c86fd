#include "grammar/regex_syntax.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "grammar/regex_chars.h"
#include "grammar/scanner.h"

namespace pando::grammar {
namespace {

using TreeKind = RegexTree::Kind;

struct Bounds {
  uint32_t min;
  uint32_t max;
  bool too_large = false;
};

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Builder& builder, const RegexOptions& options)
      : scanner_(pattern), builder_(builder), options_(options) {
    flags_.ecma = options.dialect == RegexOptions::Dialect::kEcma;
  }

  absl::StatusOr<RegexTree> Parse() {
    if (const auto invalid = scanner_.FindInvalidByte()) return Error(*invalid, "invalid UTF-8");
    ASSIGN_OR_RETURN(RegexTree tree, Alternatives(0));
    if (!scanner_.at_end()) return Error(scanner_.offset(), "unbalanced )");
    return tree;
  }

 private:
  absl::Status Error(size_t offset, std::string_view problem) const {
    return RegexError(scanner_, offset, problem);
  }

  RegexTree Combine(TreeKind kind, std::vector<RegexTree> parts) {
    if (parts.size() == 1) return std::move(parts.front());
    std::vector<Expr> exprs;
    RegexTree tree;
    for (const RegexTree& part : parts) {
      exprs.push_back(part.unasserted);
      if (part.kind != TreeKind::kLeaf) tree.kind = kind;
      tree.looks_ahead |= part.looks_ahead;
    }
    tree.unasserted = kind == TreeKind::kAlt ? builder_.Alt(exprs) : builder_.Concat(exprs);
    if (tree.kind != TreeKind::kLeaf) tree.parts = std::move(parts);
    return tree;
  }

  absl::StatusOr<RegexTree> Alternatives(int depth) {
    std::vector<RegexTree> options;
    do {
      if (!builder_.Spend(4)) return builder_.status();
      std::vector<RegexTree> items;
      for (SkipIgnored(); !scanner_.at_end() && !scanner_.Sees("|") && !scanner_.Sees(")");
           SkipIgnored()) {
        if (!builder_.Spend(4)) return builder_.status();
        ASSIGN_OR_RETURN(RegexTree item, Repetition(depth));
        items.push_back(std::move(item));
      }
      options.push_back(Combine(TreeKind::kConcat, std::move(items)));
    } while (scanner_.Take("|"));
    return Combine(TreeKind::kAlt, std::move(options));
  }

  // Comments, and white space under the flag x. A comment that is not closed is left to Group.
  void SkipIgnored() {
    while (!flags_.ecma) {
      if (flags_.verbose) scanner_.TakeWhile(absl::ascii_isspace);
      const size_t begin = scanner_.offset();
      if (flags_.verbose && scanner_.Take("#")) {
        SkipCommentUpTo("\n");
        continue;
      }
      if (!scanner_.Take("(?#")) return;
      SkipCommentUpTo(")");
      if (!scanner_.Take(")")) return scanner_.Seek(begin);
    }
  }

  // As in Python, a backslash keeps the next character from ending a comment.
  void SkipCommentUpTo(std::string_view end) {
    while (!scanner_.at_end() && !scanner_.Sees(end)) {
      if (scanner_.Next() == '\\' && !scanner_.at_end()) scanner_.Next();
    }
  }

  // A brace that does not start well-formed bounds is a literal.
  std::optional<Bounds> TakeBounds() {
    if (scanner_.Take("*")) return Bounds{0, kUnbounded};
    if (scanner_.Take("+")) return Bounds{1, kUnbounded};
    if (scanner_.Take("?")) return Bounds{0, 1};
    const size_t begin = scanner_.offset();
    if (!scanner_.Take("{")) return std::nullopt;
    const std::optional<uint32_t> min = scanner_.TakeNumber(10);
    const bool comma = scanner_.Take(",");
    const std::optional<uint32_t> max = comma ? scanner_.TakeNumber(10) : min;
    if ((min || (comma && !flags_.ecma)) && scanner_.Take("}")) {
      return Bounds{min.value_or(0), max.value_or(kUnbounded),
                    min == kUnbounded || max == kUnbounded};
    }
    scanner_.Seek(begin);
    return std::nullopt;
  }

  absl::StatusOr<RegexTree> Repetition(int depth) {
    size_t at = scanner_.offset();
    if (TakeBounds()) return Error(at, "nothing to repeat");
    if (flags_.multiline && (scanner_.Sees("^") || scanner_.Sees("$"))) {
      return Error(at, "under the flag m this is look-around, which is not supported");
    }
    if (const std::optional<TreeKind> anchor = TakeAnchor()) return RegexTree{.kind = *anchor};
    ASSIGN_OR_RETURN(RegexTree item, scanner_.Sees("(") ? Group(depth) : Chars());
    if (scanner_.offset() == end_of_flags_) return item;  // Flags are nothing to repeat.
    SkipIgnored();
    at = scanner_.offset();
    const std::optional<Bounds> bounds = TakeBounds();
    if (!bounds) return item;
    if (bounds->too_large) return Error(at, "the count is too large");
    if (bounds->min > bounds->max) return Error(at, "the minimum is above the maximum");
    if (item.looks_ahead && bounds->max > kMaxRepeatedLookAhead) {
      return Error(at, absl::StrCat("look-ahead that repeats more than ", kMaxRepeatedLookAhead,
                                    " times is not supported"));
    }
    if (!flags_.ecma && scanner_.Sees("+")) {
      return Error(scanner_.offset(), "possessive repetition is not supported");
    }
    scanner_.Take("?");  // Laziness changes no whole match.
    SkipIgnored();
    at = scanner_.offset();
    if (TakeBounds()) return Error(at, "a repetition of a repetition needs parentheses");

    RegexTree tree{.unasserted = builder_.Repeat(item.unasserted, bounds->min, bounds->max),
                   .min = bounds->min,
                   .max = bounds->max,
                   .looks_ahead = item.looks_ahead};
    if (item.kind != TreeKind::kLeaf) {
      tree.kind = TreeKind::kRepeat;
      tree.parts.push_back(std::move(item));
    }
    return tree;
  }

  std::optional<TreeKind> TakeAnchor() {
    const bool python = !flags_.ecma;
    if (scanner_.Take("^") || (python && scanner_.Take("\\A"))) return TreeKind::kStart;
    if (scanner_.Take("$")) return python ? TreeKind::kEndOfLastLine : TreeKind::kEnd;
    if (python && (scanner_.Take("\\Z") || scanner_.Take("\\z"))) return TreeKind::kEnd;
    return std::nullopt;
  }

  absl::StatusOr<RegexTree> Chars() {
    ASSIGN_OR_RETURN(const CodePointSet set, ReadRegexChars(scanner_, flags_, builder_));
    builder_.Spend(set.ranges().size() / 4);
    return RegexTree{.unasserted = options_.spell ? options_.spell(set) : builder_.Chars(set)};
  }

  absl::StatusOr<RegexTree> Group(int depth) {
    const size_t begin = scanner_.offset();
    if (depth == kMaxNesting) {
      return Error(begin, absl::StrCat("groups nest more than ", kMaxNesting, " deep"));
    }
    scanner_.Next();
    const RegexFlags outer_flags = flags_;
    TreeKind kind = TreeKind::kLeaf;
    if (flags_.ecma && scanner_.Take("?=")) {
      kind = TreeKind::kAhead;
    } else if (flags_.ecma && scanner_.Take("?!")) {
      kind = TreeKind::kNotAhead;
    } else if (scanner_.Take("?")) {
      ASSIGN_OR_RETURN(const bool has_body, Extension(begin));
      if (!has_body) return RegexTree{.unasserted = kEmpty};
    }
    ASSIGN_OR_RETURN(RegexTree body, Alternatives(depth + 1));
    if (!scanner_.Take(")")) return Error(begin, "the group has no closing )");
    flags_ = outer_flags;
    if (kind == TreeKind::kLeaf) return body;
    RegexTree ahead{.kind = kind, .looks_ahead = true};
    ahead.parts.push_back(std::move(body));
    return ahead;
  }

  // What follows "(?". Returns false for flags that stand alone, whose ) it takes.
  absl::StatusOr<bool> Extension(size_t begin) {
    for (const std::string_view start : {"=", "!", "<=", "<!"}) {
      if (scanner_.Sees(start)) return Error(begin, "look-around is not supported");
    }
    if (scanner_.Sees("P=") || scanner_.Sees("(")) {
      return Error(begin, "back-references are not supported");
    }
    if (scanner_.Sees(">")) return Error(begin, "atomic groups are not supported");
    if (scanner_.Sees("#")) return Error(begin, "the comment has no closing )");
    if (scanner_.Take("P<") || scanner_.Take("<")) {
      const std::string_view name = scanner_.TakeWhile([](unsigned char byte) {
        return absl::ascii_isalnum(byte) || byte == '_' || byte == '$' || byte >= 0x80;
      });
      if (name.empty() || !scanner_.Take(">")) return Error(begin, "bad name for the group");
      return true;
    }
    const size_t letters = scanner_.offset();
    RETURN_IF_ERROR(SetFlags(true));
    if (scanner_.offset() > letters && scanner_.Take(")")) {
      if (begin != end_of_flags_) return Error(begin, "flags without a group must start the regex");
      end_of_flags_ = scanner_.offset();
      return false;
    }
    if (scanner_.Take("-")) RETURN_IF_ERROR(SetFlags(false));
    if (!scanner_.Take(":")) return Error(begin, "unknown kind of group");
    return true;
  }

  absl::Status SetFlags(bool on) {
    for (size_t at = scanner_.offset();
         const char letter : scanner_.TakeWhile(absl::ascii_isalpha)) {
      if (letter == 'i') {
        flags_.ignore_case = on;
      } else if (letter == 's') {
        flags_.dot_all = on;
      } else if (letter == 'm') {
        flags_.multiline = on;
      } else if (letter == 'x' && !flags_.ecma) {
        flags_.verbose = on;
      } else if ((letter == 'a' || letter == 'u') && on && !flags_.ecma) {
        flags_.ascii = letter == 'a';
      } else {
        return Error(at, absl::StrCat("unknown flag ", std::string_view(&letter, 1)));
      }
      ++at;
    }
    return absl::OkStatus();
  }

  Scanner scanner_;
  Builder& builder_;
  const RegexOptions& options_;
  RegexFlags flags_;
  size_t end_of_flags_ = 0;
};

}  // namespace

absl::StatusOr<RegexTree> ParseRegexTree(std::string_view pattern, Builder& builder,
                                         const RegexOptions& options) {
  if (!builder.Spend(pattern.size() / 2)) return builder.status();
  return RegexParser(pattern, builder, options).Parse();
}

}  // namespace pando::grammar
