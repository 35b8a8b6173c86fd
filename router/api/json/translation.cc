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

HttpRoute ErrandRoute(Relay& relay, Errand::Needs needs, const char* path, ErrandWork work,
                      ErrorWriter write_error) {
  const auto run = [work = std::move(work), write_error](const HttpRequest& request,
                                                         const Responder& responder,
                                                         const Errand& errand) {
    responder->OnDisconnect([errand] {});  // It stays in flight until its answer has been sent.
    work(request, errand, *responder,
         [responder, write_error, errand](absl::StatusOr<std::string> json) {
           errand.conclude();
           Reply(*responder, std::move(json), {}, write_error);
         });
  };
  const auto handle = [&relay, needs, run, write_error](HttpRequest request,
                                                        const Responder& responder) {
    const std::string key = ApiKey(request);
    const size_t bytes = request.body.size();
    const absl::Status admission =
        relay.StartErrand(key, bytes, needs, std::bind_front(run, std::move(request), responder));
    if (!admission.ok()) Reply(*responder, admission, {}, write_error);
  };
  return {"POST", path, handle};
}

HttpRoute TextRoute(Relay& relay, const char* path, TextAnswer answer, ErrorWriter write_error) {
  const auto work = [answer = std::move(answer)](const HttpRequest& request, const Errand&,
                                                 HttpResponder&, const JsonDone& done) {
    done(answer(request.body));
  };
  return ErrandRoute(relay, Errand::Needs::kText, path, work, write_error);
}

HttpRoute TokensRoute(Relay& relay, const char* path,
                      absl::StatusOr<Request> (*read)(std::string_view body),
                      std::string (*write)(std::span<const int32_t> tokens),
                      ErrorWriter write_error) {
  const auto work = [&relay, read, write](const HttpRequest& request, const Errand&,
                                          HttpResponder& responder, const JsonDone& done) {
    absl::StatusOr<Request> plain = read(request.body);
    if (!plain.ok()) return done(plain.status());
    relay.Tokenize(*std::move(plain), WatchClient(responder),
                   [write, done](const absl::StatusOr<std::vector<int32_t>>& tokens) {
                     tokens.ok() ? done(write(*tokens)) : done(tokens.status());
                   });
  };
  return ErrandRoute(relay, Errand::Needs::kText, path, work, write_error);
}

}  // namespace pando::router
