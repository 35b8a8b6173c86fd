#ifndef PANDO_WORKER_SERVICE_SERVED_MODEL_H_
#define PANDO_WORKER_SERVICE_SERVED_MODEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "media/processor.h"
#include "text/text_files.h"
#include "text/tokenizer.h"
#include "worker/executor/group.h"

namespace pando {

struct ModelOptions {
  std::string model;  // As ModelRequest::model, or with random weights a preset's name.
  std::string revision;
  std::string served_name;    // Empty: the model's own.
  std::string chat_template;  // A file. Empty: the checkpoint's.
  GroupOptions group;         // Without model_folder and tokenizer_size, which loading finds.
};

// A loaded model with all that turns its tokens into text.
struct ServedModel {
  std::string name;
  uint64_t fingerprint = 0;  // Of the configuration, the weights and the text files.
  uint64_t epoch = 0;        // Random, so that it differs after a restart.
  int tp = 1;
  TextFiles text_files;
  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<int32_t> end_tokens;  // The group's and the tokenizer's.
  int sampleable_tokens = 0;        // Only ids below this are ever drawn.
  ProcessorFiles processor_files;   // Empty for a text model, as is the next.
  std::shared_ptr<const Processor> processor;
  Group group;
};

// Downloads the model if need be, and starts its ranks.
absl::StatusOr<ServedModel> LoadServedModel(const ModelOptions& options);

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_SERVED_MODEL_H_
