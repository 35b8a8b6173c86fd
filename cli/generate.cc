#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "base/status_macros.h"
#include "cli/batch.h"
#include "cli/command.h"
#include "cli/generation.h"
#include "cli/media_flags.h"
#include "cli/terminal.h"

namespace pando {
namespace {

class Generate final : public Command {
 public:
  std::string Summary() const override { return "Continue a prompt, or run a file of requests"; }

  std::vector<Flag> Flags() override {
    std::vector<Flag> flags = settings_.Flags();
    std::ranges::copy(media_.Flags(), std::back_inserter(flags));
    flags.insert(
        flags.end(),
        {{"prompt", &words_, "The prompt. Without one, it is read from standard input"},
         {"--chat", &chat_, "Send the prompt as a user's message. --system implies it"},
         {"--input", &batch_.input, "Run each line of this JSON Lines file. -: standard input"},
         {"--concurrency", &batch_.concurrency, "Lines of --input in flight", {}, 1, 1024},
         {"--json", &json_, "Print one JSON object"}});
    return flags;
  }

  absl::Status Run() override {
    ASSIGN_OR_RETURN(const Client client, settings_.client.Connect());
    ASSIGN_OR_RETURN(v1::GenerateRequest request, settings_.Request());
    chat_ |= !settings_.system.empty();
    if (!batch_.input.empty()) {
      if (!words_.empty()) return UsageError("give a prompt or --input, not both");
      batch_.chat = chat_;
      batch_.media = media_;
      batch_.one_object = json_;
      batch_.timeout = settings_.Timeout();
      return RunBatch(client, request, batch_);
    }
    RETURN_IF_ERROR(media_.CheckFrames());
    ASSIGN_OR_RETURN(const std::string prompt, ReadPrompt(words_, "--input"));
    if (chat_) {
      AddMessage("user", prompt, request);
    } else {
      request.set_prompt(prompt);
    }
    ASSIGN_OR_RETURN(const std::vector<v1::Media> media, media_.Load());
    AttachMedia(media, request);
    if (!json_) return PrintAnswer(client, request, settings_.Timeout()).status();
    v1::GenerateResponse response;
    ASSIGN_OR_RETURN(const std::string worker,
                     client.Generate(request, settings_.Timeout(), response));
    Print(AnswerJson(response, worker) + "\n");
    return absl::OkStatus();
  }

 private:
  GenerationFlags settings_;
  MediaFlags media_;
  BatchOptions batch_;
  std::vector<std::string> words_;
  bool chat_ = false;
  bool json_ = false;
};

const bool kGenerateRegistered = RegisterCommand<Generate>("generate");

}  // namespace
}  // namespace pando
