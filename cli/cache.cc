#include <algorithm>
#include <chrono>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "cli/cache_file.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/generation.h"
#include "cli/media_flags.h"
#include "cli/terminal.h"
#include "grpcpp/channel.h"
#include "pando/v1/cache.grpc.pb.h"

namespace pando {
namespace {

constexpr auto kExplainTimeout = std::chrono::seconds(30);

class Cache final : public Command {
 public:
  std::string Summary() const override {
    return "Save or load a router's caches, or explain what of a prompt is cached";
  }

  std::vector<Flag> Flags() override {
    std::vector<Flag> flags = {
        {"action", &action_, "What to do", {"save", "load", "explain"}},
        {"argument", &words_,
         "The file to save or load, or the prompt to explain. Without one, the prompt is read "
         "from standard input"},
        {"--model", &model_, "The served name, if the router has several"},
        {"--request-id", &request_id_, "Explain the past request with this pando-request-id"},
        {"--chat", &chat_, "Explain the prompt as a user's message. --system implies it"},
        {"--system", &system_, "A system message before the prompt"},
        {"--cache-salt", &cache_salt_, "The salt that the prompt would be sent with"},
        {"--json", &json_, "Print one JSON object"}};
    std::ranges::copy(media_.Flags(), std::back_inserter(flags));
    return client_.Before(flags);
  }

  absl::Status Run() override {
    if (action_.empty()) return UsageError("say what to do: save FILE, load FILE or explain");
    if (!IsValidUtf8(absl::StrCat(model_, " ", request_id_, " ", system_, " ", cache_salt_))) {
      return UsageError("a flag's value is not valid UTF-8");
    }
    RETURN_IF_ERROR(media_.CheckFrames());
    ASSIGN_OR_RETURN(const Client client, client_.Connect());
    if (action_ == "explain") return Explain(client);
    if (words_.size() != 1 || words_[0].empty()) {
      return UsageError(absl::StrCat("give one file: pando cache ", action_, " FILE"));
    }
    if (!request_id_.empty() || HasPromptFlags()) {
      return UsageError(
          "--request-id, --chat, --system, --cache-salt, --image and --video are only for explain");
    }
    return action_ == "save" ? Save(client) : Load(client);
  }

 private:
  bool HasPromptFlags() const {
    return chat_ || !system_.empty() || !cache_salt_.empty() || !media_.empty();
  }

  absl::Status Save(const Client& client) const {
    ASSIGN_OR_RETURN(const SaveTotals saved, SaveCacheFile(client, model_, words_[0]));
    std::string report =
        json_ ? absl::StrFormat(R"({"prefixes":%d,"tokens":%d,"bytes":%d)", saved.prefixes,
                                saved.tokens, saved.bytes)
              : absl::StrFormat("Saved %s tokens to %s (%s).", WithCommas(saved.tokens), words_[0],
                                HumanBytes(saved.bytes));
    if (saved.pictures > 0) {
      report += json_ ? absl::StrFormat(R"(,"pictures":%d)", saved.pictures)
                      : absl::StrFormat(" Encoded pictures: %s.", WithCommas(saved.pictures));
    }
    Print(report + (json_ ? "}\n" : "\n"));
    return absl::OkStatus();
  }

  absl::Status Load(const Client& client) const {
    ASSIGN_OR_RETURN(const LoadTotals loaded, LoadCacheFile(client, model_, words_[0]));
    std::string report =
        json_ ? absl::StrFormat(
                    R"({"prefixes":%d,"copied_tokens":%d,"computed_tokens":%d,"skipped_tokens":%d)",
                    loaded.prefixes, loaded.copied_tokens, loaded.computed_tokens,
                    loaded.skipped_tokens)
              : absl::StrFormat("Loaded %s: %s tokens copied, %s computed again, %s left out.",
                                words_[0], WithCommas(loaded.copied_tokens),
                                WithCommas(loaded.computed_tokens),
                                WithCommas(loaded.skipped_tokens));
    if (loaded.copied_pictures + loaded.skipped_pictures > 0) {
      report += json_ ? absl::StrFormat(R"(,"copied_pictures":%d,"skipped_pictures":%d)",
                                        loaded.copied_pictures, loaded.skipped_pictures)
                      : absl::StrFormat(" Encoded pictures: %s copied, %s left out.",
                                        WithCommas(loaded.copied_pictures),
                                        WithCommas(loaded.skipped_pictures));
    }
    Print(report + (json_ ? "}\n" : "\n"));
    return absl::OkStatus();
  }

  absl::Status DescribePrompt(v1::GenerateRequest& request) const {
    ASSIGN_OR_RETURN(const std::string prompt, ReadPrompt(words_, "--request-id"));
    request.set_model(model_);
    request.set_cache_salt(cache_salt_);
    if (!system_.empty()) AddMessage("system", system_, request);
    if (chat_ || !system_.empty()) {
      AddMessage("user", prompt, request);
    } else {
      request.set_prompt(prompt);
    }
    ASSIGN_OR_RETURN(const std::vector<v1::Media> media, media_.Load());
    AttachMedia(media, request);
    return absl::OkStatus();
  }

  absl::Status Explain(const Client& client) const {
    v1::ExplainRequest request;
    if (request_id_.empty()) {
      RETURN_IF_ERROR(DescribePrompt(*request.mutable_request()));
    } else if (words_.empty() && !HasPromptFlags()) {
      request.set_request_id(request_id_);
    } else {
      return UsageError("give a prompt or --request-id, not both");
    }
    grpc::ClientContext call;
    client.Prepare(call);
    call.set_deadline(std::chrono::system_clock::now() + kExplainTimeout);
    v1::ExplainResponse response;
    RETURN_IF_ERROR(
        client.Explain(v1::Cache::Stub(client.channel()).Explain(&call, request, &response)));
    if (json_) {
      Print(ToJsonText(response) + "\n");
      return absl::OkStatus();
    }
    Print(response.summary() + "\n");
    for (const v1::CacheHolder& holder : response.holders()) {
      Print(absl::StrFormat(
          "  Group %s: %s in the pool, %s in host memory, %s on disk, %s pinned\n", holder.worker(),
          WithCommas(holder.device_tokens()), WithCommas(holder.host_tokens()),
          WithCommas(holder.disk_tokens()), WithCommas(holder.pinned_tokens())));
    }
    return absl::OkStatus();
  }

  std::string action_;
  std::vector<std::string> words_;
  ClientFlags client_;
  std::string model_;
  std::string request_id_;
  std::string system_;
  std::string cache_salt_;
  MediaFlags media_;
  bool chat_ = false;
  bool json_ = false;
};

const bool kCacheRegistered = RegisterCommand<Cache>("cache");

}  // namespace
}  // namespace pando
