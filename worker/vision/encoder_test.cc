#include "worker/vision/encoder.h"

#include <array>
#include <string>

#include "absl/log/check.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"

namespace pando {
namespace {

constexpr float kNewline = -7;
// Two tiles of one pixel, and five tokens of one float.
constexpr int64_t kPictureBytes = 2 * 3 + 5 * sizeof(float);

template <typename Condition>
void Await(const Condition& condition) {
  for (int tries = 0; !condition(); ++tries) {
    CHECK_LT(tries, 50'000) << "waited in vain";
    absl::SleepFor(absl::Milliseconds(1));
  }
}

// A file is two characters, each a tile's level. "!!" is corrupt, and one that ends with "~"
// takes for ever. A clip starts with a capital.
absl::StatusOr<DecodedMedia> Decode(const Media& media, const std::atomic<bool>& cancelled) {
  if (*media.bytes == "!!") return absl::InvalidArgumentError("corrupt");
  if (media.bytes->ends_with("~")) {
    Await([&] { return cancelled.load(); });
    return absl::CancelledError("");
  }
  DecodedMedia decoded = {.video = media.kind == Media::Kind::kVideo,
                          .rows_per_tile = 2,
                          .rows = {0, 2, DecodedMedia::kNewlineRow, 1, 3}};
  for (const char level : *media.bytes) decoded.tiles.emplace_back(3, level);
  for (int level = 0; level < 256; ++level) decoded.levels[0][level] = static_cast<float>(level);
  return decoded;
}

std::vector<float> Expected(float first, float second) {
  return {first, second, kNewline, -first, -second};
}

class EncoderTest : public testing::Test {
 protected:
  void Start(EncoderOptions options = {}) {
    options.tower = {.stage_tokens = {2, 3, 1},
                     .tile_size = 1,
                     .tile_rows = 2,
                     .frame_rows = 2,
                     .hidden = 1,
                     .newline = {kNewline}};
    options.decode = Decode;
    options.on_decoded = [this] { ++decoded_; };
    encoder_ = std::make_unique<Encoder>(std::move(options));
  }

  absl::StatusOr<std::shared_ptr<Pictures>> Accept(const std::string& file) {
    return encoder_->Accept(
        "",
        {{.media = {.kind = file[0] >= 'A' && file[0] <= 'Z' ? Media::Kind::kVideo
                                                             : Media::Kind::kImage,
                    .bytes = std::make_shared<const std::string>(file)},
          .description = {.tokens = 5, .tiles = 2, .digest = {static_cast<uint8_t>(file[0])}}}});
  }
  std::unique_ptr<PictureRows> Claim(const std::string& file) {
    return requests_.emplace_back(Accept(file).value())->Claim(0);
  }
  void AwaitDecoded(int count) {
    Await([&] { return decoded_ == count; });
  }

  // A tower whose two rows are a tile's level and its negative. Returns the cost.
  int Step(int rows) {
    EncodePlan plan;
    const int cost = encoder_->Plan(rows, plan);
    if (plan.empty()) return cost;
    if (plan.first_stage == 0) level_ = plan.pixels.at(0);
    encoder_->Finish(plan.end_stage == 3 ? std::vector{level_, -level_} : std::vector<float>());
    return cost;
  }
  std::vector<float> Rows(PictureRows& claim) {
    Await([&] { return Step(100) == 0 && claim.Ready().value(); });
    std::vector<float> rows;
    claim.Append(0, 3, rows);
    claim.Append(3, 2, rows);
    return rows;
  }

  std::atomic<int> decoded_ = 0;
  float level_ = 0;
  std::unique_ptr<Encoder> encoder_;
  std::vector<std::shared_ptr<Pictures>> requests_;
};

TEST_F(EncoderTest, StagesKeepWithinTheBudgetButOneAlwaysRuns) {
  Start();
  const auto claim = Claim("ab");
  AwaitDecoded(1);
  EXPECT_EQ((std::vector{Step(4), Step(4), Step(0), Step(1)}), (std::vector{2, 4, 2, 3}));
  EXPECT_FALSE(claim->Ready().value());
  EXPECT_EQ(Rows(*claim), Expected('a', 'b'));
}

TEST_F(EncoderTest, ClaimsShareTheWorkAndItOutlastsTheFirst) {
  Start();
  auto first = Claim("ab");
  const auto second = Claim("ab");
  first = nullptr;
  EXPECT_EQ(Rows(*second), Expected('a', 'b'));
  EXPECT_EQ(encoder_->Stats().decoded_pictures, 1);
  EXPECT_EQ(encoder_->Stats().encoded_tiles, 2);
}

TEST_F(EncoderTest, DroppingTheLastClaimEndsTheDecoding) {
  Start({.threads = 1});
  auto endless = Claim("~~");
  const auto next = Claim("ab");
  Await([&] { return encoder_->Stats().decoded_pictures == 1; });
  endless = nullptr;
  EXPECT_EQ(Rows(*next), Expected('a', 'b'));
}

TEST_F(EncoderTest, SlowClipsLeavePicturesAThreadAndRoom) {
  for (const int64_t fitting : {1, 10}) {
    requests_.clear();
    Start({.threads = 2, .work_bytes = fitting * kPictureBytes});
    const std::array clips = {Claim("A~"), Claim("B~"), Claim("C~")};
    EXPECT_EQ(Rows(*Claim("ab")), Expected('a', 'b'));
    EXPECT_EQ(encoder_->Stats().decoded_pictures, 2);
  }
}

TEST_F(EncoderTest, APicturePassesAClipBetweenFrames) {
  Start({.threads = 1});
  const auto clip = Claim("AB");
  const auto picture = Claim("ab");
  AwaitDecoded(2);
  for (int tile = 0; tile < 3; ++tile) Step(100);
  EXPECT_TRUE(picture->Ready().value());
  EXPECT_FALSE(clip->Ready().value());
  EXPECT_EQ(Rows(*clip), Expected('A', 'B'));
}

TEST_F(EncoderTest, APictureCanBeDroppedWithItsTileInFlight) {
  Start();
  auto dropped = Claim("ab");
  AwaitDecoded(1);
  EncodePlan plan;
  encoder_->Plan(100, plan);
  dropped = nullptr;
  const auto next = Claim("cd");
  encoder_->Finish(std::vector<float>(2));
  EXPECT_EQ(Rows(*next), Expected('c', 'd'));
  EXPECT_EQ(encoder_->Stats().encoded_tiles, 3);
}

TEST_F(EncoderTest, ACorruptFileFailsOnlyItsOwnClaims) {
  Start();
  const auto corrupt = Claim("!!");
  const auto good = Claim("ab");
  AwaitDecoded(2);
  EXPECT_EQ(corrupt->Ready().status(), absl::InvalidArgumentError("picture or clip 1: corrupt"));
  EXPECT_EQ(Rows(*good), Expected('a', 'b'));
}

TEST_F(EncoderTest, AQueueOfPicturesWaitsForRoom) {
  for (const int64_t fitting : {0, 3}) {
    requests_.clear();
    Start({.work_bytes = fitting * kPictureBytes});
    std::vector<std::unique_ptr<PictureRows>> claims;
    for (char level = 'a'; level <= 'z'; ++level) claims.push_back(Claim({level, 'z'}));
    for (int i = 0; i < std::ssize(claims); ++i) {
      EXPECT_EQ(Rows(*claims[i]), Expected(static_cast<float>('a' + i), 'z'));
      EXPECT_LE(encoder_->Stats().decoded_pictures, i + std::max<int64_t>(1, fitting));
      claims[i] = nullptr;
    }
  }
}

TEST_F(EncoderTest, EqualFilesAreHeldOnceAndAllWithinABound) {
  Start({.file_bytes = 4});
  for (const char* file : {"ab", "cd", "ab"}) requests_.push_back(Accept(file).value());
  EXPECT_TRUE(absl::IsResourceExhausted(Accept("ef").status()));
  requests_.resize(1);
  EXPECT_TRUE(Accept("ef").ok());
  EXPECT_EQ(encoder_->Stats().media_bytes, 2);
}

TEST_F(EncoderTest, TheCacheKeepsTheMostRecentlyUsed) {
  Start({.cache_bytes = 2 * EncoderCache::BytesOf({}, 5)});
  for (const char* file : {"ab", "cd", "ab", "ef", "ab", "cd"}) {
    EXPECT_EQ(Rows(*Claim(file)), Expected(file[0], file[1]));
  }
  EXPECT_EQ(encoder_->Stats().cache_hits, 2);
  EXPECT_EQ(encoder_->Stats().decoded_pictures, 4);
}

}  // namespace
}  // namespace pando
