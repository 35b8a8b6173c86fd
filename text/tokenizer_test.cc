#include "text/tokenizer.h"

#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "text/test_tokenizers.h"

namespace pando {
namespace {

std::string Changed(std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(kSmallTokenizer, {{from, to}});
}

TEST(Tokenizer, RawPromptsSpellSpecialTokens) {
  const auto tokenizer = MakeTokenizer(kSmallTokenizer);
  EXPECT_EQ(*tokenizer->Encode("ab abé</s>ab", true), (Tokens{1, 8, 8, 14, 15, 2, 7}));
  EXPECT_EQ(*tokenizer->Encode("", true), Tokens{1});
  EXPECT_EQ(*tokenizer->Encode("", false), Tokens{});
  EXPECT_EQ(tokenizer->eos_token(), 2);
}

TEST(Tokenizer, ContinuationGetsNoLeadingSpace) {
  const auto tokenizer = MakeTokenizer(kSmallTokenizer);
  EXPECT_EQ(*tokenizer->EncodeContinuation("ab"), Tokens{7});
  EXPECT_EQ(*tokenizer->EncodeContinuation(" ab"), Tokens{8});
  EXPECT_EQ(tokenizer->Decode(Tokens{8}), "ab");
  EXPECT_EQ(tokenizer->Decode(Tokens{8}, {.starts_text = false}), " ab");
}

TEST(Tokenizer, ContentCannotSpellASpecialTokenEvenInPartOrByMerges) {
  std::array<Span, 4> spans = {{{"<s>"}, {"<s>", 0}, {"<s"}, {">", 1}}};
  EXPECT_EQ(*MakeTokenizer(kSmallTokenizer)->EncodeSpans(spans), (Tokens{1, 10, 13, 10, 13}));
}

TEST(Tokenizer, ContentCannotSpellASpecialTokenThroughTheNormalizer) {
  const auto tokenizer = MakeTokenizer(absl::StrReplaceAll(
      kSmallTokenizer, {{R"("normalizer": null)", R"("normalizer": {"type": "NFKC"})"},
                        {R"("special": true)", R"("special": true, "normalized": true)"}}));
  std::array<Span, 2> spans = {{{"＜s＞"}, {"＜s＞", 0}}};
  EXPECT_EQ(*tokenizer->EncodeSpans(spans), (Tokens{1, 10, 13}));
}

TEST(Tokenizer, TokensCrossSpansAndBelongWhereTheyStart) {
  std::array<Span, 5> spans = {{{"<s> a"}, {"b", 0}, {"", 1}, {"aac", 2}, {"</s>"}}};
  EXPECT_EQ(*MakeTokenizer(kSmallTokenizer)->EncodeSpans(spans), (Tokens{1, 8, 9, 6, 2}));
  std::vector<int> bounds;
  for (const Span& span : spans) bounds.insert(bounds.end(), {span.token_begin, span.token_end});
  EXPECT_EQ(bounds, (std::vector{0, 2, 2, 2, 2, 2, 2, 4, 4, 5}));
}

TEST(Tokenizer, MarkJoinsItsBaseAcrossSpans) {
  const auto tokenizer =
      MakeTokenizer(Changed(R"("normalizer": null)", R"("normalizer": {"type": "NFC"})"));
  std::array<Span, 2> spans = {{{"e"}, {"\u0301a", 0}}};
  EXPECT_EQ(*tokenizer->EncodeSpans(spans), (Tokens{3, 14, 15, 4}));
  EXPECT_EQ(spans[1].token_begin, 3);
}

TEST(Tokenizer, UnknownIdsDecodeToNothing) {
  const auto tokenizer = MakeTokenizer(kSmallTokenizer);
  EXPECT_EQ(tokenizer->size(), 19);
  EXPECT_EQ(tokenizer->Decode(Tokens{-1, 4, 19, 1, INT32_MAX}), "a<s>");
  EXPECT_EQ(tokenizer->Decode(Tokens{1, 8, 14}, {.skip_special_tokens = true}), "ab\uFFFD");
}

TEST(Tokenizer, WithoutFilesEachByteIsAToken) {
  const auto tokenizer = MakeTokenizer();
  EXPECT_EQ(*tokenizer->Encode("aé</s>", true), (Tokens{256, 'a', 0xC3, 0xA9, 257}));
  EXPECT_EQ(tokenizer->size(), 258);
  EXPECT_EQ(tokenizer->eos_token(), 257);
}

TEST(Tokenizer, InvalidUtf8IsRefused) {
  EXPECT_TRUE(absl::IsInvalidArgument(MakeTokenizer()->Encode("a\xFF", true).status()));
}

// Quadratic work on these would take hours.
TEST(Tokenizer, MegabyteRunsAreEncoded) {
  const auto tokenizer =
      MakeTokenizer(Changed(R"("normalizer": null)", R"("normalizer": {"type": "NFC"})"));
  EXPECT_EQ(*tokenizer->EncodeContinuation(std::string(1 << 20, 'a')), Tokens(1 << 19, 9));
  std::string marks;
  for (int i = 0; i < 1 << 18; ++i) marks += "\u0301\u0316";
  EXPECT_EQ(*tokenizer->EncodeContinuation(marks), Tokens(1 << 19, 0));
}

TEST(Tokenizer, ThreadsShareOne) {
  const auto tokenizer = MakeTokenizer(Changed(R"("split": false)", R"("split": true)"));
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 500; ++i) {
        EXPECT_EQ(*tokenizer->Encode("ab aa", false), (Tokens{8, 3, 9}));
      }
    });
  }
}

TEST(Tokenizer, RunawayTokenizersAreStopped) {
  const auto normalizers = [](int count, std::string_view step) {
    return Changed(R"("normalizer": null)",
                   absl::StrCat(R"("normalizer": {"type": "Sequence", "normalizers": [)",
                                absl::StrJoin(std::vector(count, step), ","), "]}"));
  };
  const auto split = [](std::string_view pattern) {
    return Changed(R"("Metaspace")", absl::StrCat(R"("Split", "behavior": "Isolated", )",
                                                  R"("pattern": {"Regex": ")", pattern, "\"}"));
  };
  const std::string long_text = absl::StrCat("\"", std::string(5000, 'x'), "\"");
  const std::pair<std::string, std::string_view> cases[] = {
      {normalizers(64, R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})"),
       "32 times as long"},
      {normalizers(999, R"({"type": "NFC"})"), "more than 256 steps"},
      {split(R"((a|a){20}\\d|.)"), "cannot split"},
      {split(R"((a|a){20}\\d)"), "cannot split"},
      {Changed(R"("word")", long_text), "4096 bytes in an added token"},
      {Changed(R"("replacement": "▁")", R"("replacement": )" + long_text), "in a replacement"},
      {Changed(R"("ids": [1])",
               absl::StrCat(R"("ids": [)", absl::StrJoin(std::vector(5000, 1), ","), "]")),
       "tokens to put around a text"},
  };
  for (const auto& [json, message] : cases) {
    const auto tokenizer = Tokenizer::Create({json});
    const absl::Status status = tokenizer.ok()
                                    ? (*tokenizer)->Encode(std::string(50'000, 'a'), true).status()
                                    : tokenizer.status();
    EXPECT_TRUE(absl::StrContains(status.message(), message)) << message << ": " << status;
  }
  EXPECT_FALSE(Tokenizer::Create({.placeholders = {.image = 1 << 22}}).ok());
}

TEST(Tokenizer, WhatIsUnsupportedOrMalformedIsNamed) {
  const std::string_view cases[][3] = {
      {R"("BPE")", R"("Unigram")", "model Unigram is not supported"},
      {R"("dropout": null)", R"("dropout": 0.1)", "dropout is not supported"},
      {R"("dropout": null)", R"("end_of_word_suffix": "</w>")", "end_of_word_suffix"},
      {R"("normalizer": null)", R"("normalizer": {"type": "Lowercase"})", "normalizer Lowercase"},
      {R"("Metaspace")", R"("Whitespace")", "pre_tokenizer Whitespace"},
      {R"("Metaspace")", R"("Split", "behavior": "Contiguous")", "behavior Contiguous"},
      {R"("Metaspace")", R"("Split", "behavior": "Isolated", "pattern": {"Regex": "a("})", "a("},
      {R"("TemplateProcessing")", R"("BertProcessing")", "post_processor BertProcessing"},
      {R"("Fuse")", R"("WordPiece")", "decoder WordPiece"},
      {R"("start": 1)", R"("start": 2)", "decoder Strip"},
      {R"("String")", R"("Regex")", "regular expression"},
      {R"("a a")", R"("a z")", R"("z", which is not in model.vocab)"},
      {R"("a a")", R"(["a"])", "two tokens"},
      {R"("c": 6)", R"("c": 99999999999)", R"(the id of "c")"},
      {R"("id": 17)", R"("id": -1)", "added_tokens has the token id -1"},
      {R"("content": "word")", R"("content": 5)", "added_tokens is malformed"},
      {"}}}", "", "invalid JSON"},
      {kSmallTokenizer, "[]", "must be BPE"},
  };
  for (const auto& [from, to, message] : cases) {
    const absl::Status status = Tokenizer::Create({Changed(from, to)}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status) && absl::StrContains(status.message(), message) &&
                status.message().starts_with("tokenizer.json"))
        << to << " gave " << status;
  }
}

}  // namespace
}  // namespace pando
