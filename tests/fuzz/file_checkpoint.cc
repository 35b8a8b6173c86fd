#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#include "media/processor_config.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/targets.h"
#include "worker/model/checkpoint.h"
#include "worker/model/config.h"
#include "worker/model/loader.h"
#include "worker/model/tower_weights.h"
#include "worker/model/weights.h"
#include "worker/store/output_file.h"

namespace pando::fuzz {
namespace {

constexpr uint32_t kMostDataBytes = 1 << 16;

// A part that names a file of weights is its header, and "data_bytes" of zeros follow that.
void WriteCheckpoint(const std::string& folder, std::map<std::string, std::string> parts) {
  uint32_t data_bytes = 0;
  if (!absl::SimpleAtoi(parts["data_bytes"], &data_bytes)) data_bytes = 0;
  for (const std::string_view name :
       {"config.json", "generation_config.json", "model.safetensors.index.json",
        "model.safetensors", "a", "b"}) {
    const auto part = parts.find(std::string(name));
    if (part == parts.end()) continue;
    const std::string path = absl::StrCat(folder, "/", name);
    const std::string& text = part->second;
    const bool is_json = name.ends_with(".json");
    WriteFile(path, is_json ? text : absl::StrCat(BytesOf(uint64_t{text.size()}), text));
    if (!is_json) std::filesystem::resize_file(path, 8 + text.size() + data_bytes % kMostDataBytes);
  }
}

void ReadSlice(const Checkpoint& checkpoint, const Slice& slice) {
  const absl::StatusOr<DType> dtype = checkpoint.Check(slice);
  if (!dtype.ok()) return;
  std::vector<char> out(int64_t{slice.row_range.count} * slice.col_range.count * SizeOf(*dtype), 1);
  const absl::Status status = checkpoint.Read(slice, out.data());
  Expect(status.ok(), "a checked slice can be read", status.message());
  Expect(out == std::vector<char>(out.size()), "a slice is read whole, and from the data alone");
}

void ReadWeights(const WeightList& list, const Checkpoint& checkpoint) {
  CheckWeights(list, checkpoint).IgnoreError();
  for (const MatrixEntry& entry : list.matrices) {
    for (const Slice& slice : entry.stacks[0]) ReadSlice(checkpoint, slice);
  }
  for (const VectorEntry& entry : list.vectors) ReadSlice(checkpoint, entry.slices[0]);
  for (const HostEntry& entry : list.on_host) ReadSlice(checkpoint, entry.slice);
}

}  // namespace

// An object of files by name, or model.safetensors alone.
void FuzzSafetensors(std::string_view input) {
  const ScratchFolder folder;
  const auto parts = PartsOf(input);
  if (parts.empty()) WriteFile(folder.path() + "/model.safetensors", input);
  WriteCheckpoint(folder.path(), parts);
  ParseProcessorConfig(parts).IgnoreError();

  const auto checkpoint = OpenSafetensors(folder.path());
  if (checkpoint.ok()) Expect((*checkpoint)->Fingerprint().ok(), "tensors lie within their files");
  const absl::StatusOr<ModelConfig> config = LoadModelConfig(folder.path());
  if (!config.ok()) return;
  Dice dice(input);
  const int ranks = 1 + dice.Below(3);
  const absl::StatusOr<Shard> shard = ShardOf(*config, dice.Below(ranks), ranks);
  if (!shard.ok()) return;
  WorkloadOf(*config, *shard);
  ModelWeights model;
  TowerWeights tower;
  for (const WeightList& list :
       {ListWeights(*config, *shard, model), ListTowerWeights(*config, *shard, tower)}) {
    if (checkpoint.ok()) ReadWeights(list, **checkpoint);
  }
}

}  // namespace pando::fuzz
