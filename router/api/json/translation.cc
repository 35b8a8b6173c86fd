#include "router/api/json/translation.h"

#include <utility>
#include <vector>

#include "router/relay/relay.h"

namespace pando::router {
namespace {

using Responder = std::shared_ptr<HttpResponder>;

HttpHeaders Headers(const Receipt& receipt) {
  // OpenAI's clients show the second in their errors and logs, and Anthropic's the third.
  HttpHeaders headers = {{"pando-request-id", receipt.request_id},
                         {"x-request-id", receipt.request_id},
                         {"request-id", receipt.request_id}};
  if (!receipt.worker.empty()) headers.emplace_back("pando-worker", receipt.worker);
  return headers;
}

// The HTTP side of one call to the relay.
class Generation {
 public:
  Generation(std::unique_ptr<Translation> translation, ErrorWriter write_error, std::string body,
             Responder responder)
      : translation_(std::move(translation)),
        write_error_(write_error),
        body_(std::move(body)),
        responder_(std::move(responder)) {}

  absl::StatusOr<Request> Parse() { return translation_->Read(std::exchange(body_, {})); }

  void Write(const Receipt& receipt, const Output& output, ReadPause pause) {
    // Not before, so that a refusal still gets its status, and the head can name the group.
    if (!std::exchange(streaming_, true)) {
      HttpHead head{200, "text/event-stream; charset=utf-8", Headers(receipt)};
      head.headers.emplace_back("Cache-Control", "no-cache");
      head.headers.emplace_back("X-Accel-Buffering", "no");
      responder_->StartStream(std::move(head));
    }
    std::string events = translation_->Events(receipt, output);
    if (events.empty()) return;
    responder_->Write(std::move(events),
                      [pause = std::move(pause)](bool) mutable { pause.reset(); });
  }

  void End(const Receipt& receipt, const absl::StatusOr<std::vector<Output>>& outputs) {
    const absl::Status& status = outputs.status();
    if (streaming_) {
      responder_->Write(status.ok()
                            ? translation_->LastEvents(receipt)
                            : translation_->FailureEvents(receipt, status, write_error_(status)),
                        nullptr);
      responder_->End();
    } else if (status.ok()) {
      Reply(*responder_, translation_->Whole(receipt, *outputs), Headers(receipt));
    } else {
      Reply(*responder_, status, Headers(receipt), write_error_);
    }
  }

 private:
  const std::unique_ptr<Translation> translation_;
  const ErrorWriter write_error_;
  std::string body_;
  const Responder responder_;
  bool streaming_ = false;
};

using PoolWork =
    std::function<void(std::string_view body, const std::string& tenant, const Responder&)>;

HttpHandler OnPool(Relay& relay, PoolWork work, ErrorWriter write_error) {
  return [&relay, work = std::move(work), write_error](HttpRequest request,
                                                       const Responder& responder) {
    const auto caller = relay.keys().Authenticate(ApiKey(request));
    if (!caller.ok()) return Reply(*responder, caller.status(), {}, write_error);
    const size_t bytes = request.body.size();
    const absl::Status admission = relay.Post(
        bytes, std::bind_front(work, std::move(request.body), caller->tenant, responder));
    if (!admission.ok()) Reply(*responder, admission, {}, write_error);
  };
}

}  // namespace

HttpRoute GenerateRoute(Relay& relay, const char* path,
                        std::function<std::unique_ptr<Translation>()> translate,
                        ErrorWriter write_error) {
  const auto handle = [&relay, path, translate = std::move(translate), write_error](
                          HttpRequest request, const Responder& responder) {
    const size_t bytes = request.body.size();
    const auto state =
        std::make_shared<Generation>(translate(), write_error, std::move(request.body), responder);
    responder->OnDisconnect(relay.Start({.method = path,
                                         .traceparent = std::string(request.Header("traceparent")),
                                         .api_key = ApiKey(request),
                                         .bytes = bytes,
                                         .parse = std::bind_front(&Generation::Parse, state),
                                         .on_output = std::bind_front(&Generation::Write, state),
                                         .on_end = std::bind_front(&Generation::End, state)}));
  };
  return {"POST", path, handle};
}

HttpRoute TextRoute(Relay& relay, const char* method, const char* path, TextAnswer answer,
                    ErrorWriter write_error) {
  const auto work = [answer = std::move(answer), write_error](std::string_view body,
                                                              const std::string& tenant,
                                                              const Responder& responder) {
    Reply(*responder, answer(body, tenant), {}, write_error);
  };
  return {method, path, OnPool(relay, work, write_error)};
}

HttpRoute TokensRoute(Relay& relay, const char* path,
                      absl::StatusOr<Request> (*read)(std::string_view body),
                      std::string (*write)(std::span<const int32_t> tokens),
                      ErrorWriter write_error) {
  const auto work = [=, &relay](std::string_view body, const std::string& /*tenant*/,
                                const Responder& responder) {
    const auto reply = [=](const absl::StatusOr<std::vector<int32_t>>& tokens) {
      if (!tokens.ok()) return Reply(*responder, tokens.status(), {}, write_error);
      Reply(*responder, write(*tokens));
    };
    absl::StatusOr<Request> request = read(body);
    if (!request.ok()) return reply(request.status());
    relay.Tokenize(*std::move(request), WatchClient(*responder), reply);
  };
  return {"POST", path, OnPool(relay, work, write_error)};
}

}  // namespace pando::router
