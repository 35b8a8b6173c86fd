#include "worker/store/disk_cache.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "absl/time/clock.h"
#include "base/prefix_hash.h"
#include "gtest/gtest.h"
#include "worker/store/output_file.h"

namespace pando {
namespace {

namespace fs = std::filesystem;
using Tokens = std::vector<int32_t>;

constexpr int kTokenBytes = 64;
constexpr uint64_t kFingerprint = 5;

// As real KV does, a token's depends on its namespace and on all before it.
std::string KvOf(const std::string& cache_namespace, const Tokens& tokens) {
  std::string kv;
  uint64_t hash = StableHash(cache_namespace);
  for (const int32_t token : tokens) {
    hash = StableHash(BytesOf(token), hash);
    for (int i = 0; i < kTokenBytes / 8; ++i) kv += BytesOf(hash);
  }
  return kv;
}

Tokens Counting(int first, int count) {
  Tokens tokens(count);
  std::ranges::generate(tokens, [&] { return first++; });
  return tokens;
}

class DiskCacheTest : public testing::Test {
 protected:
  void SetUp() override { fs::remove_all(root_); }

  std::unique_ptr<DiskCache> OpenAnother(int64_t limit = 1 << 30, uint64_t origin = 1) {
    return std::make_unique<DiskCache>(
        DiskOptions{root_, limit, {origin, kTokenBytes}, kFingerprint, absl::Minutes(1)});
  }
  void Restart(int64_t limit = 1 << 30) {
    cache_ = nullptr;
    blocks_.clear();
    cache_ = OpenAnother(limit);
  }

  bool Write(const Tokens& tokens, const std::string& space = "") {
    cache_->Use(space, tokens);
    return cache_->Write(space, tokens, 0, KvOf(space, tokens), cache_->generation());
  }
  // How many tokens come back. Their KV must be right, and their blocks announced.
  int Read(const Tokens& tokens, const std::string& space = "") {
    std::string all;
    std::string kv;
    for (const DiskCache::Piece& piece : cache_->Match(space, tokens)) {
      if (!cache_->Read(piece, kv)) break;
      all += kv.substr(0, int64_t{piece.end - piece.first} * kTokenBytes);
    }
    EXPECT_TRUE(KvOf(space, tokens).starts_with(all));
    for (const BlockEvent& event : cache_->TakeEvents()) {
      EXPECT_TRUE(event.stored ? blocks_.insert(event.hash).second
                               : blocks_.erase(event.hash) == 1);
    }
    const int count = static_cast<int>(all.size()) / kTokenBytes;
    const std::vector<uint64_t> hashes = HashBlocks(RootHash(kFingerprint, space), tokens);
    for (int i = 0; i < hashes.size(); ++i) {
      EXPECT_EQ(blocks_.contains(hashes[i]), i < count / kHashBlockTokens) << "block " << i;
    }
    return count;
  }

  std::string FileOf(const Tokens& tokens, int piece) const {
    for (const auto& entry : fs::directory_iterator(cache_->folder())) {
      const auto head = ReadSegment(entry.path(), {1, kTokenBytes});
      if (head.ok() && head->id == cache_->Match("", tokens)[piece].id) return entry.path();
    }
    return "";
  }
  int64_t BytesInRoot() const {
    int64_t bytes = 0;
    for (const auto& entry : fs::recursive_directory_iterator(root_)) {
      if (entry.is_regular_file()) bytes += static_cast<int64_t>(entry.file_size());
    }
    return bytes;
  }

  const std::string root_ = testing::TempDir() + "/disk";
  std::set<uint64_t> blocks_;
  std::unique_ptr<DiskCache> cache_;
};

TEST_F(DiskCacheTest, MatchesAListOfPromptsAcrossRestarts) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  std::vector<Tokens> written[2] = {{{}}, {{}}};
  for (int step = 0; step < 150; ++step) {
    if (step % 50 == 0) Restart();
    const int tenant = static_cast<int>(random() % 2);
    const std::string space(tenant, '\xff');
    Tokens tokens = written[tenant][random() % written[tenant].size()];
    if (random() % 3 > 0) tokens.resize(random() % (tokens.size() + 1));
    for (auto added = random() % 300; added > 0; --added) tokens.push_back(random() % 2);
    int64_t longest = 0;
    for (const Tokens& old : written[tenant]) {
      longest = std::max(longest, std::ranges::mismatch(old, tokens).in1 - old.begin());
    }
    ASSERT_EQ(Read(tokens, space), longest);
    ASSERT_TRUE(Write(tokens, space));
    written[tenant].push_back(tokens);
  }
}

TEST_F(DiskCacheTest, KeepsToItsLimitAndDropsTheLeastUsed) {
  constexpr int kLimit = 100'000;
  Restart(kLimit);
  for (int i = 0; i < 20; ++i) {
    ASSERT_TRUE(Write(Counting(1000 * i, 300)));
    cache_->Use("", Counting(0, 300));
    ASSERT_LE(BytesInRoot(), kLimit);
  }
  EXPECT_EQ(Read(Counting(0, 300)), 300);
  EXPECT_EQ(Read(Counting(1000, 300)), 0);
  EXPECT_EQ(Read(Counting(19000, 300)), 300);

  // A prompt larger than the cache keeps its start.
  EXPECT_FALSE(Write(Counting(50000, 3000)));
  EXPECT_EQ(Read(Counting(50000, 3000)), 1024);
  Restart(kLimit / 2);
  EXPECT_EQ(Read(Counting(50000, 3000)), 512);
  EXPECT_EQ(cache_->tokens(), 512);
}

TEST_F(DiskCacheTest, ADamagedFileTakesOnlyWhatFollowsIt) {
  const Tokens tokens = Counting(0, 700);
  Restart();
  // The header's fields, a token, the KV, and a cut.
  for (const int offset : {0, 12, 16, 24, 32, 40, 44, 48, 100, 9000, -1}) {
    for (const bool restart : {false, true}) {
      SCOPED_TRACE(testing::Message() << "byte " << offset << ", restart " << restart);
      ASSERT_TRUE(Write(tokens));
      const std::string path = FileOf(tokens, 1);
      std::string bytes = ReadFile(path).value();
      if (offset < 0) {
        bytes.pop_back();
      } else {
        bytes[offset] ^= 2;
      }
      std::ofstream(path) << bytes;
      if (restart) Restart();
      EXPECT_EQ(Read(tokens), 256);
      EXPECT_LT(BytesInRoot(), 300 * (kTokenBytes + 4));
    }
  }
}

TEST_F(DiskCacheTest, AFailedWriteTurnsItOffUntilItRecovers) {
  Restart();
  ASSERT_TRUE(Write(Counting(0, 100)));
  fs::remove_all(root_);
  EXPECT_FALSE(Write(Counting(500, 100)));
  EXPECT_FALSE(cache_->on());
  EXPECT_EQ(Read(Counting(0, 100)), 0);
  EXPECT_EQ(cache_->tokens(), 0);

  std::ofstream(root_) << "in the way";
  cache_->Recover();
  EXPECT_FALSE(cache_->on());
  fs::remove(root_);
  cache_->Recover();
  EXPECT_TRUE(Write(Counting(500, 100)));
  EXPECT_EQ(Read(Counting(0, 100)), 0);
  EXPECT_EQ(Read(Counting(500, 100)), 100);
}

TEST_F(DiskCacheTest, RecoveryFindsTheFilesUnlessTheyWereCleared) {
  const std::string away = root_ + "-away";
  for (const bool cleared : {false, true}) {
    Restart();
    ASSERT_TRUE(Write(Counting(0, 600)));
    fs::rename(root_, away);
    EXPECT_FALSE(Write(Counting(1000, 100)));
    if (cleared) cache_->Clear();
    fs::rename(away, root_);
    cache_->Recover();
    EXPECT_EQ(Read(Counting(0, 600)), cleared ? 0 : 600);
    EXPECT_EQ(BytesInRoot() == 0, cleared);
  }
}

TEST_F(DiskCacheTest, AClearedFileThatWouldNotGoIsNeverServed) {
  Restart();
  ASSERT_TRUE(Write(Counting(0, 100)));
  const std::string path = FileOf(Counting(0, 100), 0);
  const std::string away = root_ + "/away";
  fs::rename(path, away);
  fs::create_directory(path);  // Not even root can unlink it.
  cache_->Clear();
  fs::remove(path);
  fs::rename(away, path);
  cache_->Recover();
  EXPECT_EQ(Read(Counting(0, 100)), 0);
  EXPECT_FALSE(fs::exists(path));
}

TEST_F(DiskCacheTest, AFileOfANewerVersionIsLeftAlone) {
  Restart();
  ASSERT_TRUE(Write(Counting(0, 100)));
  const std::string folder = cache_->folder();
  const std::string path = FileOf(Counting(0, 100), 0);
  const std::string newer = std::string("PANDOSEG\2\0\0\0", 12) + "of another layout";
  std::ofstream(path) << newer;
  EXPECT_EQ(Read(Counting(0, 100)), 0);

  Restart(/*limit=*/20'000);
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(Write(Counting(1000 * i, 100)));
  cache_->Clear();
  cache_ = nullptr;
  fs::last_write_time(folder, fs::file_time_type::clock::now() - std::chrono::days(40));
  OpenAnother(1 << 30, /*origin=*/2);
  EXPECT_EQ(ReadFile(path).value_or(""), newer);
}

TEST_F(DiskCacheTest, WhatCannotBeReadIsLeftAloneAndKeepsNothingOff) {
  Restart();
  ASSERT_TRUE(Write(Counting(0, 100)));
  const std::string stranger = cache_->folder() + "/x.kv";
  fs::create_directory(stranger);
  Restart();
  EXPECT_EQ(Read(Counting(0, 100)), 100);
  EXPECT_TRUE(fs::exists(stranger));
}

TEST_F(DiskCacheTest, ClearAlsoStopsWritesThatBeganBeforeIt) {
  Restart();
  const Tokens tokens = Counting(0, 600);
  ASSERT_TRUE(Write(tokens));
  const int generation = cache_->generation();
  cache_->Clear();
  EXPECT_FALSE(cache_->Write("", tokens, 0, KvOf("", tokens), generation));
  EXPECT_EQ(Read(tokens), 0);
  EXPECT_EQ(BytesInRoot(), 0);
}

TEST_F(DiskCacheTest, TheFirstVersionOfTheFormatStillOpens) {
  const std::string folder = root_ + "/pando-kv-v1-0000000000000001-0";
  fs::create_directories(folder);
  fs::copy("worker/store/testdata", folder);
  Restart();
  EXPECT_EQ(Read(Counting(0, 100)), 100);
}

TEST_F(DiskCacheTest, GroupsModelsAndVersionsShareARoot) {
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::days(40);
  const std::string newer = root_ + "/pando-kv-v10-0000000000000001-0";
  fs::create_directories(newer);
  std::ofstream(newer + "/lock") << "";
  fs::last_write_time(newer, long_ago);
  Restart();
  ASSERT_TRUE(Write(Counting(0, 100)));
  fs::last_write_time(cache_->folder(), long_ago);
  const std::string abandoned = OpenAnother(1 << 30, 2)->folder();
  fs::last_write_time(abandoned, long_ago);

  const std::unique_ptr<DiskCache> second = OpenAnother();
  EXPECT_EQ(second->tokens(), 0);
  second->Clear();
  EXPECT_EQ(Read(Counting(0, 100)), 100);
  EXPECT_TRUE(fs::exists(newer));
  EXPECT_FALSE(fs::exists(abandoned));
}

TEST(BoundedCalls, ALateCallIsLeftBehindAndFailsOthersUntilItReturns) {
  BoundedCalls calls(absl::Milliseconds(300));
  const auto release = std::make_shared<absl::Notification>();
  const absl::Status late = calls.Run([release] {
    release->WaitForNotification();
    return absl::OkStatus();
  });
  EXPECT_TRUE(absl::IsDeadlineExceeded(late));
  const auto quick = [] { return absl::StatusOr<int>(7); };
  EXPECT_EQ(calls.Run(quick).status(), late);
  release->Notify();
  absl::StatusOr<int> result;
  while (!(result = calls.Run(quick)).ok()) absl::SleepFor(absl::Milliseconds(1));
  EXPECT_EQ(*result, 7);
}

}  // namespace
}  // namespace pando
