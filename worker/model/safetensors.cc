#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "worker/model/checkpoint.h"

namespace pando {
namespace {

constexpr int64_t kLargestHeader = 100'000'000;  // The format's own limit.
constexpr int64_t kAllHeaders = 2 * kLargestHeader;
constexpr JsonLimits kHeaderLimits = {.values = 8'000'000, .containers = 3'000'000};
constexpr int64_t kFingerprintBytes = int64_t{512} << 20;
constexpr int64_t kFingerprintBlock = 64 << 10;

struct Tensor {
  size_t file = 0;
  std::string dtype;
  std::vector<int64_t> shape;
  int64_t offset = 0;  // From the start of the file.
  int64_t bytes = 0;
};

bool IsListOfSizes(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, [](const Json& size) {
           return size.is_number_unsigned() && size.get<uint64_t>() < uint64_t{1} << 56;
         });
}

absl::Status Truncated(const InputFile& file, int64_t needed) {
  return absl::DataLossError(absl::StrCat(file.path(), " is truncated: it has ",
                                          WithCommas(file.size()), " bytes but needs ",
                                          WithCommas(needed), "; delete it and download it again"));
}

// Releases of transformers have nested the parts of a LLaVA model in several ways.
std::string CanonicalName(std::string_view stored) {
  std::string_view name = absl::StripPrefix(stored, "model.");
  if (absl::ConsumePrefix(&name, "language_model.")) {
    if (name.starts_with("lm_head.")) return std::string(name);
    return absl::StrCat("model.", absl::StripPrefix(name, "model."));
  }
  if (absl::ConsumePrefix(&name, "vision_tower.")) {
    return absl::StrCat("vision_tower.", absl::StripPrefix(name, "vision_model."));
  }
  const bool joins = name.starts_with("multi_modal_projector.") || name == "image_newline";
  return std::string(joins ? name : stored);
}

bool HasShape(const Tensor& tensor, const std::vector<int64_t>& expected) {
  const std::vector<int64_t>& shape = tensor.shape;
  if (shape.size() != 4 || expected.size() != 2) return shape == expected;
  // In floating point, since a damaged header's product may overflow.
  return shape[0] == expected[0] && 1.0 * shape[1] * shape[2] * shape[3] == expected[1];
}

// As the format requires. Or a small file could pass for any amount of weights.
bool AreDisjoint(std::vector<std::pair<int64_t, int64_t>> extents) {
  std::ranges::sort(extents);
  const auto overlap = [](const auto& one, const auto& next) { return one.second > next.first; };
  return std::ranges::adjacent_find(extents, overlap) == extents.end();
}

class Safetensors final : public Checkpoint {
 public:
  absl::Status AddFile(const std::string& path) {
    ASSIGN_OR_RETURN(InputFile opened, InputFile::Open(path));
    const InputFile& file = files_.emplace_back(std::move(opened));
    int64_t header_size = 0;
    if (file.size() < sizeof(header_size)) return Truncated(file, sizeof(header_size));
    RETURN_IF_ERROR(file.Read(0, sizeof(header_size), &header_size));
    if (header_size < 0 || header_size > kLargestHeader) {
      return absl::DataLossError(
          path + " is not a safetensors file; if it is a Git LFS pointer, run `git lfs pull`");
    }
    const int64_t data_start = int64_t{sizeof(header_size)} + header_size;
    if (data_start > file.size()) return Truncated(file, data_start);
    header_bytes_ += header_size;
    if (header_bytes_ > kAllHeaders) {
      return absl::DataLossError(absl::StrCat("the headers of ", path,
                                              " and the files before it have more than ",
                                              WithCommas(kAllHeaders), " bytes"));
    }
    std::string text(header_size, '\0');
    RETURN_IF_ERROR(file.Read(sizeof(header_size), header_size, text.data()));
    const absl::StatusOr<Json> header = ParseJson(text, kHeaderLimits);
    if (!header.ok() || !header->is_object()) {
      return absl::DataLossError(path + " is damaged: its header is not a JSON object");
    }

    int64_t needed = 0;
    std::vector<std::pair<int64_t, int64_t>> extents;
    for (const auto& [name, entry] : header->items()) {
      if (name == "__metadata__") continue;
      const auto field = [&](const char* key) { return entry.contains(key) ? entry[key] : Json(); };
      const Json offsets = field("data_offsets");
      if (!field("dtype").is_string() || !IsListOfSizes(field("shape")) ||
          !IsListOfSizes(offsets) || offsets.size() != 2 || offsets[0] > offsets[1]) {
        return absl::DataLossError(absl::StrCat(path, " is damaged at the entry for ", name));
      }
      Tensor& tensor = tensors_[CanonicalName(name)];
      tensor = {.file = files_.size() - 1,
                .dtype = field("dtype").get<std::string>(),
                .shape = field("shape").get<std::vector<int64_t>>(),
                .offset = data_start + offsets[0].get<int64_t>(),
                .bytes = offsets[1].get<int64_t>() - offsets[0].get<int64_t>()};
      needed = std::max(needed, tensor.offset + tensor.bytes);
      if (tensor.bytes > 0) extents.emplace_back(tensor.offset, tensor.offset + tensor.bytes);
    }
    if (!AreDisjoint(std::move(extents))) {
      return absl::DataLossError(path + " is damaged: two of its tensors overlap");
    }
    return needed > file.size() ? Truncated(file, needed) : absl::OkStatus();
  }

  absl::StatusOr<DType> Check(const Slice& slice) const override {
    const Tensor* tensor = Find(slice.tensor);
    if (tensor == nullptr) {
      return absl::NotFoundError(
          absl::StrCat("config.json calls for ", slice.tensor, ", but the weights do not have it"));
    }
    const std::string where = absl::StrCat(slice.tensor, " in ", files_[tensor->file].path());
    const std::optional<DType> dtype = ParseDType(absl::AsciiStrToLower(tensor->dtype));
    if (!dtype) {
      return absl::UnimplementedError(
          absl::StrCat(where, " is ", tensor->dtype, ", but Pando reads only F32, F16 and BF16"));
    }
    std::vector<int64_t> expected = {slice.rows};
    if (slice.cols > 0) expected.push_back(slice.cols);
    if (!HasShape(*tensor, expected)) {
      return absl::InvalidArgumentError(
          absl::StrCat(where, " has shape [", absl::StrJoin(tensor->shape, ", "),
                       "], but config.json calls for [", absl::StrJoin(expected, ", "), "]"));
    }
    if (tensor->bytes != int64_t{slice.rows} * std::max(slice.cols, 1) * SizeOf(*dtype)) {
      return absl::DataLossError(where + " is damaged: its size does not match its shape");
    }
    return *dtype;
  }

  absl::Status Read(const Slice& slice, void* out) const override {
    const Tensor& tensor = *Find(slice.tensor);
    const InputFile& file = files_[tensor.file];
    const int64_t stride = tensor.bytes / slice.rows;
    const int64_t element = stride / std::max(slice.cols, 1);
    const int64_t width = slice.col_range.count * element;
    const int64_t start =
        tensor.offset + slice.row_range.first * stride + slice.col_range.first * element;
    if (width == stride) return file.Read(start, slice.row_range.count * width, out);
    for (int row = 0; row < slice.row_range.count; ++row) {
      RETURN_IF_ERROR(
          file.Read(start + row * stride, width, static_cast<char*>(out) + row * width));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Fingerprint() const override {
    int64_t total = 0;
    for (const InputFile& file : files_) total += file.size();
    const int64_t stride = (1 + total / kFingerprintBytes) * kFingerprintBlock;
    uint64_t hash = 0;
    std::string block;
    for (const auto& [name, tensor] : tensors_) {
      hash = StableHash(absl::StrCat(name, tensor.dtype, absl::StrJoin(tensor.shape, ",")), hash);
      for (int64_t at = 0; at < tensor.bytes; at += stride) {
        const int64_t size = std::min(kFingerprintBlock, tensor.bytes - at);
        block.resize(size);
        RETURN_IF_ERROR(files_[tensor.file].Read(tensor.offset + at, size, block.data()));
        hash = StableHash(block, hash);
      }
    }
    return hash;
  }

 private:
  // A model saved without its head has no "model." or "transformer." before its names.
  const Tensor* Find(const std::string& name) const {
    auto found = tensors_.find(name);
    if (found == tensors_.end()) found = tensors_.find(name.substr(name.find('.') + 1));
    return found == tensors_.end() ? nullptr : &found->second;
  }

  std::vector<InputFile> files_;
  int64_t header_bytes_ = 0;
  std::map<std::string, Tensor> tensors_;
};

absl::StatusOr<std::set<std::string>> WeightFiles(const std::string& folder) {
  if (FileExists(folder + "/model.safetensors")) return std::set<std::string>{"model.safetensors"};
  const std::string path = folder + "/model.safetensors.index.json";
  if (!FileExists(path)) {
    if (FileExists(folder + "/pytorch_model.bin") ||
        FileExists(folder + "/pytorch_model.bin.index.json")) {
      return absl::FailedPreconditionError(
          folder +
          " has only .bin weights, and Pando reads safetensors; convert them with "
          "transformers: AutoModelForCausalLM.from_pretrained(FOLDER).save_pretrained(FOLDER)");
    }
    return absl::NotFoundError(folder +
                               " has no model.safetensors or model.safetensors.index.json;"
                               " --random-weights runs a configuration without weights");
  }
  ASSIGN_OR_RETURN(Json index, ReadJsonObject(path));
  if (!index["weight_map"].is_object()) return absl::DataLossError(path + " has no weight_map");
  std::set<std::string> names;
  for (const Json& name : index["weight_map"]) {
    if (!name.is_string() || name.get<std::string>().find('/') != std::string::npos) {
      return absl::DataLossError(
          absl::StrCat(path, " names ", DumpJson(name), ", which is not a file beside it"));
    }
    names.insert(name.get<std::string>());
  }
  return names;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Checkpoint>> OpenSafetensors(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::set<std::string> names, WeightFiles(folder));
  auto checkpoint = std::make_unique<Safetensors>();
  for (const std::string& name : names) {
    RETURN_IF_ERROR(checkpoint->AddFile(absl::StrCat(folder, "/", name)));
  }
  return checkpoint;
}

}  // namespace pando
