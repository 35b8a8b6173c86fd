#include "net/http_connection.h"

#include <algorithm>
#include <boost/beast/http/status.hpp>
#include <exception>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/log.h"
#include "net/http_responder.h"

namespace pando {
namespace {

using boost::system::error_code;
using Outcome = ByteStream::Outcome;

// Closing a socket that has unread input resets it, and the client may lose the answer.
constexpr absl::Duration kLinger = absl::Seconds(5);
// For a connection past the limit to send its request.
constexpr absl::Duration kSurplusPatience = absl::Seconds(5);
constexpr int64_t kSmallBodyBytes = 1 << 20;

}  // namespace

HttpConnection::HttpConnection(std::shared_ptr<HttpLoopState> loop, Socket socket)
    : loop_(std::move(loop)),
      socket_(std::move(socket)),
      stream_(socket_.native_handle(), options().tls.get()),
      timer_(socket_.get_executor()) {}

void HttpConnection::Start() {
  loop_->connections.insert(shared_from_this());
  if (!Admit()) {
    if (loop_->surplus.size() >= loop_->load->max_surplus) loop_->surplus.front()->Close();
    loop_->surplus.push_back(this);
  }
  greeting_ = stream_.in_handshake();
  AwaitRequest();
}

void HttpConnection::Send(const HttpHead& head, std::string_view body) {
  if (stage_ != Stage::kHandling) return;
  stage_ = Stage::kAnswered;
  Queue(absl::StrCat(Head(head, body.size()), framing_.head_only ? "" : body));
}

void HttpConnection::StartStream(const HttpHead& head) {
  if (stage_ != Stage::kHandling) return;
  stage_ = Stage::kStreaming;
  framing_.keep_alive &= framing_.chunked;
  Queue(Head(head, std::nullopt));
}

void HttpConnection::Write(std::string_view chunk, std::function<void(bool)> done) {
  Queue(FormatChunk(chunk, framing_), std::move(done));
}

void HttpConnection::End() {
  if (!streaming()) return;
  stage_ = Stage::kAnswered;
  Queue(FormatLastChunk(framing_));
}

void HttpConnection::Abandon() {
  if (streaming()) Close();
  if (stage_ == Stage::kHandling) Refuse({500, "the server dropped the request"});
}

void HttpConnection::CloseIfIdle() {
  if (stage_ == Stage::kIdle) Close();
}

void HttpConnection::Close() {
  if (stage_ == Stage::kClosed) return;
  if (std::exchange(stage_, Stage::kClosed) == Stage::kIdle) stream_.EndOutput();
  NoteArriving(0);
  if (admitted_) {
    --loop_->load->connections;
  } else {
    loop_->surplus.remove(this);
  }
  const auto self = shared_from_this();
  error_code ignored;
  std::ignore = socket_.close(ignored);
  timer_.cancel();
  EndExchange(/*disconnected=*/true);
  for (const Output& output : std::exchange(output_, {})) {
    if (output.done) output.done(false);
  }
  loop_->connections.erase(self);
  loop_->NoteIfDrained();
}

void HttpConnection::Arm(absl::Duration limit) {
  if (!admitted_) limit = std::min(limit, kSurplusPatience);
  timer_.expires_after(absl::ToChronoNanoseconds(limit));
  timer_.async_wait([this, self = shared_from_this()](error_code error) {
    // The timer may have been set again after it fired.
    if (error || timer_.expiry() > Clock::now()) return;
    if (stage_ == Stage::kReceiving) return Refuse({408, "the request took too long to arrive"});
    Close();
  });
}

void HttpConnection::Await(Outcome readiness, std::function<void()> then) {
  auto resume = [this, self = shared_from_this(), then = std::move(then)](error_code error) {
    if (error) Close();
    if (stage_ != Stage::kClosed) then();
  };
  if (readiness == Outcome::kMoved) {
    return loop_->Post([resume = std::move(resume)] { resume({}); });
  }
  socket_.async_wait(readiness == Outcome::kAwaitReadable ? Socket::wait_read : Socket::wait_write,
                     std::move(resume));
}

void HttpConnection::AwaitRequest() {
  stage_ = Stage::kIdle;
  framing_ = {};
  path_.clear();
  Arm(greeting_ ? options().handshake_limit : options().idle_limit);
  Parse();
  Read();
}

// One read a turn, so that a fast sender cannot keep the thread.
void HttpConnection::Read() {
  // Requests sent ahead of their turn wait in the socket once a few are buffered.
  if (reading_ || stage_ == Stage::kClosed || input_.size() > options().max_header_bytes) return;
  reading_ = true;
  ReadWhen(Outcome::kMoved);
}

void HttpConnection::ReadWhen(Outcome readiness) {
  Await(readiness, [this] {
    const ByteStream::Result next = stream_.Read(loop_->buffer);
    if (greeting_ && !stream_.in_handshake()) {
      greeting_ = false;
      Arm(options().idle_limit);
    }
    if (next.outcome == Outcome::kAwaitReadable || next.outcome == Outcome::kAwaitWritable) {
      return ReadWhen(next.outcome);
    }
    reading_ = false;
    if (next.outcome == Outcome::kEnded && stage_ == Stage::kAnswered) return;
    if (next.outcome == Outcome::kEnded || next.outcome == Outcome::kFailed) return Close();
    if (next.outcome == Outcome::kNotTls) return Refuse({400, "this port speaks TLS; use https"});
    if (stage_ != Stage::kLingering) input_.append(loop_->buffer.data(), next.bytes);
    Parse();
    input_.shrink_to_fit();
    Read();
  });
}

void HttpConnection::Parse() {
  // Some clients follow a body with a blank line.
  if (stage_ == Stage::kIdle) input_.erase(0, input_.find_first_not_of("\r\n"));
  while (!input_.empty() && (stage_ == Stage::kIdle || stage_ == Stage::kReceiving)) {
    if (std::exchange(stage_, Stage::kReceiving) == Stage::kIdle) {
      reader_ = HttpReader::Make(options());
      Arm(options().read_limit);
    }
    const bool had_head = reader_->has_head();
    const size_t waiting = input_.size();
    if (const auto refusal = reader_->Take(input_)) return Refuse(*refusal);
    if (input_.size() == waiting) break;
    if (!reader_->has_head()) continue;
    if (const auto refusal = CheckPlace()) return Refuse(*refusal);
    if (reader_->has_all()) return Dispatch();
    if (!had_head && absl::EqualsIgnoreCase(reader_->request().Header("expect"), "100-continue")) {
      Queue("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }
  if (stage_ != Stage::kReceiving) return;
  if (const auto refusal = CheckArriving()) Refuse(*refusal);
}

bool HttpConnection::Admit() {
  std::atomic<int>& connections = loop_->load->connections;
  admitted_ = connections++ < options().max_connections;
  if (admitted_) {
    loop_->surplus.remove(this);
  } else {
    --connections;
  }
  return admitted_;
}

std::optional<HttpRefusal> HttpConnection::CheckPlace() {
  if (!admitted_ && Admit()) Arm(options().read_limit);
  if (admitted_ || std::ranges::count(options().vital_paths, reader_->request().path) > 0) {
    return std::nullopt;
  }
  return {{429, absl::StrCat("the server is at its limit of ",
                             WithCommas(options().max_connections), " connections; retry later")}};
}

std::optional<HttpRefusal> HttpConnection::CheckArriving() {
  const HttpRequest& request = reader_->request();
  // Thousands of short headers take far more memory than their bytes.
  NoteArriving(std::ssize(request.body) +
               static_cast<int64_t>(request.headers.capacity() * sizeof(HttpHeaders::value_type)));
  const int64_t limit = options().max_arriving_bytes * (arriving_bytes_ > kSmallBodyBytes ? 1 : 2);
  if (loop_->load->arriving_bytes <= limit) return std::nullopt;
  return {{429, "too many large requests are arriving; retry later"}};
}

void HttpConnection::NoteArriving(int64_t bytes) {
  loop_->load->arriving_bytes += bytes - std::exchange(arriving_bytes_, bytes);
}

void HttpConnection::Refuse(const HttpRefusal& refusal) {
  stage_ = Stage::kHandling;
  if (const auto reader = std::move(reader_)) path_ = reader->request().path;
  NoteArriving(0);
  framing_.keep_alive = false;
  const HttpError error = MakeHttpError(options(), refusal.status, refusal.message, path_);
  Send(error.head, error.body);
}

void HttpConnection::Dispatch() {
  stage_ = Stage::kHandling;
  Disarm();
  NoteArriving(0);
  const std::unique_ptr<HttpReader> reader = std::move(reader_);
  framing_ = reader->framing();
  framing_.keep_alive &= admitted_;
  path_ = reader->request().path;
  exchange_ = std::make_shared<HttpExchange>(HttpExchange{this});
  try {
    loop_->handler(std::move(reader->request()), MakeHttpResponder(loop_, exchange_));
  } catch (const std::exception& exception) {
    Log(Severity::kError, "an HTTP handler failed", {{"error", exception.what()}});
  }
}

std::string HttpConnection::Head(const HttpHead& head, std::optional<size_t> length) {
  framing_.keep_alive &= !loop_->draining;
  const auto status = boost::beast::http::int_to_status(head.status);
  return FormatHead(head, boost::beast::http::obsolete_reason(status), framing_, length);
}

void HttpConnection::Queue(std::string bytes, std::function<void(bool)> done) {
  output_.push_back({std::move(bytes), std::move(done)});
  if (output_.size() == 1) Flush();
}

void HttpConnection::Flush() {
  const auto self = shared_from_this();
  while (!output_.empty()) {
    Output& output = output_.front();
    const auto [outcome, bytes] = stream_.Write(std::string_view(output.bytes).substr(output.sent));
    if (outcome == Outcome::kAwaitReadable || outcome == Outcome::kAwaitWritable) {
      Arm(options().write_limit);
      return Await(outcome, [this] {
        if (stage_ != Stage::kReceiving) Disarm();
        Flush();
      });
    }
    if (outcome != Outcome::kMoved) return Close();
    output.sent += bytes;
    if (output.sent < output.bytes.size()) continue;
    if (output.done) output.done(true);
    output_.pop_front();
  }
  if (stage_ != Stage::kAnswered) return;
  EndExchange(/*disconnected=*/false);
  if (framing_.keep_alive) return loop_->draining ? Close() : AwaitRequest();
  stage_ = Stage::kLingering;
  std::string().swap(input_);
  stream_.EndOutput();
  Arm(kLinger);
  Read();
}

void HttpConnection::EndExchange(bool disconnected) {
  const std::shared_ptr<HttpExchange> exchange = std::move(exchange_);
  if (exchange == nullptr) return;
  exchange->connection = nullptr;
  exchange->disconnected = disconnected;
  for (const auto& callback : std::exchange(exchange->on_disconnect, {})) {
    if (disconnected) callback();
  }
}

}  // namespace pando
