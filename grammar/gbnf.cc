#include "grammar/gbnf.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "grammar/regex.h"
#include "grammar/scanner.h"

namespace pando::grammar {
namespace {

class GbnfParser {
 public:
  GbnfParser(std::string_view text, Builder& builder) : scanner_(text), builder_(builder) {}

  absl::StatusOr<Expr> Parse(std::span<const ExternalRule> external_rules) {
    if (const auto invalid = scanner_.FindInvalidByte()) return Error(*invalid, "invalid UTF-8");
    scanner_.Take(kByteOrderMark);
    for (SkipSpace(); !scanner_.at_end();) RETURN_IF_ERROR(Definition());
    for (const ExternalRule& external : external_rules) {
      const auto named = numbers_.find(external.name);
      if (named == numbers_.end()) continue;
      Rule& rule = rules_[named->second];
      if (std::exchange(rule.defined, true)) return DefinedTwice(rule.first_seen, rule.name);
      const absl::StatusOr<Expr> body = external.build(builder_);
      if (!body.ok()) return WithContext(body.status(), external.name);
      builder_.Define(rule.expr, *body);
    }
    for (const Rule& rule : rules_) {
      if (rule.defined) continue;
      return Error(rule.first_seen, absl::StrCat("undefined rule ", Excerpt(rule.name)));
    }
    const auto root = numbers_.find("root");
    if (root == numbers_.end()) return absl::InvalidArgumentError("no rule is named root");
    RETURN_IF_ERROR(builder_.status());
    return rules_[root->second].expr;
  }

 private:
  struct Rule {
    std::string_view name;
    Expr expr;
    size_t first_seen;
    bool defined = false;
  };

  absl::Status Error(size_t offset, std::string_view problem) const {
    return absl::InvalidArgumentError(
        absl::StrCat("at ", scanner_.LineAndColumn(offset), ": ", problem));
  }

  absl::Status DefinedTwice(size_t offset, std::string_view name) const {
    return Error(offset, absl::StrCat("a second definition of rule ", Excerpt(name)));
  }

  void SkipSpace() {
    for (scanner_.TakeWhile(absl::ascii_isspace); scanner_.Take("#");
         scanner_.TakeWhile(absl::ascii_isspace)) {
      scanner_.TakeWhile([](char byte) { return byte != '\n' && byte != '\r'; });
    }
  }

  // Also skips the space after it.
  bool TakeSymbol(std::string_view symbol) {
    if (!scanner_.Take(symbol)) return false;
    SkipSpace();
    return true;
  }

  std::string_view TakeName() {
    const std::string_view name = scanner_.TakeWhile(
        [](unsigned char byte) { return absl::ascii_isalnum(byte) || byte == '-' || byte == '_'; });
    SkipSpace();
    return name;
  }

  Rule& Named(std::string_view name, size_t offset) {
    const auto [number, is_new] = numbers_.try_emplace(name, rules_.size());
    if (is_new) rules_.push_back({name, builder_.NewRule(), offset});
    return rules_[number->second];
  }

  absl::Status Definition() {
    const size_t begin = scanner_.offset();
    if (scanner_.Sees(")")) return Error(begin, "unbalanced )");
    const std::string_view name = TakeName();
    if (name.empty()) return Error(begin, "expected a rule's name");
    if (!TakeSymbol("::=")) return Error(scanner_.offset(), "expected ::=");
    Rule& rule = Named(name, begin);
    if (std::exchange(rule.defined, true)) return DefinedTwice(begin, name);
    const Expr defined = rule.expr;
    ASSIGN_OR_RETURN(const Expr body, Alternatives(0));
    builder_.Define(defined, body);
    return absl::OkStatus();
  }

  // A rule goes on, over any number of lines, until the next one starts.
  bool AtEndOfSequence() {
    if (scanner_.at_end() || scanner_.Sees("|") || scanner_.Sees(")")) return true;
    const size_t begin = scanner_.offset();
    const bool defines = !TakeName().empty() && scanner_.Sees("::=");
    scanner_.Seek(begin);
    return defines;
  }

  absl::StatusOr<Expr> Alternatives(int depth) {
    std::vector<Expr> options;
    do {
      std::vector<Expr> items;
      while (builder_.Spend(2) && !AtEndOfSequence()) {
        ASSIGN_OR_RETURN(const Expr item, Item(depth));
        SkipSpace();
        ASSIGN_OR_RETURN(items.emplace_back(), Repeated(item));
      }
      RETURN_IF_ERROR(builder_.status());
      options.push_back(builder_.Concat(items));
    } while (TakeSymbol("|"));
    return builder_.Alt(options);
  }

  absl::StatusOr<Expr> Repeated(Expr item) {
    while (true) {
      const size_t begin = scanner_.offset();
      if (TakeSymbol("*")) {
        item = builder_.Star(item);
      } else if (TakeSymbol("+")) {
        item = builder_.Repeat(item, 1, kUnbounded);
      } else if (TakeSymbol("?")) {
        item = builder_.Optional(item);
      } else if (TakeSymbol("{")) {
        const std::optional<uint32_t> min = TakeCount();
        const bool comma = TakeSymbol(",");
        const std::optional<uint32_t> max = comma ? TakeCount() : min;
        if (!(min || max) || !TakeSymbol("}")) return Error(begin, "expected {m}, {m,} or {m,n}");
        if (min == kUnbounded || max == kUnbounded) return Error(begin, "the count is too large");
        if (max && min > max) return Error(begin, "the minimum is above the maximum");
        item = builder_.Repeat(item, min.value_or(0), max.value_or(kUnbounded));
      } else {
        return item;
      }
    }
  }

  std::optional<uint32_t> TakeCount() {
    const std::optional<uint32_t> count = scanner_.TakeNumber(10);
    SkipSpace();
    return count;
  }

  absl::StatusOr<Expr> Item(int depth) {
    const size_t begin = scanner_.offset();
    if (scanner_.Take("\"")) return Literal(begin);
    if (scanner_.Take("[")) return Class(begin);
    if (scanner_.Take(".")) return builder_.Chars(CodePointSet::All());
    if (scanner_.Take("<")) return Token(begin, /*negated=*/false);
    if (scanner_.Take("!<")) return Token(begin, /*negated=*/true);
    if (TakeSymbol("(")) {
      if (depth == kMaxNesting) {
        return Error(begin, absl::StrCat("groups nest more than ", kMaxNesting, " deep"));
      }
      ASSIGN_OR_RETURN(const Expr body, Alternatives(depth + 1));
      if (!scanner_.Take(")")) return Error(begin, "the group has no closing )");
      return body;
    }
    if (const std::string_view name = TakeName(); !name.empty()) return Named(name, begin).expr;
    scanner_.Seek(begin);
    scanner_.Next();
    return Error(begin, absl::StrCat("unexpected ", scanner_.Since(begin)));
  }

  absl::StatusOr<Expr> Literal(size_t begin) {
    std::string text;
    while (!scanner_.Take("\"")) {
      if (scanner_.at_end()) return Error(begin, "the literal has no closing \"");
      const size_t at = scanner_.offset();
      ASSIGN_OR_RETURN(const char32_t code_point, Character());
      if (code_point >= 0xD800 && code_point <= 0xDFFF) {
        return Error(at, "a surrogate is no character; write the whole code point with \\U");
      }
      AppendUtf8(code_point, text);
    }
    return builder_.Literal(text);
  }

  absl::StatusOr<Expr> Class(size_t begin) {
    const bool negated = scanner_.Take("^");
    std::vector<CodePointSet::Range> ranges;
    while (!scanner_.Take("]")) {
      if (scanner_.at_end()) return Error(begin, "the class has no closing ]");
      if (!builder_.Spend(2)) return builder_.status();
      const size_t item = scanner_.offset();
      ASSIGN_OR_RETURN(const char32_t first, Character());
      ranges.push_back({first, first});
      if (scanner_.Sees("-]") || !scanner_.Take("-") || scanner_.at_end()) continue;
      ASSIGN_OR_RETURN(ranges.back().last, Character());
      if (ranges.back().last < first) {
        return Error(item, absl::StrCat("bad range ", scanner_.Since(item)));
      }
    }
    const CodePointSet members(std::move(ranges));
    return builder_.Chars(negated ? members.Complement() : members);
  }

  absl::StatusOr<char32_t> Character() {
    const size_t begin = scanner_.offset();
    if (!scanner_.Take("\\")) return scanner_.Next();
    const char32_t letter = scanner_.Next();
    if (letter == 'n') return '\n';
    if (letter == 'r') return '\r';
    if (letter == 't') return '\t';
    if (letter < 0x80 && absl::ascii_ispunct(letter)) return letter;
    if (const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0) {
      const std::optional<uint32_t> code_point = scanner_.TakeNumber(16, digits, digits);
      if (code_point && *code_point <= kLastCodePoint) return *code_point;
    }
    return Error(begin, absl::StrCat("bad escape ", scanner_.Since(begin)));
  }

  // <[id]>, or a token's own spelling, such as <think>.
  absl::StatusOr<Expr> Token(size_t begin, bool negated) {
    const size_t bracket = scanner_.offset() - 1;
    std::optional<int32_t> token;
    if (scanner_.Take("[")) {
      const std::optional<uint32_t> id = scanner_.TakeNumber(10);
      if (!id || *id > INT32_MAX || !scanner_.Take("]>")) {
        return Error(begin, "expected a token's id, as in <[42]>");
      }
      token = *id;
    } else {
      scanner_.TakeWhile([](char byte) { return byte != '>' && byte != '\n'; });
      if (!scanner_.Take(">")) return Error(begin, "the token has no closing >");
      builder_.Spend(builder_.vocabulary().size() / 32);
      token = builder_.vocabulary().Find(scanner_.Since(bracket));
    }
    if (!token) {
      return Error(begin,
                   absl::StrCat("the model has no token ", Excerpt(scanner_.Since(bracket))));
    }
    const auto expr = negated ? builder_.TokenOtherThan(*token) : builder_.Token(*token);
    if (!expr.ok()) return Error(begin, expr.status().message());
    return *expr;
  }

  Scanner scanner_;
  Builder& builder_;
  std::vector<Rule> rules_;
  absl::flat_hash_map<std::string_view, size_t> numbers_;
};

}  // namespace

ExternalRule RegexRule(std::string name, std::string pattern) {
  return {std::move(name), [pattern = std::move(pattern)](Builder& builder) {
            return ParseRegex(pattern, builder);
          }};
}

ExternalRule TextWithoutRule(std::string name, std::string text) {
  return {std::move(name), [text = std::move(text)](Builder& builder) -> absl::StatusOr<Expr> {
            return builder.TextWithout(text);
          }};
}

absl::StatusOr<Expr> ParseGbnf(std::string_view text, std::span<const ExternalRule> external_rules,
                               Builder& builder) {
  if (!builder.Spend(text.size() / 2)) return builder.status();
  return GbnfParser(text, builder).Parse(external_rules);
}

}  // namespace pando::grammar
