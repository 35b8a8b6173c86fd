#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "cli/generation.h"
#include "cli/media_flags.h"
#include "cli/terminal.h"

namespace pando {
namespace {

constexpr const char* kHelp =
    "Ctrl-C stops an answer, /reset starts over, Ctrl-D or /exit leaves.\n"
    "/image FILE and /video FILE show a file with your next line.";

std::atomic<bool> interrupted = false;

// A Ctrl-C that comes just after an answer has ended must not lose the conversation.
void PromptAgain(int /*number*/) {
  constexpr std::string_view kText = "\nCtrl-D or /exit leaves.\n\n> ";
  std::ignore = write(STDERR_FILENO, kText.data(), kText.size());
}

void OnInterrupt(void (*handler)(int), unsigned flags = 0) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

bool LooksLikeCommand(std::string_view line) {
  return line.starts_with('/') && std::ranges::all_of(line.substr(1), absl::ascii_isalpha);
}

class Chat final : public Command {
 public:
  std::string Summary() const override { return "Talk to a served model, a line at a time"; }

  std::vector<Flag> Flags() override {
    std::vector<Flag> flags = settings_.Flags();
    std::ranges::copy(media_.Flags(), std::back_inserter(flags));
    return flags;
  }

  absl::Status Run() override {
    ASSIGN_OR_RETURN(const Client client, settings_.client.Connect());
    ASSIGN_OR_RETURN(const v1::GenerateRequest opening, settings_.Request());
    ASSIGN_OR_RETURN(const std::vector<v1::Media> first_media, media_.Load());
    RETURN_IF_ERROR(client.Ping());
    if (interactive_) Note(kHelp);
    v1::GenerateRequest chat = opening;
    std::vector<v1::Media> unsent = first_media;
    for (std::string line; ReadLine(line) && line != "/exit";) {
      if (line == "/reset") {
        chat = opening;
        unsent = first_media;
      } else if (interactive_ && LooksLikeCommand(line)) {
        Note(kHelp);
      } else if (!line.empty()) {
        const absl::Status status = line.starts_with("/image ") || line.starts_with("/video ")
                                        ? Show(line, unsent)
                                        : Answer(client, line, unsent, chat);
        if (status.ok()) continue;
        if (!interactive_) return status;
        PrintError(status);
      }
    }
    return absl::OkStatus();
  }

 private:
  bool ReadLine(std::string& line) const {
    if (interactive_) {
      OnInterrupt(PromptAgain);
      std::fputs("\n> ", stderr);
    }
    const bool read = static_cast<bool>(std::getline(std::cin, line));
    if (!read && interactive_) std::fputs("\n", stderr);
    absl::StripTrailingAsciiWhitespace(&line);
    return read;
  }

  absl::Status Show(std::string_view line, std::vector<v1::Media>& unsent) const {
    MediaFlags named = {.frames = media_.frames};
    (line.starts_with("/image") ? named.images : named.videos)
        .emplace_back(absl::StripAsciiWhitespace(line.substr(line.find(' '))));
    ASSIGN_OR_RETURN(std::vector<v1::Media> media, named.Load());
    unsent.push_back(std::move(media[0]));
    return absl::OkStatus();
  }

  // Adds the question and its answer to `chat`, or on failure neither. Its files stay in `unsent`
  // if another try could succeed.
  absl::Status Answer(const Client& client, const std::string& question,
                      std::vector<v1::Media>& unsent, v1::GenerateRequest& chat) const {
    if (!IsValidUtf8(question)) return absl::InvalidArgumentError("the line is not valid UTF-8");
    v1::GenerateRequest request = chat;
    AddMessage("user", question, request);
    AttachMedia(unsent, request);
    interrupted = false;
    // Only once, so that a second Ctrl-C ends a wait for a silent server.
    if (interactive_) OnInterrupt([](int /*number*/) { interrupted = true; }, SA_RESETHAND);
    const absl::StatusOr<std::string> answer =
        PrintAnswer(client, request, settings_.Timeout(), [] { return interrupted.load(); });
    if (absl::IsInvalidArgument(answer.status()) && !unsent.empty()) {
      unsent.clear();
      return absl::InvalidArgumentError(
          absl::StrCat(answer.status().message(), "; the line and its files were dropped"));
    }
    RETURN_IF_ERROR(answer.status());
    unsent.clear();
    AddMessage("assistant", *answer, request);
    chat = std::move(request);
    return absl::OkStatus();
  }

  const bool interactive_ = isatty(STDIN_FILENO) != 0;
  GenerationFlags settings_;
  MediaFlags media_;
};

const bool kChatRegistered = RegisterCommand<Chat>("chat");

}  // namespace
}  // namespace pando
