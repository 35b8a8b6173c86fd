#include "text/tokenizer_spec.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <stdexcept>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "text/tokenizer_document.h"

namespace pando {
namespace {

// Far above any real tokenizer's. Each bounds how much a text can be made to cost, or to grow.
constexpr size_t kMaxSteps = 256;
constexpr size_t kMaxAddedTokenBytes = 4096;
constexpr size_t kMaxReplacementBytes = 16;
constexpr size_t kMaxTokensAround = 4096;

// A byte-level vocabulary spells a printable byte as itself, and the others, in order, as the
// characters from U+0100 on. Nothing if `token` has any other character.
std::optional<std::string> ByteLevelBytes(std::string_view token) {
  static constexpr auto kBytes = [] {
    std::array<int, 0x144> bytes;
    bytes.fill(-1);
    for (int byte = 0, next = 0x100; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      bytes[printable ? byte : next++] = byte;
    }
    return bytes;
  }();
  std::string bytes;
  while (!token.empty()) {
    const Utf8Character next = DecodeUtf8(token);
    if (next.code_point >= kBytes.size() || kBytes[next.code_point] < 0) return std::nullopt;
    bytes += static_cast<char>(kBytes[next.code_point]);
    token.remove_prefix(next.size);
  }
  return bytes;
}

const Json& Field(const Json& object, const char* name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

template <typename T>
T FieldOr(const Json& object, const char* name, const T& otherwise) {
  const Json& field = Field(object, name);
  return field.is_null() ? otherwise : field.get<T>();
}

std::string Text(const Json& object, const char* name) {
  return FieldOr<std::string>(object, name, "");
}

// Reports a problem by throwing, as the JSON library does; Read turns both kinds into a status.
class SpecReader {
 public:
  SpecReader(TokenizerDocument document, Json config)
      : document_(std::move(document)), config_(std::move(config)) {}

  absl::StatusOr<TokenizerSpec> Read() && {
    try {
      ReadModel();
      ReadAddedTokens();
      ReadSection("normalizer", "normalizers", &SpecReader::ReadNormalizer);
      ReadSection("pre_tokenizer", "pretokenizers", &SpecReader::ReadPreTokenizer);
      ReadSection("decoder", "decoders", &SpecReader::ReadDecoder);
      if (last_decoder_ == kNone) Unsupported("null");
      ReadSection("post_processor", "processors", &SpecReader::ReadPostProcessor);
      ReadConfig();
    } catch (const Json::exception& error) {
      const std::string_view reason = error.what();
      return absl::InvalidArgumentError(
          absl::StrCat(place_, " is malformed:", reason.substr(reason.find(']') + 1)));
    } catch (const std::runtime_error& error) {
      return absl::InvalidArgumentError(absl::StrCat(place_, " ", error.what()));
    }
    FillTables();
    return std::move(spec_);
  }

 private:
  // The decoder's steps, in the only order that has a meaning token by token.
  enum DecoderStep { kNone, kReplace, kByteFallback, kFuse, kStrip };
  using StepReader = void (SpecReader::*)(const std::string& type, const Json& step);

  [[noreturn]] static void Unsupported(const std::string& what) {
    throw std::runtime_error(what + " is not supported");
  }

  static void Limit(size_t count, size_t most, std::string_view things) {
    if (count > most) throw std::runtime_error(absl::StrCat("has more than ", most, " ", things));
  }

  const Json& Enter(const char* section) {
    place_ = absl::StrCat("tokenizer.json: ", section);
    return Field(document_.json, section);
  }

  void ReadSection(const char* section, const char* list, StepReader read) {
    ReadSteps(Enter(section), list, read);
  }

  void ReadSteps(const Json& step, const char* list, StepReader read) {
    if (step.is_null()) return;
    Limit(++steps_, kMaxSteps, "steps");
    const std::string type = step.at("type");
    if (type != "Sequence") return (this->*read)(type, step);
    for (const Json& inner : step.at(list)) ReadSteps(inner, list, read);
  }

  static int32_t TokenId(const Json& id) {
    if (id.is_number_integer() && id >= 0 && id <= kMaxTokenId) return id;
    throw std::runtime_error(absl::StrCat("has the token id ", DumpJson(id)));
  }

  int32_t Find(const std::string& token) const {
    for (const auto& [id, added] : added_) {
      if (added.text == token) return id;
    }
    const auto& vocabulary = document_.vocabulary;
    const auto found = std::ranges::find(vocabulary, token);
    if (token.empty() || found == vocabulary.end()) return kNoToken;
    return static_cast<int32_t>(found - vocabulary.begin());
  }

  static std::string LiteralPattern(const Json& step) {
    std::string pattern = Text(step.at("pattern"), "String");
    if (pattern.empty()) Unsupported("Replace with a regular expression");
    Limit(pattern.size(), kMaxAddedTokenBytes, "bytes in a pattern");
    return pattern;
  }

  static Spacing ReadMetaspace(const Json& step) {
    using enum Spacing::Prefix;
    Spacing spacing = {step.at("replacement"), kAlways};
    const std::string scheme = FieldOr<std::string>(step, "prepend_scheme", "always");
    if (scheme == "never" || !FieldOr(step, "add_prefix_space", true)) {
      spacing.prefix = kNever;
    } else if (scheme == "first") {
      spacing.prefix = kFirst;
    } else if (scheme != "always") {
      Unsupported("Metaspace with prepend_scheme " + scheme);
    }
    if (spacing.space.empty()) Unsupported("Metaspace with no replacement");
    Limit(spacing.space.size(), kMaxReplacementBytes, "bytes in a replacement");
    return spacing;
  }

  void ReadModel() {
    const Json& model = Enter("model");
    const std::string type = FieldOr<std::string>(model, "type", "BPE");
    if (type != "BPE") Unsupported(type);
    if (document_.vocabulary.empty() || !Field(model, "merges").is_array()) {
      throw std::runtime_error("must be BPE, with a vocab and merges");
    }
    if (FieldOr(model, "dropout", 0.0) != 0) Unsupported("dropout");
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!Text(model, affix).empty()) Unsupported(affix);
    }
    spec_.bpe.byte_fallback = FieldOr(model, "byte_fallback", false);
    spec_.bpe.ignore_merges = FieldOr(model, "ignore_merges", false);
    spec_.bpe.fuse_unknown = FieldOr(model, "fuse_unk", false);
    spec_.bpe.unknown = Find(Text(model, "unk_token"));
  }

  void AddToken(int32_t id, const Json& token) {
    const bool special = FieldOr(token, "special", false) || added_[id].special;
    added_[id] = {.id = id,
                  .text = token.at("content"),
                  .special = special,
                  .normalized = FieldOr(token, "normalized", !special),
                  .single_word = FieldOr(token, "single_word", false),
                  .lstrip = FieldOr(token, "lstrip", false),
                  .rstrip = FieldOr(token, "rstrip", false)};
    Limit(added_[id].text.size(), kMaxAddedTokenBytes, "bytes in an added token");
  }

  void ReadAddedTokens() {
    for (const Json& token : Enter("added_tokens")) AddToken(TokenId(token.at("id")), token);
  }

  void ReadNormalizer(const std::string& type, const Json& step) {
    using Kind = NormalizerStep::Kind;
    if (type == "NFC" || type == "NFKC") {
      spec_.normalizer.push_back({type == "NFC" ? Kind::kNfc : Kind::kNfkc});
    } else if (type == "Prepend") {
      spec_.normalizer.push_back({Kind::kPrepend, step.at("prepend")});
    } else if (type == "Replace") {
      spec_.normalizer.push_back({Kind::kReplace, step.at("content"), LiteralPattern(step)});
    } else {
      Unsupported(type);
    }
  }

  void ReadPreTokenizer(const std::string& type, const Json& step) {
    if (spec_.bpe.byte_level) Unsupported(type + " after ByteLevel");
    const bool is_first = pre_tokenizers_++ == 0;
    if (type == "ByteLevel") {
      spec_.bpe.byte_level = true;
      if (FieldOr(step, "add_prefix_space", true)) {
        if (!is_first) Unsupported("ByteLevel with add_prefix_space after another step");
        spec_.spacing.prefix = Spacing::Prefix::kAlways;
      }
      if (FieldOr(step, "use_regex", true)) spec_.splits.push_back({kByteLevelPattern});
    } else if (type == "Metaspace") {
      if (!is_first) Unsupported("Metaspace after another step");
      spec_.spacing = ReadMetaspace(step);
      const std::string space = EscapePattern(spec_.spacing.space);
      if (FieldOr(step, "split", true)) spec_.splits.push_back({space + "[^" + space + "]*"});
    } else if (type == "Digits") {
      spec_.splits.push_back({step.at("individual_digits").get<bool>() ? "\\p{N}" : "\\p{N}+"});
    } else if (type == "Split") {
      const std::string behavior = step.at("behavior");
      const bool drops_gaps = behavior == "Removed" && FieldOr(step, "invert", false);
      if (behavior != "Isolated" && !drops_gaps) Unsupported("Split with behavior " + behavior);
      const Json& pattern = step.at("pattern");
      spec_.splits.push_back(
          {FieldOr(pattern, "Regex", EscapePattern(Text(pattern, "String"))), !drops_gaps});
    } else {
      Unsupported(type);
    }
  }

  void ReadDecoder(const std::string& type, const Json& step) {
    const auto advance = [&](DecoderStep next) {
      if (next <= last_decoder_) Unsupported(type + " at this place in the sequence");
      last_decoder_ = next;
    };
    if ((type == "ByteLevel") != spec_.bpe.byte_level) {
      Unsupported(type + (spec_.bpe.byte_level ? " with" : " without") +
                  " a ByteLevel pre_tokenizer");
    } else if (type == "ByteLevel") {
      advance(kStrip);
    } else if (type == "Replace") {
      advance(kReplace);
      replacements_.emplace_back(LiteralPattern(step), step.at("content"));
      Limit(replacements_.back().second.size(), kMaxReplacementBytes, "bytes in a replacement");
    } else if (type == "Metaspace") {
      advance(kReplace);
      const Spacing spacing = ReadMetaspace(step);
      replacements_.emplace_back(spacing.space, " ");
      spec_.strips_leading_space = spacing.prefix != Spacing::Prefix::kNever;
    } else if (type == "ByteFallback") {
      advance(kByteFallback);
      decodes_byte_tokens_ = true;
    } else if (type == "Fuse") {
      advance(kFuse);
    } else if (type == "Strip") {
      if (last_decoder_ != kFuse || step.at("content") != " " || step.at("start") > 1 ||
          step.at("stop") != 0) {
        Unsupported("Strip, other than of one leading space after Fuse,");
      }
      advance(kStrip);
      spec_.strips_leading_space = step.at("start") == 1;
    } else {
      Unsupported(type);
    }
  }

  void ReadPostProcessor(const std::string& type, const Json& step) {
    if (type == "ByteLevel") return;  // It only trims offsets.
    if (type != "TemplateProcessing") Unsupported(type);
    std::vector<int32_t> before;
    std::vector<int32_t>* side = &before;
    for (const Json& piece : step.at("single")) {
      if (piece.contains("Sequence")) {
        side = &spec_.end_tokens;
        continue;
      }
      const std::string name = piece.at("SpecialToken").at("id");
      for (const Json& id : step.at("special_tokens").at(name).at("ids")) {
        side->push_back(TokenId(id));
        Limit(side->size(), kMaxTokensAround, "tokens to put around a text");
      }
    }
    spec_.start_tokens.insert(spec_.start_tokens.begin(), before.begin(), before.end());
  }

  // Of each, the token that Find gives.
  void MarkSpecial(absl::flat_hash_set<std::string> texts) {
    texts.erase("");
    for (auto& [id, token] : added_) token.special |= texts.erase(token.text) > 0;
    for (int32_t id = 0; !texts.empty() && id < std::ssize(document_.vocabulary); ++id) {
      const std::string& text = document_.vocabulary[id];
      if (texts.erase(text) == 0) continue;
      Limit(text.size(), kMaxAddedTokenBytes, "bytes in an added token");
      added_.try_emplace(id, AddedToken{id, text}).first->second.special = true;
    }
  }

  // A token is named by its text, by an object with its "content", or by its id.
  std::string Spelling(const Json& token) const {
    if (token.is_null() || token.is_object()) return Text(token, "content");
    if (!token.is_number()) return token;
    const int32_t id = TokenId(token);
    return added_.contains(id) ? added_.at(id).text : "";
  }

  void ReadConfig() {
    place_ = "tokenizer_config.json";
    for (const auto& [key, token] : Field(config_, "added_tokens_decoder").items()) {
      int64_t id = 0;
      AddToken(TokenId(absl::SimpleAtoi(key, &id) ? Json(id) : Json(key)), token);
    }
    absl::flat_hash_set<std::string> special;
    for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const Json& token : Field(config_, list)) special.insert(Spelling(token));
    }
    for (const std::string kind : {"bos", "eos", "unk", "pad", "sep", "cls", "mask"}) {
      const std::string name = kind + "_token";
      const std::string text = Spelling(Field(config_, name.c_str()));
      if (text.empty()) continue;
      spec_.named_tokens.emplace_back(name, text);
      if (kind == "bos" || kind == "eos") special.insert(text);
      if (kind == "eos") spec_.eos_token = Find(text);
    }
    MarkSpecial(std::move(special));
  }

  void FillTables() {
    std::vector<std::string>& vocabulary = spec_.bpe.vocabulary;
    vocabulary = std::move(document_.vocabulary);
    spec_.bpe.merges = std::move(document_.merges);
    if (!added_.empty() && added_.rbegin()->first >= std::ssize(vocabulary)) {
      vocabulary.resize(added_.rbegin()->first + 1);
    }
    std::map<std::string, char> byte_tokens;
    for (int byte = 0; decodes_byte_tokens_ && byte < 256; ++byte) {
      byte_tokens[ByteTokenName(byte)] = static_cast<char>(byte);
    }
    spec_.token_bytes.reserve(vocabulary.size());
    for (std::string& token : vocabulary) {
      if (spec_.bpe.byte_level) {
        const std::optional<std::string> bytes = ByteLevelBytes(token);
        spec_.token_bytes.push_back(bytes.value_or(token));
        token = bytes.value_or("");
      } else if (const auto byte = byte_tokens.find(token); byte != byte_tokens.end()) {
        spec_.token_bytes.emplace_back(1, byte->second);
      } else {
        spec_.token_bytes.push_back(absl::StrReplaceAll(token, replacements_));
      }
    }
    for (auto& [id, token] : added_) {
      if (byte_tokens.contains(token.text)) continue;
      spec_.token_bytes[id] = absl::StrReplaceAll(token.text, replacements_);
      token.markup = (token.text.starts_with('<') && token.text.ends_with('>')) ||
                     (token.text.starts_with('[') && token.text.ends_with(']'));
      // Or merges could build, from a message's text, the token that it may not spell.
      if ((token.special || token.markup) && token.text.size() > 1) vocabulary[id] = "";
      spec_.added_tokens.push_back(std::move(token));
    }
  }

  TokenizerDocument document_;
  Json config_;
  TokenizerSpec spec_;
  std::string place_;  // What is being read, for errors.
  std::map<int32_t, AddedToken> added_;
  size_t steps_ = 0;
  int pre_tokenizers_ = 0;
  DecoderStep last_decoder_ = kNone;
  std::vector<std::pair<std::string, std::string>> replacements_;
  bool decodes_byte_tokens_ = false;
};

}  // namespace

absl::StatusOr<TokenizerSpec> ReadTokenizerSpec(const TextFiles& files) {
  absl::StatusOr<TokenizerDocument> document = ParseTokenizerDocument(files.tokenizer);
  RETURN_IF_ERROR(WithContext(document.status(), "tokenizer.json"));
  absl::StatusOr<Json> config =
      ParseJson(files.tokenizer_config.empty() ? "{}" : files.tokenizer_config);
  RETURN_IF_ERROR(WithContext(config.status(), "tokenizer_config.json"));
  return SpecReader(*std::move(document), *std::move(config)).Read();
}

}  // namespace pando
