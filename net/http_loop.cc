#include "net/http_loop.h"

#include <unistd.h>

#include <array>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <deque>
#include <exception>
#include <optional>
#include <set>
#include <thread>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "base/format.h"
#include "base/log.h"
#include "net/http_wire.h"

namespace pando {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::generic::stream_protocol, Executor>;
using Clock = std::chrono::steady_clock;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

// Closing a socket that has unread input resets it, and the client may lose the answer.
constexpr absl::Duration kLinger = absl::Seconds(5);
// While this many times the largest body is arriving, only small requests are taken.
constexpr int kArrivingBodies = 8;
constexpr int64_t kSmallBodyBytes = 1 << 20;

class Connection;

// Other threads only Post and wait for `drained`. All else in this file runs on the loop's thread.
struct Shared {
  void Post(std::function<void()> task) { asio::post(io, std::move(task)); }
  void NoteIfDrained() {
    if (draining && connections.empty() && !drained.HasBeenNotified()) drained.Notify();
  }

  asio::io_context io{1};
  HttpServerOptions options;
  HttpHandler handler;
  std::set<std::shared_ptr<Connection>> connections;
  int64_t arriving_bytes = 0;
  bool draining = false;
  absl::Notification drained;
};

// What a connection and a responder share about one request.
struct Exchange {
  Connection* connection = nullptr;  // Null once the exchange has ended.
  bool disconnected = false;
  std::vector<std::function<void()>> on_disconnect;
};

std::shared_ptr<HttpResponder> MakeResponder(std::shared_ptr<Shared> shared,
                                             std::shared_ptr<Exchange> exchange);

// Serves one request at a time. It keeps reading meanwhile, which is how it sees the client leave.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::shared_ptr<Shared> shared, Socket socket)
      : shared_(std::move(shared)), socket_(std::move(socket)), timer_(socket_.get_executor()) {}

  void AwaitRequest() {
    stage_ = Stage::kIdle;
    framing_ = {};
    parser_.emplace();
    parser_->header_limit(options().max_header_bytes);
    parser_->body_limit(options().max_body_bytes);
    Arm(options().idle_limit);
    Parse();
    Read();
  }

  void Send(const HttpHead& head, std::string_view body) {
    if (stage_ != Stage::kHandling) return;
    stage_ = Stage::kAnswered;
    Queue(absl::StrCat(Head(head, body.size()), framing_.head_only ? "" : body));
  }

  void StartStream(const HttpHead& head) {
    if (stage_ != Stage::kHandling) return;
    stage_ = Stage::kStreaming;
    framing_.keep_alive &= framing_.chunked;
    Queue(Head(head, std::nullopt));
  }

  bool streaming() const { return stage_ == Stage::kStreaming; }

  void Write(std::string_view chunk, std::function<void(bool)> done) {
    Queue(FormatChunk(chunk, framing_), std::move(done));
  }

  void End() {
    if (!streaming()) return;
    stage_ = Stage::kAnswered;
    Queue(FormatLastChunk(framing_));
  }

  void Abandon() {
    if (streaming()) Close();
    if (stage_ == Stage::kHandling) Refuse(500, "the server dropped the request");
  }

  void CloseIfIdle() {
    if (stage_ == Stage::kIdle) Close();
  }

  void Close() {
    if (stage_ == Stage::kClosed) return;
    stage_ = Stage::kClosed;
    NoteArriving(0);
    const auto self = shared_from_this();
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    EndExchange(/*disconnected=*/true);
    for (const Output& output : std::exchange(output_, {})) {
      if (output.done) output.done(false);
    }
    shared_->connections.erase(self);
    shared_->NoteIfDrained();
  }

 private:
  enum class Stage { kIdle, kReceiving, kHandling, kStreaming, kAnswered, kLingering, kClosed };
  struct Output {
    std::string bytes;
    std::function<void(bool)> done;
    size_t sent = 0;
  };

  const HttpServerOptions& options() const { return shared_->options; }

  void Arm(absl::Duration limit) {
    timer_.expires_after(absl::ToChronoNanoseconds(limit));
    timer_.async_wait([this, self = shared_from_this()](error_code error) {
      // The timer may have been set again after it fired.
      if (error || timer_.expiry() > Clock::now()) return;
      if (stage_ == Stage::kReceiving) return Refuse(408, "the request took too long to arrive");
      Close();
    });
  }

  void Disarm() { timer_.expires_at(Clock::time_point::max()); }

  void Read() {
    // Requests sent ahead of their turn wait in the socket once a few are buffered.
    if (reading_ || stage_ == Stage::kClosed || input_.size() > options().max_header_bytes) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(buffer_),
                            [this, self = shared_from_this()](error_code error, size_t size) {
                              reading_ = false;
                              if (error == asio::error::eof && stage_ == Stage::kAnswered) return;
                              if (error) return Close();
                              if (stage_ != Stage::kLingering) input_.append(buffer_.data(), size);
                              Parse();
                              Read();
                            });
  }

  void Parse() {
    while (!input_.empty() && (stage_ == Stage::kIdle || stage_ == Stage::kReceiving)) {
      if (std::exchange(stage_, Stage::kReceiving) == Stage::kIdle) Arm(options().read_limit);
      const bool had_header = parser_->is_header_done();
      error_code error;
      input_.erase(0, parser_->put(asio::buffer(input_), error));
      if (error == http::error::need_more && input_.size() <= options().max_header_bytes) return;
      if (error) return RefuseInput(error);
      if (parser_->is_done()) return Dispatch();
      NoteArriving(std::ssize(parser_->get().body()));
      if (arriving_bytes_ > kSmallBodyBytes &&
          shared_->arriving_bytes > kArrivingBodies * options().max_body_bytes) {
        return Refuse(429, "too many large requests are arriving; retry later");
      }
      if (!had_header && parser_->is_header_done() &&
          absl::EqualsIgnoreCase(parser_->get()[http::field::expect], "100-continue")) {
        Queue("HTTP/1.1 100 Continue\r\n\r\n");
      }
    }
  }

  void NoteArriving(int64_t bytes) {
    shared_->arriving_bytes += bytes - std::exchange(arriving_bytes_, bytes);
  }

  void RefuseInput(error_code error) {
    if (error == http::error::body_limit) {
      Refuse(413, "the request's body is over " + HumanBytes(options().max_body_bytes));
    } else if (error == http::error::header_limit || error == http::error::need_more) {
      Refuse(431, "the request's headers are over " + HumanBytes(options().max_header_bytes));
    } else {
      Refuse(400, "the request is not valid HTTP/1.1: " + error.message());
    }
  }

  void Refuse(int status, std::string_view message) {
    if (std::exchange(stage_, Stage::kHandling) == Stage::kReceiving) {
      NotePath();
      std::string().swap(parser_->get().body());
      NoteArriving(0);
    }
    framing_.keep_alive = false;
    const HttpError error = MakeHttpError(options(), status, message, path_);
    Send(error.head, error.body);
  }

  void NotePath() {
    const std::string_view target = parser_->get().target();
    path_ = target.substr(0, target.find('?'));
  }

  void Dispatch() {
    stage_ = Stage::kHandling;
    Disarm();
    NotePath();
    NoteArriving(0);
    auto message = parser_->release();
    framing_ = {.keep_alive = message.keep_alive(),
                .head_only = message.method() == http::verb::head,
                .chunked = message.version() >= 11};
    const std::string_view target = message.target();
    const size_t mark = target.find('?');
    HttpRequest request = {
        .method = framing_.head_only ? "GET" : std::string(message.method_string()),
        .path = path_,
        .query = std::string(mark == target.npos ? "" : target.substr(mark + 1)),
        .body = std::move(message.body())};
    for (const auto& field : message) {
      request.headers.emplace_back(absl::AsciiStrToLower(std::string_view(field.name_string())),
                                   std::string(field.value()));
    }
    exchange_ = std::make_shared<Exchange>(Exchange{this});
    try {
      shared_->handler(std::move(request), MakeResponder(shared_, exchange_));
    } catch (const std::exception& exception) {
      Log(Severity::kError, "an HTTP handler failed", {{"error", exception.what()}});
    }
  }

  std::string Head(const HttpHead& head, std::optional<size_t> length) {
    framing_.keep_alive &= !shared_->draining;
    return FormatHead(head, http::obsolete_reason(http::int_to_status(head.status)), framing_,
                      length);
  }

  void Queue(std::string bytes, std::function<void(bool)> done = nullptr) {
    output_.push_back({std::move(bytes), std::move(done)});
    if (output_.size() == 1) Flush();
  }

  void Flush() {
    const auto self = shared_from_this();
    while (!output_.empty()) {
      Output& output = output_.front();
      error_code error;
      output.sent += socket_.write_some(asio::buffer(output.bytes) + output.sent, error);
      if (error == asio::error::would_block) {
        Arm(options().write_limit);
        return socket_.async_wait(Socket::wait_write, [this, self](error_code) {
          if (stage_ == Stage::kClosed) return;
          if (stage_ != Stage::kReceiving) Disarm();
          Flush();
        });
      }
      if (error) return Close();
      if (output.sent < output.bytes.size()) continue;
      if (output.done) output.done(true);
      output_.pop_front();
    }
    if (stage_ != Stage::kAnswered) return;
    EndExchange(/*disconnected=*/false);
    if (framing_.keep_alive) return shared_->draining ? Close() : AwaitRequest();
    stage_ = Stage::kLingering;
    input_.clear();
    error_code ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    Arm(kLinger);
    Read();
  }

  void EndExchange(bool disconnected) {
    const std::shared_ptr<Exchange> exchange = std::move(exchange_);
    if (exchange == nullptr) return;
    exchange->connection = nullptr;
    exchange->disconnected = disconnected;
    for (const auto& callback : std::exchange(exchange->on_disconnect, {})) {
      if (disconnected) callback();
    }
  }

  const std::shared_ptr<Shared> shared_;
  Socket socket_;
  Timer timer_;
  Stage stage_ = Stage::kIdle;
  bool reading_ = false;
  int64_t arriving_bytes_ = 0;
  std::array<char, 16 << 10> buffer_{};
  std::string input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpFraming framing_;
  std::string path_;
  std::shared_ptr<Exchange> exchange_;
  std::deque<Output> output_;
};

// Carries each call to the loop's thread, which it keeps running.
class Responder final : public HttpResponder {
 public:
  Responder(std::shared_ptr<Shared> shared, std::shared_ptr<Exchange> exchange)
      : shared_(std::move(shared)),
        exchange_(std::move(exchange)),
        work_(shared_->io.get_executor()) {}
  ~Responder() override { IfOpen(&Connection::Abandon); }

  void Send(HttpHead head, std::string body) override {
    IfOpen(
        [head = std::move(head), body = std::move(body)](Connection& to) { to.Send(head, body); });
  }

  void StartStream(HttpHead head) override {
    IfOpen([head = std::move(head)](Connection& to) { to.StartStream(head); });
  }

  void Write(std::string chunk, std::function<void(bool)> done) override {
    shared_->Post([exchange = exchange_, chunk = std::move(chunk), done = std::move(done)] {
      if (exchange->connection != nullptr && exchange->connection->streaming()) {
        exchange->connection->Write(chunk, done);
      } else if (done) {
        done(false);
      }
    });
  }

  void End() override { IfOpen(&Connection::End); }

  void OnDisconnect(std::function<void()> callback) override {
    shared_->Post([exchange = exchange_, callback = std::move(callback)] {
      if (exchange->connection != nullptr) exchange->on_disconnect.push_back(callback);
      if (exchange->disconnected) callback();
    });
  }

 private:
  void IfOpen(std::function<void(Connection&)> action) {
    shared_->Post([exchange = exchange_, action = std::move(action)] {
      if (exchange->connection != nullptr) action(*exchange->connection->shared_from_this());
    });
  }

  const std::shared_ptr<Shared> shared_;
  const std::shared_ptr<Exchange> exchange_;
  const asio::executor_work_guard<Executor> work_;
};

std::shared_ptr<HttpResponder> MakeResponder(std::shared_ptr<Shared> shared,
                                             std::shared_ptr<Exchange> exchange) {
  return std::make_shared<Responder>(std::move(shared), std::move(exchange));
}

class Loop final : public HttpLoop {
 public:
  Loop(HttpServerOptions options, HttpHandler handler) {
    shared_->options = std::move(options);
    shared_->handler = std::move(handler);
    std::thread([shared = shared_] { shared->io.run(); }).detach();
  }

  ~Loop() override {
    absl::Notification closed;
    shared_->Post([&] {
      for (const auto& connection : std::set(shared_->connections)) connection->Close();
      shared_->Post([&] { closed.Notify(); });
    });
    closed.WaitForNotification();
  }

  void Adopt(int descriptor) override {
    shared_->Post([this, descriptor] {
      Socket socket(shared_->io.get_executor());
      error_code error;
      if (socket.assign({AF_UNSPEC, IPPROTO_TCP}, descriptor, error)) {
        close(descriptor);
        return;
      }
      if (socket.non_blocking(true, error)) return;
      const auto connection = std::make_shared<Connection>(shared_, std::move(socket));
      shared_->connections.insert(connection);
      connection->AwaitRequest();
    });
  }

  void Drain() override {
    shared_->Post([this] {
      shared_->draining = true;
      for (const auto& connection : std::set(shared_->connections)) connection->CloseIfIdle();
      shared_->NoteIfDrained();
    });
  }

  void AwaitDrained(absl::Duration timeout) override {
    shared_->drained.WaitForNotificationWithTimeout(timeout);
  }

 private:
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  const asio::executor_work_guard<Executor> work_{shared_->io.get_executor()};
};

}  // namespace

std::unique_ptr<HttpLoop> HttpLoop::Start(HttpServerOptions options, HttpHandler handler) {
  return std::make_unique<Loop>(std::move(options), std::move(handler));
}

}  // namespace pando
