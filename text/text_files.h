#ifndef PANDO_TEXT_TEXT_FILES_H_
#define PANDO_TEXT_TEXT_FILES_H_

#include <string>

#include "absl/status/statusor.h"
#include "text/placeholders.h"

namespace pando {

// What turns a model's text into tokens. A worker reads it and sends it to routers. Any part may
// be empty.
struct TextFiles {
  std::string tokenizer;         // tokenizer.json.
  std::string tokenizer_config;  // tokenizer_config.json, with special_tokens_map.json merged in.
  std::string chat_template;     // Jinja source, from whichever file held it.
  Placeholders placeholders;     // Set by a router, from the files of the model's processor.
};

struct TextFileOptions {
  // Replaces the checkpoint's template: Jinja source, or JSON with a "chat_template".
  std::string chat_template_path;
  // Whether a folder without tokenizer.json is accepted, as it is with random weights.
  bool allow_missing_tokenizer = false;
};

// Errors name the file. A template at `chat_template_path` must parse; the checkpoint's own need
// not, since raw prompts can be served without it.
absl::StatusOr<TextFiles> LoadTextFiles(const std::string& folder,
                                        const TextFileOptions& options = {});

}  // namespace pando

#endif  // PANDO_TEXT_TEXT_FILES_H_
