#ifndef PANDO_NET_HTTP_CONNECTION_H_
#define PANDO_NET_HTTP_CONNECTION_H_

#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/notification.h"
#include "net/byte_stream.h"
#include "net/http_loop.h"
#include "net/http_reader.h"
#include "net/http_server.h"
#include "net/http_wire.h"

namespace pando {

class HttpConnection;

// What the connections of one loop share. Other threads only Post and wait for `drained`.
struct HttpLoopState {
  void Post(std::function<void()> task) { boost::asio::post(io, std::move(task)); }
  void NoteIfDrained() {
    if (draining && connections.empty() && !drained.HasBeenNotified()) drained.Notify();
  }

  boost::asio::io_context io{1};
  HttpServerOptions options;
  HttpHandler handler;
  std::shared_ptr<HttpLoad> load;
  std::set<std::shared_ptr<HttpConnection>> connections;
  std::list<HttpConnection*> surplus;  // Those past the limit, oldest first.
  std::array<char, 64 << 10> buffer{};
  bool draining = false;
  absl::Notification drained;
};

// What a connection and a responder share about one request.
struct HttpExchange {
  HttpConnection* connection = nullptr;  // Null once the exchange has ended.
  bool disconnected = false;
  std::vector<std::function<void()>> on_disconnect;
};

// Serves one request at a time, on its loop's thread. It keeps reading meanwhile, which is how it
// sees the client leave.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  using Executor = boost::asio::io_context::executor_type;
  using Socket = boost::asio::posix::basic_stream_descriptor<Executor>;

  HttpConnection(std::shared_ptr<HttpLoopState> loop, Socket socket);

  // Joins the loop, which keeps it until it closes.
  void Start();

  // As HttpResponder's.
  void Send(const HttpHead& head, std::string_view body);
  void StartStream(const HttpHead& head);
  bool streaming() const { return stage_ == Stage::kStreaming; }
  void Write(std::string_view chunk, std::function<void(bool)> done);
  void End();
  void Abandon();

  void CloseIfIdle();
  void Close();

 private:
  using Clock = std::chrono::steady_clock;
  using Timer = boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>, Executor>;

  enum class Stage { kIdle, kReceiving, kHandling, kStreaming, kAnswered, kLingering, kClosed };
  struct Output {
    std::string bytes;
    std::function<void(bool)> done;
    size_t sent = 0;
  };

  const HttpServerOptions& options() const { return loop_->options; }

  void Arm(absl::Duration limit);
  void Disarm() { timer_.expires_at(Clock::time_point::max()); }
  // Runs `then` in a later turn, once the socket is as `readiness` asks, unless it has closed.
  void Await(ByteStream::Outcome readiness, std::function<void()> then);

  void AwaitRequest();
  void Read();
  void ReadWhen(ByteStream::Outcome readiness);
  void Parse();
  bool Admit();
  std::optional<HttpRefusal> CheckPlace();
  std::optional<HttpRefusal> CheckArriving();
  void NoteArriving(int64_t bytes);
  void Refuse(const HttpRefusal& refusal);
  void Dispatch();

  std::string Head(const HttpHead& head, std::optional<size_t> length);
  void Queue(std::string bytes, std::function<void(bool)> done = nullptr);
  void Flush();
  void EndExchange(bool disconnected);

  const std::shared_ptr<HttpLoopState> loop_;
  Socket socket_;
  ByteStream stream_;
  Timer timer_;
  Stage stage_ = Stage::kIdle;
  bool admitted_ = false;
  bool greeting_ = false;  // The handshake has not ended.
  bool reading_ = false;
  int64_t arriving_bytes_ = 0;
  std::string input_;
  std::unique_ptr<HttpReader> reader_;  // Only while a request is arriving.
  HttpFraming framing_;
  std::string path_;
  std::shared_ptr<HttpExchange> exchange_;
  std::list<Output> output_;
};

}  // namespace pando

#endif  // PANDO_NET_HTTP_CONNECTION_H_
