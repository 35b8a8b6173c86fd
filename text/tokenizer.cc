#include "text/tokenizer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "text/stretches.h"
#include "text/token_cache.h"
#include "text/tokenizer_document.h"
#include "text/tokenizer_spec.h"
#include "text/traced_string.h"
#include "text/unicode.h"

namespace pando {
namespace {

constexpr size_t kMaxGrowth = 32;  // NFKC alone can give 11 bytes for one.

TokenizerSpec ByteTokenizerSpec() {
  TokenizerSpec spec;
  spec.bpe.byte_level = true;
  for (int byte = 0; byte < 256; ++byte) spec.token_bytes.emplace_back(1, static_cast<char>(byte));
  spec.bpe.vocabulary = spec.token_bytes;
  spec.named_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
  for (const auto& [name, text] : spec.named_tokens) {
    spec.added_tokens.push_back({static_cast<int32_t>(spec.token_bytes.size()), text, true});
    spec.token_bytes.push_back(text);
  }
  spec.start_tokens = {spec.added_tokens[0].id};
  spec.eos_token = spec.added_tokens[1].id;
  return spec;
}

absl::Status MakePlaceholder(std::optional<int32_t> id, std::string_view spelling,
                             TokenizerSpec& spec) {
  if (!id) return absl::OkStatus();
  if (*id > kMaxTokenId) {
    return absl::InvalidArgumentError(absl::StrCat("config.json gives ", spelling, " the id ", *id,
                                                   ", but the largest is ", kMaxTokenId));
  }
  if (std::ranges::count(spec.start_tokens, *id) + std::ranges::count(spec.end_tokens, *id) > 0) {
    return absl::InvalidArgumentError(absl::StrCat("config.json gives ", spelling, " the id ", *id,
                                                   ", which the tokenizer adds to every text"));
  }
  std::vector<AddedToken>& added = spec.added_tokens;
  // Where a checkpoint's tokenizer and config.json disagree on the id, the model knows the latter.
  auto token = std::ranges::find(added, spelling, &AddedToken::text);
  if (token == added.end()) token = std::ranges::find(added, *id, &AddedToken::id);
  if (token == added.end()) token = added.insert(token, {.text = std::string(spelling)});
  token->id = *id;
  if (*id >= std::ssize(spec.token_bytes)) spec.token_bytes.resize(*id + 1);
  spec.token_bytes[*id] = token->text;
  for (AddedToken& each : added) each.special |= each.id == *id;
  if (*id < std::ssize(spec.bpe.vocabulary)) spec.bpe.vocabulary[*id] = "";
  return absl::OkStatus();
}

TracedString Prepend(std::string_view prefix, const TracedString& text) {
  if (text.empty()) return text;
  TracedString out(prefix, text.OriginAt(0));
  out.Append(text);
  return out;
}

// It gives up once the result is longer than `most`.
TracedString Replace(const TracedString& text, std::string_view from, std::string_view to,
                     size_t most = SIZE_MAX) {
  TracedString out;
  size_t done = 0;
  for (size_t at;
       out.size() <= most && (at = text.text().find(from, done)) != std::string_view::npos;) {
    out.Append(text, done, at);
    out.Append(to, text.OriginAt(at));
    done = at + from.size();
  }
  out.Append(text, done, text.size());
  return out;
}

absl::StatusOr<TracedString> Normalize(std::span<const NormalizerStep> steps, TracedString text,
                                       bool prepend) {
  using enum NormalizerStep::Kind;
  const size_t most = kMaxGrowth * (text.size() + 2);
  for (const NormalizerStep& step : steps) {
    if (step.kind == kNfc || step.kind == kNfkc) text = Compose(text, step.kind == kNfkc);
    if (step.kind == kPrepend && prepend) text = Prepend(step.content, text);
    if (step.kind == kReplace) text = Replace(text, step.pattern, step.content, most);
    if (text.size() > most) {
      return absl::InvalidArgumentError(absl::StrCat(
          "tokenizer.json: the normalizer makes a text more than ", kMaxGrowth, " times as long"));
    }
  }
  return text;
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(TokenizerSpec read)
      : spec(std::move(read)),
        bpe(std::move(spec.bpe)),
        cutter(spec.splits, bpe),
        special(spec.token_bytes.size()) {}

  absl::Status IndexAddedTokens() {
    for (AddedToken& token : std::exchange(spec.added_tokens, {})) {
      special[token.id] = token.special;
      if (token.normalized) {
        ASSIGN_OR_RETURN(const TracedString text,
                         Normalize(spec.normalizer, TracedString(token.text), true));
        token.text = text.text();
      }
      (token.normalized ? normalized_tokens : raw_tokens).Add(std::move(token));
    }
    return absl::OkStatus();
  }

  TokenizerSpec spec;  // Less what was moved into the members below.
  Bpe bpe;
  StretchCutter cutter;
  std::vector<bool> special;
  AddedTokenFinder raw_tokens;
  AddedTokenFinder normalized_tokens;
  std::vector<Splitter> splitters;
};

// One text's way through the steps: cut out added tokens, normalize what lies between, cut out the
// rest of them, split into words and merge. A byte's origin is the index of its span.
class Tokenizer::Encoder {
 public:
  // A raw prompt has no spans.
  Encoder(const Parts& parts, std::span<Span> spans, bool continues, const TokenMemo* memo)
      : parts_(parts), spans_(spans), continues_(continues), memo_(memo) {}

  absl::StatusOr<std::vector<int32_t>> Encode(const TracedString& text) && {
    size_t begin = 0;
    for (const TracedString::Run& run : text.runs()) {
      if (!IsValidUtf8(text.text().substr(begin, run.end - begin))) {
        return absl::InvalidArgumentError("the text is not valid UTF-8");
      }
      begin = run.end;
    }
    split_steps_ = Splitter::StepsFor(text.size());
    RETURN_IF_ERROR(CutOut(parts_.raw_tokens, text, &Encoder::EncodeRaw));
    EnterSpan(static_cast<int>(spans_.size()));
    return std::move(tokens_);
  }

 private:
  absl::Status CutOut(const AddedTokenFinder& finder, const TracedString& text,
                      absl::Status (Encoder::*encode_between)(TracedString)) {
    const auto allowed = [&](const AddedToken& token, size_t offset) {
      if (spans_.empty()) return true;
      for (const TracedString::Run& run : text.RunsIn(offset, offset + token.text.size())) {
        const Span& span = spans_[run.origin];
        if (span.is_content() && (token.special || (token.markup && !span.by_model))) return false;
      }
      return true;
    };
    for (size_t done = 0; done < text.size();) {
      const auto match = finder.Find(text.text(), done, allowed);
      const size_t end = match ? match->begin : text.size();
      if (end > done) RETURN_IF_ERROR((this->*encode_between)(text.Slice(done, end)));
      if (!match) break;
      Emit(match->id, text, match->spelled_at);
      done = match->end;
    }
    return absl::OkStatus();
  }

  absl::Status EncodeRaw(TracedString text) {
    const bool prepend = !(continues_ && tokens_.empty());
    ASSIGN_OR_RETURN(text, Normalize(parts_.spec.normalizer, std::move(text), prepend));
    return CutOut(parts_.normalized_tokens, text, &Encoder::EncodeNormalized);
  }

  absl::Status EncodeNormalized(TracedString text) {
    using enum Spacing::Prefix;
    const Spacing& spacing = parts_.spec.spacing;
    if (spacing.space != " ") text = Replace(text, " ", spacing.space);
    const bool prefixed =
        tokens_.empty() ? spacing.prefix != kNever && !continues_ : spacing.prefix == kAlways;
    if (prefixed && !text.text().starts_with(spacing.space)) text = Prepend(spacing.space, text);
    for (size_t done = 0; done < text.size();) {
      const std::string_view rest = text.text().substr(done);
      const std::string_view stretch =
          memo_ == nullptr ? rest : rest.substr(0, parts_.cutter.FirstStretch(rest));
      ASSIGN_OR_RETURN(const TokenCache::Tokens tokens, EncodeStretch(stretch));
      for (const auto [token, begin] : *tokens) Emit(token, text, done + begin);
      done += stretch.size();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TokenCache::Tokens> EncodeStretch(std::string_view stretch) {
    std::string key;
    if (memo_ != nullptr) {
      key = memo_->KeyOf(stretch);
      if (TokenCache::Tokens known = memo_->cache().Find(key)) return known;
    }
    auto tokens = std::make_shared<std::vector<TokenCache::Token>>();
    RETURN_IF_ERROR(EncodePiece(stretch, stretch, parts_.splitters, *tokens));
    if (memo_ != nullptr) {
      tokens->shrink_to_fit();
      memo_->cache().Store(std::move(key), tokens);
    }
    return tokens;
  }

  absl::Status EncodePiece(std::string_view stretch, std::string_view piece,
                           std::span<const Splitter> splitters,
                           std::vector<TokenCache::Token>& tokens) {
    if (!splitters.empty()) {
      return splitters.front().Split(piece, split_steps_, [&](std::string_view smaller) {
        return EncodePiece(stretch, smaller, splitters.subspan(1), tokens);
      });
    }
    parts_.bpe.Encode(piece, scratch_);
    const auto offset = static_cast<uint32_t>(piece.data() - stretch.data());
    for (const auto [token, begin] : scratch_.pieces) tokens.push_back({token, offset + begin});
    return absl::OkStatus();
  }

  void Emit(int32_t token, const TracedString& text, size_t offset) {
    if (!spans_.empty()) EnterSpan(text.OriginAt(offset));
    tokens_.push_back(token);
  }

  // Closes the spans before `index`.
  void EnterSpan(int index) {
    for (; span_ < index; ++span_) {
      spans_[span_].token_begin = span_ == 0 ? 0 : spans_[span_ - 1].token_end;
      spans_[span_].token_end = static_cast<int>(tokens_.size());
    }
  }

  const Parts& parts_;
  std::span<Span> spans_;
  bool continues_;
  const TokenMemo* memo_;
  int span_ = 0;
  int64_t split_steps_ = 0;
  Bpe::Scratch scratch_;
  std::vector<int32_t> tokens_;
};

absl::StatusOr<std::shared_ptr<const Tokenizer>> Tokenizer::Create(const TextFiles& files) {
  ASSIGN_OR_RETURN(TokenizerSpec spec, files.tokenizer.empty()
                                           ? absl::StatusOr<TokenizerSpec>(ByteTokenizerSpec())
                                           : ReadTokenizerSpec(files));
  RETURN_IF_ERROR(MakePlaceholder(files.placeholders.image, "<image>", spec));
  RETURN_IF_ERROR(MakePlaceholder(files.placeholders.video, "<video>", spec));
  auto parts = std::make_unique<Parts>(std::move(spec));
  RETURN_IF_ERROR(parts->IndexAddedTokens());
  for (const SplitRule& rule : parts->spec.splits) {
    absl::StatusOr<Splitter> splitter = Splitter::Create(rule, !IsFamiliar(rule));
    RETURN_IF_ERROR(WithContext(splitter.status(), "tokenizer.json"));
    parts->splitters.push_back(*std::move(splitter));
  }
  return std::shared_ptr<const Tokenizer>(new Tokenizer(std::move(parts)));
}

Tokenizer::Tokenizer(std::unique_ptr<const Parts> parts) : parts_(std::move(parts)) {}
Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::vector<int32_t>> Tokenizer::Encode(std::string_view text,
                                                       bool add_special_tokens,
                                                       const TokenMemo* memo) const {
  ASSIGN_OR_RETURN(std::vector<int32_t> tokens,
                   Encoder(*parts_, {}, /*continues=*/false, memo).Encode(TracedString(text)));
  if (add_special_tokens) {
    const TokenizerSpec& spec = parts_->spec;
    tokens.insert(tokens.begin(), spec.start_tokens.begin(), spec.start_tokens.end());
    tokens.insert(tokens.end(), spec.end_tokens.begin(), spec.end_tokens.end());
  }
  return tokens;
}

absl::StatusOr<std::vector<int32_t>> Tokenizer::EncodeContinuation(std::string_view text) const {
  return Encoder(*parts_, {}, /*continues=*/true, nullptr).Encode(TracedString(text));
}

absl::StatusOr<std::vector<int32_t>> Tokenizer::EncodeSpans(std::span<Span> spans,
                                                            const TokenMemo* memo) const {
  TracedString text;
  for (int i = 0; i < std::ssize(spans); ++i) text.Append(spans[i].text, i);
  return Encoder(*parts_, spans, /*continues=*/false, memo).Encode(text);
}

std::string Tokenizer::Decode(std::span<const int32_t> tokens, const DecodeOptions& options) const {
  std::string bytes;
  for (const int32_t token : tokens) {
    if (!options.skip_special_tokens || !IsSpecial(token)) bytes += TokenBytes(token);
  }
  if (options.starts_text && strips_leading_space() && bytes.starts_with(' ')) bytes.erase(0, 1);
  return ToValidUtf8(bytes);
}

std::string_view Tokenizer::TokenBytes(int32_t token) const {
  if (token < 0 || token >= size()) return {};
  return parts_->spec.token_bytes[token];
}

bool Tokenizer::IsSpecial(int32_t token) const {
  return token >= 0 && token < size() && parts_->special[token];
}

int32_t Tokenizer::size() const { return static_cast<int32_t>(parts_->special.size()); }

std::optional<int32_t> Tokenizer::eos_token() const {
  if (parts_->spec.eos_token == kNoToken) return std::nullopt;
  return parts_->spec.eos_token;
}

std::span<const std::pair<std::string, std::string>> Tokenizer::named_tokens() const {
  return parts_->spec.named_tokens;
}

std::span<const int32_t> Tokenizer::start_tokens() const { return parts_->spec.start_tokens; }

bool Tokenizer::strips_leading_space() const { return parts_->spec.strips_leading_space; }

}  // namespace pando
