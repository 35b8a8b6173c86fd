#include "text/text_files.h"

#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "text/jinja/template.h"

namespace pando {
namespace {

// An editor's byte order mark is dropped, or it would begin every prompt.
absl::StatusOr<std::string> ReadText(const std::string& path) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return absl::InvalidArgumentError(path + " is UTF-16; save it as UTF-8");
  }
  if (text.starts_with("version https://git-lfs")) {
    return absl::InvalidArgumentError(path + " is a Git LFS pointer; fetch it with `git lfs pull`");
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (absl::StripAsciiWhitespace(text).empty()) {
    return absl::InvalidArgumentError(path + " is empty");
  }
  return text;
}

absl::StatusOr<Json> ParseObject(const std::string& text, const std::string& path) {
  absl::StatusOr<Json> object = ParseJson(text);
  RETURN_IF_ERROR(WithContext(object.status(), path));
  if (!object->is_object()) return absl::InvalidArgumentError(path + " is not a JSON object");
  return object;
}

absl::StatusOr<Json> ReadObjectIfAny(const std::string& path) {
  if (!FileExists(path)) return Json::object();
  ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  return ParseObject(text, path);
}

// The "chat_template" of `object`: a string, or the default in a list of named ones. May be empty.
absl::StatusOr<std::string> TemplateIn(const Json& object, const std::string& path) {
  const Json field = object.value("chat_template", Json());
  if (field.is_null()) return "";
  if (field.is_string()) return field.get<std::string>();
  for (const Json& entry : field) {
    if (entry.is_object() && entry.value("name", Json()) == "default" &&
        entry.value("template", Json()).is_string()) {
      return entry["template"].get<std::string>();
    }
  }
  return absl::InvalidArgumentError(
      path + ": chat_template must be a string, or a list with a template named \"default\"");
}

// Broken JSON would be valid Jinja that garbles every prompt, so the look of the file decides.
bool LooksLikeJsonObject(std::string_view text) {
  return absl::StrContains(text, "\"chat_template\":") ||
         (absl::ConsumePrefix(&text, "{") &&
          absl::StripLeadingAsciiWhitespace(text).starts_with('"'));
}

absl::StatusOr<std::string> ReadUsersTemplate(const std::string& path) {
  ASSIGN_OR_RETURN(std::string source, ReadText(path));
  const std::string_view text = absl::StripAsciiWhitespace(source);
  if (text.starts_with("```") && text.ends_with("```")) {
    return absl::InvalidArgumentError(path + " is in a Markdown fence; remove the ``` lines");
  }
  if (text.starts_with("\"{")) {  // The field's value, copied with its quotes and escapes.
    const absl::StatusOr<Json> value = ParseJson(text);
    RETURN_IF_ERROR(WithContext(value.status(), path));
    source = value->get<std::string>();
  } else if (LooksLikeJsonObject(text)) {
    ASSIGN_OR_RETURN(const Json object, ParseObject(source, path));
    ASSIGN_OR_RETURN(source, TemplateIn(object, path));
    if (source.empty()) return absl::InvalidArgumentError(path + " has no chat_template");
  }
  RETURN_IF_ERROR(WithContext(jinja::Template::Parse(source).status(), path));
  if (!absl::StrContains(source, "messages")) {
    return absl::InvalidArgumentError(path + " is not a chat template: it never uses `messages`");
  }
  return source;
}

// Any text is a template that writes itself, and clients can read what a template writes. So a link
// must not pass another file off as one.
absl::StatusOr<std::string> ReadTemplateFile(const std::string& path) {
  ASSIGN_OR_RETURN(std::string source, ReadText(path));
  std::error_code ignored;
  const bool has_tag = absl::StrContains(source, "{%") || absl::StrContains(source, "{{");
  if (std::filesystem::is_symlink(path, ignored) &&
      !(has_tag && absl::StrContains(source, "messages"))) {
    return absl::InvalidArgumentError(path + " is a link to a file that is not a chat template");
  }
  return source;
}

// That of tokenizer_config.json comes last for a model that takes pictures, since it is the
// language model's own.
absl::StatusOr<std::string> ReadCheckpointsTemplate(const std::string& folder, const Json& config) {
  if (const std::string path = folder + "/chat_template.jinja"; FileExists(path)) {
    return ReadTemplateFile(path);
  }
  ASSIGN_OR_RETURN(std::string source, TemplateIn(config, folder + "/tokenizer_config.json"));
  ASSIGN_OR_RETURN(const Json model, ReadObjectIfAny(folder + "/config.json"));
  if (!source.empty() && !model.contains("vision_config")) return source;
  const std::string path = folder + "/chat_template.json";
  ASSIGN_OR_RETURN(const Json object, ReadObjectIfAny(path));
  ASSIGN_OR_RETURN(std::string processors, TemplateIn(object, path));
  return processors.empty() ? std::move(source) : std::move(processors);
}

// tokenizer_config.json, with the tokens that it leaves to other files.
absl::StatusOr<Json> ReadConfig(const std::string& folder) {
  ASSIGN_OR_RETURN(Json config, ReadObjectIfAny(folder + "/tokenizer_config.json"));
  ASSIGN_OR_RETURN(const Json names, ReadObjectIfAny(folder + "/special_tokens_map.json"));
  // As in transformers, the map is the authority only for configs older than this field.
  const bool config_wins = config.contains("added_tokens_decoder");
  for (const auto& [name, token] : names.items()) {
    if (!config_wins || !config.contains(name)) config[name] = token;
  }
  ASSIGN_OR_RETURN(const Json model, ReadObjectIfAny(folder + "/config.json"));
  for (const std::string name : {"bos_token", "eos_token"}) {
    const Json id = model.value(name + "_id", Json());
    if (!config.contains(name) && id.is_number_unsigned()) config[name] = id;
  }
  return config;
}

}  // namespace

absl::StatusOr<TextFiles> LoadTextFiles(const std::string& folder, const TextFileOptions& options) {
  TextFiles files;
  if (const std::string path = folder + "/tokenizer.json"; FileExists(path)) {
    ASSIGN_OR_RETURN(files.tokenizer, ReadText(path));
  } else if (!options.allow_missing_tokenizer) {
    return absl::NotFoundError(absl::StrCat(
        folder,
        " has no tokenizer.json; convert its tokenizer with: python -c \"from transformers ",
        "import AutoTokenizer; AutoTokenizer.from_pretrained('", folder, "').save_pretrained('",
        folder, "')\""));
  }
  ASSIGN_OR_RETURN(Json config, ReadConfig(folder));
  ASSIGN_OR_RETURN(files.chat_template, options.chat_template_path.empty()
                                            ? ReadCheckpointsTemplate(folder, config)
                                            : ReadUsersTemplate(options.chat_template_path));
  config.erase("chat_template");
  files.tokenizer_config = DumpJson(config);
  return files;
}

}  // namespace pando
