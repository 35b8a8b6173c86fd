#include "worker/service/served_model.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/json.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "net/hub.h"
#include "worker/model/presets.h"

namespace pando {
namespace {

// Where a model's files lie.
struct ModelSource {
  std::string name;
  std::string folder;
  std::string model_folder;  // As in GroupOptions.
  TextFiles text_files;
};

absl::StatusOr<ModelSource> FindModel(const ModelOptions& options) {
  const bool random = options.group.random_weights;
  LocalModel local = {.folder = options.model, .name = options.model};
  const bool preset = PresetConfig(options.model).has_value();
  if (!random || !preset) {
    absl::StatusOr<LocalModel> found =
        ResolveModel({.model = options.model,
                      .revision = options.revision,
                      .parts = random ? ModelParts::kText : ModelParts::kWeights});
    if (!found.ok() && preset) {
      return absl::NotFoundError(absl::StrCat(options.model,
                                              " names a shape, which has no weights; add "
                                              "--random-weights, or give a hub id or a folder"));
    }
    ASSIGN_OR_RETURN(local, std::move(found));
  }
  ASSIGN_OR_RETURN(TextFiles text_files,
                   LoadTextFiles(local.folder, {.chat_template_path = options.chat_template,
                                                .allow_missing_tokenizer = random}));
  // A config.json by any name is passed on as it is.
  const bool is_file = random && options.model.ends_with(".json");
  return ModelSource{.name = std::move(local.name),
                     .folder = local.folder,
                     .model_folder = is_file ? options.model : local.folder,
                     .text_files = std::move(text_files)};
}

absl::StatusOr<ProcessorFiles> ReadProcessorFiles(const ModelSource& source, bool random_weights) {
  const std::string config_name(Processor::kFileNames[0]);
  if (random_weights) {
    if (std::optional<std::string> preset = PresetConfig(source.model_folder)) {
      return ProcessorFiles{{config_name, *std::move(preset)}};
    }
  }
  ASSIGN_OR_RETURN(ProcessorFiles files, Processor::ReadFiles(source.folder));
  if (source.model_folder != source.folder) {
    ASSIGN_OR_RETURN(files[config_name], ReadFile(source.model_folder));
  }
  return files;
}

// For a config.json that has no other file beside it.
absl::Status AddUsualProcessor(int tile_size, ProcessorFiles& files) {
  ASSIGN_OR_RETURN(const Json config, ParseJson(files.begin()->second));
  files["preprocessor_config.json"] =
      DumpJson({{"size", tile_size},
                {"crop_size", tile_size},
                {"image_grid_pinpoints", config.value("image_grid_pinpoints", Json())}});
  return absl::OkStatus();
}

absl::Status LoadProcessor(const ModelSource& source, bool random_weights, ServedModel& model) {
  ASSIGN_OR_RETURN(model.processor_files, ReadProcessorFiles(source, random_weights));
  const int side = model.group.tower->tile_size;
  if (random_weights && model.processor_files.size() == 1) {
    RETURN_IF_ERROR(AddUsualProcessor(side, model.processor_files));
  }
  ASSIGN_OR_RETURN(model.processor, Processor::Parse(model.processor_files));
  if (model.processor != nullptr && model.processor->tile_size() == side) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("preprocessor_config.json does not make the tiles of ", side,
                   " pixels that the tower takes"));
}

}  // namespace

absl::StatusOr<ServedModel> LoadServedModel(const ModelOptions& options) {
  ASSIGN_OR_RETURN(ModelSource source, FindModel(options));
  ServedModel model;
  model.name = ToValidUtf8(options.served_name.empty() ? source.name : options.served_name);
  model.epoch = absl::Uniform<uint64_t>(absl::BitGen());
  model.tp = options.group.tp;
  model.text_files = std::move(source.text_files);
  ASSIGN_OR_RETURN(model.tokenizer, Tokenizer::Create(model.text_files));

  GroupOptions group = options.group;
  group.model_folder = source.model_folder;
  // With the stand-in for a missing tokenizer, sampling still costs what it would with a real one.
  group.tokenizer_size = model.text_files.tokenizer.empty() ? 0 : model.tokenizer->size();
  ASSIGN_OR_RETURN(model.group, StartGroup(group));
  if (model.group.tower) RETURN_IF_ERROR(LoadProcessor(source, group.random_weights, model));

  model.sampleable_tokens = model.group.vocabulary_size;
  if (group.tokenizer_size > 0) {
    model.sampleable_tokens = std::min(model.sampleable_tokens, group.tokenizer_size);
  }
  model.end_tokens = model.group.end_tokens;
  if (const std::optional<int32_t> eos = model.tokenizer->eos_token()) {
    model.end_tokens.push_back(*eos);
  }
  const TextFiles& files = model.text_files;
  model.fingerprint = model.group.fingerprint;
  for (const std::string* file :
       {&files.tokenizer, &files.tokenizer_config, &files.chat_template}) {
    model.fingerprint = StableHash(*file, model.fingerprint);
  }
  return model;
}

}  // namespace pando
