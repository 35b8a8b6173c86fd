// Checksums would stop nearly any input at the door. So most inputs are recipes: files are written
// as they say, and then damaged as they say.

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "base/files.h"

#include "tests/fuzz/inputs.h"
#include "tests/fuzz/targets.h"
#include "worker/store/disk_cache.h"
#include "worker/store/output_file.h"
#include "worker/store/record_file.h"

namespace pando::fuzz {
namespace {

constexpr SegmentKind kKind = {.origin = 1, .bytes_per_token = sizeof(int32_t)};

class Recipe {
 public:
  explicit Recipe(std::string_view bytes) : bytes_(bytes) {}

  bool done() const { return bytes_.empty(); }
  std::string_view Take(size_t count) {
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(taken.size());
    return taken;
  }
  int Below(int count) { return done() ? 0 : static_cast<uint8_t>(Take(1)[0]) % count; }

 private:
  std::string_view bytes_;
};

void Damage(const std::string& path, Recipe& recipe) {
  std::string bytes = ReadFile(path).value_or("");
  const size_t at = recipe.Below(256) % (bytes.size() + 1);
  const std::string_view put = recipe.Take(recipe.Below(9));
  WriteFile(path, bytes.replace(at, recipe.Below(4) == 0 ? recipe.Below(256) : put.size(), put));
}

// Whether the file ended as it should.
bool ReadRecords(const std::string& path, std::vector<std::string>& records) {
  absl::StatusOr<RecordReader> reader = RecordReader::Open(path);
  if (!reader.ok()) return false;
  for (std::string record;;) {
    const absl::StatusOr<bool> more = reader->Next(record);
    Expect(reader->offset() <= reader->size(), "a reader stays within its file");
    if (!more.value_or(false)) return more.ok();
    records.push_back(record);
  }
}

void TrySavedFile(const std::string& path, Recipe& recipe) {
  std::vector<std::string> written(recipe.Below(5));
  RecordWriter writer = *RecordWriter::Create(path);
  for (std::string& record : written) {
    record = "r" + std::string(recipe.Take(recipe.Below(16)));
    Expect(writer.Append(record).ok(), "a record can be written");
  }
  Expect(writer.Commit(RecordVersion::kText).ok(), "a file can be saved");
  const bool intact = recipe.done();
  while (!recipe.done()) Damage(path, recipe);

  std::vector<std::string> read;
  const bool whole = ReadRecords(path, read);
  Expect(std::ranges::mismatch(read, written).in1 == read.end(), "a record is read as written");
  Expect(whole ? read == written : !intact, "only a damaged file fails, and none loses a record");
}

// A token's KV is its own bytes, so that any can be checked.
std::string KvOf(std::span<const int32_t> tokens) {
  std::string kv;
  for (const int32_t token : tokens) kv += BytesOf(token);
  return kv;
}

std::vector<int32_t> TokensFrom(Recipe& recipe) {
  std::vector<int32_t> tokens(1 + recipe.Below(40), recipe.Below(3) - 1);
  tokens[recipe.Below(static_cast<int>(tokens.size()))] = recipe.Below(3);
  return tokens;
}

void WriteSegments(const std::string& root, Recipe& recipe) {
  DiskFolder folder(root, kKind);
  Expect(folder.Claim().ok(), "a folder can be claimed");
  for (int left = recipe.Below(8); left > 0; --left) {
    SegmentHead head = {.id = static_cast<uint64_t>(recipe.Below(8)),
                        .parent = static_cast<uint64_t>(recipe.Below(8)),
                        .first = recipe.Below(64),
                        .cache_namespace = std::string(recipe.Below(2), 'n'),
                        .tokens = TokensFrom(recipe)};
    if (head.first > 60) head.first = head.first == 63 ? -1 : INT32_MAX;
    const std::string path = folder.PathOf(recipe.Below(16) == 15 ? recipe.Below(8) : head.id);
    Expect(WriteSegment(path, kKind, head, KvOf(head.tokens)).ok(), "a segment can be written");
    if (recipe.Below(4) == 3) Damage(path, recipe);
  }
}

void TryDiskTier(const std::string& root, Recipe& recipe) {
  WriteSegments(root, recipe);
  DiskCache cache({.root = root, .limit_bytes = 4096 * recipe.Below(16), .kind = kKind});
  std::vector<int32_t> prompt;
  for (int turn = 0; turn < 4; ++turn) {
    const std::string cache_namespace(recipe.Below(2), 'n');
    prompt.resize(recipe.Below(static_cast<int>(prompt.size()) + 1));
    for (const int32_t token : TokensFrom(recipe)) prompt.push_back(token);
    for (const DiskCache::Piece& piece : cache.Match(cache_namespace, prompt)) {
      std::string kv;
      if (!cache.Read(piece, kv)) break;
      Expect(kv.starts_with(KvOf(std::span(prompt).first(piece.end).subspan(piece.first))),
             "the KV that is read is that of the prompt");
    }
    if (recipe.Below(2) == 1) cache.Write(cache_namespace, prompt, 0, KvOf(prompt), 0);
  }
  Expect(cache.on(), "damage does not turn the cache off");
  cache.Clear();
  Expect(cache.tokens() == 0, "a cleared cache is empty");
}

}  // namespace

// A file that starts with "PANDO", or a recipe.
void FuzzCacheFile(std::string_view input) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/file";
  if (input.starts_with("PANDO")) {
    WriteFile(path, input);
    std::vector<std::string> records;
    ReadRecords(path, records);
    std::string kv;
    ReadSegment(path, kKind, &kv).IgnoreError();
    return;
  }
  Recipe recipe(input);
  recipe.Below(2) == 0 ? TrySavedFile(path, recipe) : TryDiskTier(folder.path(), recipe);
}

}  // namespace pando::fuzz
