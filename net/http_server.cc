#include "net/http_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/address.h"
#include "net/http_loop.h"
#include "net/http_wire.h"

namespace pando {
namespace {

bool Matches(std::string_view pattern, std::string_view path) {
  return pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1))
                                : path == pattern;
}

class Server final : public HttpServer {
 public:
  Server(HttpServerOptions options, std::vector<HttpRoute> routes, Listener listener, int files)
      : options_(std::move(options)), routes_(std::move(routes)), listener_(std::move(listener)) {
    loops_.resize(std::max(1, options_.threads));
    const auto load = std::make_shared<HttpLoad>();
    load->max_surplus = std::clamp<size_t>(files / 16 / loops_.size(), 1, 1024);
    for (auto& loop : loops_) {
      loop = HttpLoop::Start(options_, std::bind_front(&Server::Route, this), load);
    }
    acceptor_ = std::thread(&Server::Accept, this);
  }
  ~Server() override { Stop(absl::ZeroDuration()); }

  int port() const override { return listener_.port; }

  void Stop(absl::Duration grace) override {
    if (stopping_.exchange(true)) return;
    shutdown(listener_.socket.get(), SHUT_RDWR);  // Wakes the acceptor.
    acceptor_.join();
    listener_.socket = FileDescriptor();
    const absl::Time deadline = SteadyNow() + grace;
    for (const auto& loop : loops_) loop->Drain();
    for (const auto& loop : loops_) loop->AwaitDrained(deadline - SteadyNow());
    loops_.clear();
  }

 private:
  void Accept() {
    bool warned = false;
    for (size_t turn = 0; !stopping_; ++turn) {
      const int socket =
          accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      if (socket < 0) {
        if (errno == EMFILE && !std::exchange(warned, true)) {
          Log(Severity::kWarning, "out of file descriptors, so connections wait; raise ulimit -n");
        }
        absl::SleepFor(absl::Milliseconds(5));
        continue;
      }
      const int on = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
      setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
      loops_[turn % loops_.size()]->Adopt(socket);
    }
  }

  void Route(HttpRequest request, std::shared_ptr<HttpResponder> responder) const {
    std::vector<std::string_view> allowed;
    for (const HttpRoute& route : routes_) {
      if (!Matches(route.path, request.path)) continue;
      if (route.method == request.method) {
        route.handler(std::move(request), std::move(responder));
        return;
      }
      allowed.push_back(route.method == "GET" ? "GET, HEAD" : std::string_view(route.method));
    }
    const std::string methods = absl::StrJoin(allowed, ", ");
    HttpError error =
        allowed.empty()
            ? MakeHttpError(options_, 404, absl::StrCat("there is no route ", request.path),
                            request.path)
            : MakeHttpError(
                  options_, 405,
                  absl::StrCat(request.path, " takes ", methods, ", not ", request.method),
                  request.path);
    if (!allowed.empty()) error.head.headers.emplace_back("allow", methods);
    responder->Send(std::move(error.head), std::move(error.body));
  }

  const HttpServerOptions options_;
  const std::vector<HttpRoute> routes_;
  Listener listener_;
  std::vector<std::unique_ptr<HttpLoop>> loops_;
  std::atomic<bool> stopping_ = false;
  std::thread acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(HttpServerOptions options,
                                                              std::vector<HttpRoute> routes) {
  ASSIGN_OR_RETURN(Listener listener, Listen(options.host, options.port));
  const int files = RaiseFileLimit();
  const int asked = options.max_connections;
  options.max_connections = std::min(asked, files / 4 * 3);
  if (options.max_connections < asked && asked != HttpServerOptions().max_connections) {
    Log(Severity::kInfo, "the limit on connections is lowered to fit ulimit -n",
        {{"connections", options.max_connections}});
  }
  return std::make_unique<Server>(std::move(options), std::move(routes), std::move(listener),
                                  files);
}

}  // namespace pando
