#include "net/http_responder.h"

#include <boost/asio/executor_work_guard.hpp>
#include <utility>

#include "net/http_connection.h"

namespace pando {
namespace {

class PostingResponder final : public HttpResponder {
 public:
  PostingResponder(std::shared_ptr<HttpLoopState> loop, std::shared_ptr<HttpExchange> exchange)
      : loop_(std::move(loop)), exchange_(std::move(exchange)), work_(loop_->io.get_executor()) {}
  ~PostingResponder() override { IfOpen(&HttpConnection::Abandon); }

  void Send(HttpHead head, std::string body) override {
    IfOpen([head = std::move(head), body = std::move(body)](HttpConnection& to) {
      to.Send(head, body);
    });
  }

  void StartStream(HttpHead head) override {
    IfOpen([head = std::move(head)](HttpConnection& to) { to.StartStream(head); });
  }

  void Write(std::string chunk, std::function<void(bool)> done) override {
    loop_->Post([exchange = exchange_, chunk = std::move(chunk), done = std::move(done)] {
      if (exchange->connection != nullptr && exchange->connection->streaming()) {
        exchange->connection->Write(chunk, done);
      } else if (done) {
        done(false);
      }
    });
  }

  void End() override { IfOpen(&HttpConnection::End); }

  void OnDisconnect(std::function<void()> callback) override {
    loop_->Post([exchange = exchange_, callback = std::move(callback)] {
      if (exchange->connection != nullptr) exchange->on_disconnect.push_back(callback);
      if (exchange->disconnected) callback();
    });
  }

 private:
  void IfOpen(std::function<void(HttpConnection&)> action) {
    loop_->Post([exchange = exchange_, action = std::move(action)] {
      if (exchange->connection != nullptr) action(*exchange->connection->shared_from_this());
    });
  }

  const std::shared_ptr<HttpLoopState> loop_;
  const std::shared_ptr<HttpExchange> exchange_;
  const boost::asio::executor_work_guard<HttpConnection::Executor> work_;
};

}  // namespace

std::shared_ptr<HttpResponder> MakeHttpResponder(std::shared_ptr<HttpLoopState> loop,
                                                 std::shared_ptr<HttpExchange> exchange) {
  return std::make_shared<PostingResponder>(std::move(loop), std::move(exchange));
}

}  // namespace pando
