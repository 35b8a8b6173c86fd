#include "cli/batch.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "base/progress.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "cli/generation.h"
#include "cli/terminal.h"
#include "google/protobuf/json/json.h"

namespace pando {
namespace {

// How long a line waits for a router that is full or has no group.
constexpr absl::Duration kPatience = absl::Seconds(30);

struct Line {
  int number;
  std::string text;
};

absl::StatusOr<std::vector<Line>> ReadLines(const std::string& path) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(path == "-" ? "/dev/stdin" : path));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') < 2) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is UTF-16; save it as UTF-8"));
  }
  absl::StrReplaceAll({{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}}, &text);
  std::vector<Line> lines;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(absl::StripPrefix(line, kByteOrderMark));
    if (!line.empty()) lines.push_back({number, std::string(line)});
  }
  if (lines.empty()) return absl::InvalidArgumentError(absl::StrCat(path, " holds no request"));
  if (lines.front().text.starts_with('[') || lines.front().text == "{") {
    return absl::InvalidArgumentError(absl::StrCat(
        path, " is not JSON Lines: each line must be one whole object, as {\"prompt\": \"Hi\"}"));
  }
  return lines;
}

// Protobuf's message has random spacing, and positions in a text that the user never wrote.
absl::Status FieldError(const std::string& key, const absl::Status& status) {
  std::string reason(status.message());
  absl::RemoveExtraAsciiWhitespace(&reason);
  const size_t near = reason.find(", near ");
  const size_t cause = reason.find("): ", near);
  if (cause != std::string::npos) {
    const size_t path = reason.find(" @ ");
    const std::string where = path < near ? reason.substr(path + 3, near - path - 3) : "";
    reason = absl::StrCat(reason.substr(cause + 3), where.empty() ? "" : " (" + where + ")");
  }
  return absl::InvalidArgumentError(absl::StrCat("field \"", key, "\": ", reason));
}

// Reads `image`, `video` or `frames`. False for any other key.
absl::StatusOr<bool> ReadMediaField(const std::string& key, const Json& value, MediaFlags& media) {
  const auto wrong = [&](const char* wanted) {
    return absl::InvalidArgumentError(absl::StrCat("field \"", key, "\": must be ", wanted));
  };
  if (key != "image" && key != "video" && key != "frames") return false;
  if (value.is_null()) return true;
  if (key == "frames") {
    if (!value.is_number_unsigned() || value == 0 || value > 1'000'000) return wrong("a count");
    media.frames = value.get<int>();
    return true;
  }
  for (const Json& source : value.is_array() ? value : Json::array({value})) {
    if (!source.is_string()) return wrong("a path or a URL, or a list of those");
    (key == "image" ? media.images : media.videos).push_back(source.get<std::string>());
  }
  return true;
}

bool HasConstraint(const v1::Sampling& sampling) {
  return sampling.has_regex() || sampling.has_json_schema() || sampling.has_grammar() ||
         !sampling.choices().empty();
}

void ClearConstraint(v1::Sampling& sampling) {
  sampling.clear_regex();
  sampling.clear_json_schema();
  sampling.clear_grammar();
  sampling.clear_choices();
}

// Moves the line's `id`, if it has one, to `result`, and the files that it names to `media`.
absl::StatusOr<v1::GenerateRequest> ParseLine(std::string_view text, v1::GenerateRequest request,
                                              bool chat, Json& result, MediaFlags& media) {
  ASSIGN_OR_RETURN(const Json object, ParseJson(text));
  if (!object.is_object()) return absl::InvalidArgumentError("it is not a JSON object");
  if (object.contains("id")) result["id"] = object["id"];
  v1::GenerateRequest own;
  for (const auto& [key, value] : object.items()) {
    ASSIGN_OR_RETURN(const bool is_media, ReadMediaField(key, value, media));
    if (key == "id" || is_media) continue;
    Json field = Json::object({{key, value}});
    const auto& sampling = *v1::Sampling::descriptor();
    if (sampling.FindFieldByName(key) != nullptr ||
        sampling.FindFieldByCamelcaseName(key) != nullptr) {
      field = Json::object({{"sampling", field}});
    }
    v1::GenerateRequest part;
    const absl::Status status = google::protobuf::json::JsonStringToMessage(DumpJson(field), &part);
    if (!status.ok()) return FieldError(key, status);
    own.MergeFrom(part);
  }
  // Or the flags' system message would be answered alone.
  if (!own.has_prompt() && own.messages().empty() && own.token_ids().empty()) {
    return absl::InvalidArgumentError("give one of prompt, messages and token_ids");
  }
  if (chat && own.has_prompt() && own.messages().empty()) {
    AddMessage("user", own.prompt(), own);
    own.clear_prompt();
  }
  // Merging would add to these lists, where the line's own should win.
  if (own.sampling().stop_size() > 0) request.mutable_sampling()->clear_stop();
  if (HasConstraint(own.sampling())) ClearConstraint(*request.mutable_sampling());
  if (!own.messages().empty() && own.messages(0).role() == "system") request.clear_messages();
  request.MergeFrom(own);
  return request;
}

Json AnswerObject(const v1::GenerateResponse& response, const std::string& worker) {
  Json answer = ParseJson(ToJsonText(response)).value_or(Json::object());
  answer["worker"] = worker;
  return answer;
}

class Batch {
 public:
  Batch(const Client& client, const v1::GenerateRequest& defaults, const BatchOptions& options,
        std::vector<Line> lines)
      : client_(client), defaults_(defaults), options_(options), lines_(std::move(lines)) {}

  absl::Status Run() {
    ASSIGN_OR_RETURN(shared_media_, options_.media.Load());
    const absl::Time start = SteadyNow();
    if (options_.one_object) Print("{\"results\":[\n");
    bar_.emplace("requests", lines_.size(), WithCommas);
    {
      std::vector<std::jthread> threads(std::min<size_t>(options_.concurrency, lines_.size()));
      for (std::jthread& thread : threads) thread = std::jthread([this] { Work(); });
    }
    bar_.reset();
    if (options_.one_object) Print(absl::StrCat("],\"failed\":", failed_, "}\n"));
    Note(absl::StrFormat("[%s of %s prompt tokens cached; %s generated in %.2f s]",
                         WithCommas(cached_tokens_), WithCommas(prompt_tokens_),
                         WithCommas(completion_tokens_),
                         absl::ToDoubleSeconds(SteadyNow() - start)));
    if (failed_ == 0) return absl::OkStatus();
    return absl::UnknownError(absl::StrFormat("%d of %d requests failed", failed_, lines_.size()));
  }

 private:
  void Work() {
    for (size_t index = next_++; index < lines_.size(); index = next_++) {
      Json result = {{"line", lines_[index].number}};
      v1::GenerateResponse response;
      const auto request = RequestOf(lines_[index], result);
      const absl::StatusOr<std::string> worker =
          request.ok() ? Send(*request, response) : request.status();
      if (worker.ok()) {
        result.update(AnswerObject(response, *worker));
      } else {
        result["error"] = {{"code", absl::StatusCodeToString(worker.status().code())},
                           {"message", worker.status().message()}};
      }
      Record(index, DumpJson(result), worker.status(), response.usage());
    }
  }

  absl::StatusOr<v1::GenerateRequest> RequestOf(const Line& line, Json& result) const {
    MediaFlags own;
    ASSIGN_OR_RETURN(v1::GenerateRequest request,
                     ParseLine(line.text, defaults_, options_.chat, result, own));
    if (own.frames != 0 && own.videos.empty()) {
      return absl::InvalidArgumentError("field \"frames\": needs a video in the same line");
    }
    if (own.frames == 0) own.frames = options_.media.frames;
    ASSIGN_OR_RETURN(const std::vector<v1::Media> media,
                     own.Load(std::filesystem::path(options_.input).parent_path()));
    AttachMedia(own.empty() ? shared_media_ : media, request);
    return request;
  }

  absl::StatusOr<std::string> Send(const v1::GenerateRequest& request,
                                   v1::GenerateResponse& response) {
    absl::Duration waited;
    for (absl::Duration pause = absl::Milliseconds(50);; pause *= 2) {
      absl::StatusOr<std::string> worker = client_.Generate(request, options_.timeout, response);
      if (worker.ok()) given_up_ = false;
      const absl::Status& status = worker.status();
      if (!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) return worker;
      // Once one line has waited in vain, the rest don't wait until the router answers again.
      if (waited >= kPatience) given_up_ = true;
      if (given_up_) return worker;
      // While other lines get through, the router is only busy.
      const size_t taken = next_;
      pause = std::min(pause, absl::Seconds(1));
      absl::SleepFor(pause);
      waited = next_ == taken ? waited + pause : absl::ZeroDuration();
    }
  }

  void Record(size_t index, std::string result, const absl::Status& status,
              const v1::Usage& usage) {
    const std::lock_guard lock(mutex_);
    prompt_tokens_ += usage.prompt_tokens();
    cached_tokens_ += usage.cached_tokens();
    completion_tokens_ += usage.completion_tokens();
    bar_->Hide();
    if (!status.ok()) {
      ++failed_;
      PrintError(WithContext(status, absl::StrCat("line ", lines_[index].number)));
    }
    unprinted_[index] = std::move(result);
    while (auto entry = unprinted_.extract(printed_)) {
      const bool last = ++printed_ == lines_.size();
      Print(entry.mapped() + (options_.one_object && !last ? ",\n" : "\n"));
    }
    bar_->Set(static_cast<int64_t>(printed_ + unprinted_.size()));
  }

  const Client& client_;
  const v1::GenerateRequest& defaults_;
  const BatchOptions& options_;
  const std::vector<Line> lines_;
  std::vector<v1::Media> shared_media_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> given_up_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::optional<ProgressBar> bar_;
  std::map<size_t, std::string> unprinted_;
  size_t printed_ = 0;
  int failed_ = 0;
  int64_t prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t completion_tokens_ = 0;
};

}  // namespace

absl::Status RunBatch(const Client& client, const v1::GenerateRequest& defaults,
                      const BatchOptions& options) {
  ASSIGN_OR_RETURN(std::vector<Line> lines, ReadLines(options.input));
  RETURN_IF_ERROR(client.Ping());
  return Batch(client, defaults, options, std::move(lines)).Run();
}

std::string AnswerJson(const v1::GenerateResponse& response, const std::string& worker) {
  return DumpJson(AnswerObject(response, worker));
}

}  // namespace pando
