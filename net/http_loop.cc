#include "net/http_loop.h"

#include <unistd.h>

#include <boost/asio/executor_work_guard.hpp>
#include <csignal>
#include <thread>
#include <utility>

#include "net/http_connection.h"

namespace pando {
namespace {

class Loop final : public HttpLoop {
 public:
  Loop(HttpServerOptions options, HttpHandler handler, std::shared_ptr<HttpLoad> load) {
    state_->options = std::move(options);
    state_->handler = std::move(handler);
    state_->load = std::move(load);
    std::thread([state = state_] {
      // OpenSSL writes to sockets with no MSG_NOSIGNAL.
      sigset_t broken_pipe;
      sigemptyset(&broken_pipe);
      sigaddset(&broken_pipe, SIGPIPE);
      pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
      state->io.run();
    }).detach();
  }

  ~Loop() override {
    absl::Notification closed;
    state_->Post([&] {
      for (const auto& connection : std::set(state_->connections)) connection->Close();
      state_->options.tls.reset();  // This thread may outlast main.
      state_->Post([&] { closed.Notify(); });
    });
    closed.WaitForNotification();
  }

  void Adopt(int descriptor) override {
    state_->Post([this, descriptor] {
      HttpConnection::Socket socket(state_->io.get_executor());
      boost::system::error_code error;
      if (socket.assign(descriptor, error)) {
        close(descriptor);
        return;
      }
      std::make_shared<HttpConnection>(state_, std::move(socket))->Start();
    });
  }

  void Drain() override {
    state_->Post([this] {
      state_->draining = true;
      for (const auto& connection : std::set(state_->connections)) connection->CloseIfIdle();
      state_->NoteIfDrained();
    });
  }

  void AwaitDrained(absl::Duration timeout) override {
    state_->drained.WaitForNotificationWithTimeout(timeout);
  }

 private:
  const std::shared_ptr<HttpLoopState> state_ = std::make_shared<HttpLoopState>();
  const boost::asio::executor_work_guard<HttpConnection::Executor> work_{state_->io.get_executor()};
};

}  // namespace

std::unique_ptr<HttpLoop> HttpLoop::Start(HttpServerOptions options, HttpHandler handler,
                                          std::shared_ptr<HttpLoad> load) {
  return std::make_unique<Loop>(std::move(options), std::move(handler), std::move(load));
}

}  // namespace pando
