#include "net/http_server.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <stdexcept>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "gtest/gtest.h"
#include "net/address.h"

namespace pando {
namespace {

using Responder = std::shared_ptr<HttpResponder>;

#define EXPECT_HAS(text, part) EXPECT_PRED2(Has, text, part)
bool Has(const std::string& text, const std::string& part) { return absl::StrContains(text, part); }

class Peer {
 public:
  explicit Peer(int port, const char* host = "127.0.0.1") {
    const addrinfo hints = {.ai_socktype = SOCK_STREAM};
    addrinfo* address = nullptr;
    EXPECT_EQ(getaddrinfo(host, absl::StrCat(port).c_str(), &hints, &address), 0);
    socket_ = FileDescriptor(socket(address->ai_family, SOCK_STREAM, 0));
    EXPECT_EQ(connect(socket_.get(), address->ai_addr, address->ai_addrlen), 0);
    freeaddrinfo(address);
  }

  Peer& Send(std::string_view bytes) {
    EXPECT_EQ(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
    return *this;
  }

  // Until `end` has come, or with none until the server closes.
  std::string Read(std::string_view end = "") {
    std::string text;
    std::array<char, 4096> block{};
    while (end.empty() || !absl::StrContains(text, end)) {
      const ssize_t size = read(socket_.get(), block.data(), block.size());
      if (size <= 0) break;
      text.append(block.data(), size);
    }
    return text;
  }

  bool HasInput() const {
    char byte = 0;
    return recv(socket_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
  }

  void Close() { socket_ = FileDescriptor(); }

 private:
  FileDescriptor socket_;
};

class HttpServerTest : public testing::Test {
 protected:
  Peer Start(HttpServerOptions options = {}) {
    const auto echo = [](const HttpRequest& request, const Responder& responder) {
      responder->Send(
          {}, absl::StrCat("<", request.query, "|", request.Header("x-a"), "|", request.body, ">"));
    };
    const auto hold = [this](const auto&, Responder responder) {
      held_.set_value(std::move(responder));
    };
    const auto fail = [](const auto&, const auto&) { throw std::runtime_error("on purpose"); };
    server_ = *HttpServer::Start(std::move(options), {{"GET", "/echo", echo},
                                                      {"POST", "/echo", echo},
                                                      {"GET", "/hold*", hold},
                                                      {"GET", "/fail", fail}});
    return Peer(server_->port());
  }

  Responder Hold(Peer& peer, std::string_view version = "1.1") {
    peer.Send(absl::StrCat("GET /hold/it HTTP/", version, "\r\n\r\n"));
    return held_.get_future().get();
  }

  std::promise<Responder> held_;
  std::unique_ptr<HttpServer> server_;
};

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrderOnOneConnection) {
  const std::string text =
      Start()
          .Send(
              "GET /echo?q=1 HTTP/1.1\r\nX-A: b\r\n\r\nHEAD /echo HTTP/1.1\r\n\r\n"
              "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
              "2\r\nhi\r\n1\r\n!\r\n0\r\n\r\n")
          .Read();
  EXPECT_HAS(text, "\r\n\r\n<q=1|b|>HTTP/1.1 200 OK");
  EXPECT_HAS(text, "content-length: 4\r\n\r\nHTTP/1.1 200 OK");
  EXPECT_TRUE(text.ends_with("<||hi!>"));
}

TEST_F(HttpServerTest, TakesAWholeUrlAndABlankLineBetweenRequests) {
  const std::string text =
      Start()
          .Send(
              "POST /echo HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi\r\n"
              "GET http://host:1/echo?q=a://b HTTP/1.1\r\nConnection: close\r\n\r\n")
          .Read();
  EXPECT_HAS(text, "<||hi>HTTP/1.1 200 OK");
  EXPECT_TRUE(text.ends_with("<q=a://b||>"));
}

TEST_F(HttpServerTest, ReadsARequestThatComesAByteAtATime) {
  Peer peer = Start();
  for (const char c : std::string("POST /echo HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi")) {
    peer.Send({&c, 1});
    usleep(200);
  }
  EXPECT_HAS(peer.Read(">"), "<||hi>");
}

TEST_F(HttpServerTest, InvitesTheBodyOfARequestThatAsks) {
  Peer peer = Start();
  peer.Send("POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 300000\r\n\r\n");
  EXPECT_EQ(peer.Read("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  const std::string body(300000, 'x');
  EXPECT_TRUE(peer.Send(body).Read(">").ends_with("|" + body + ">"));
}

TEST_F(HttpServerTest, BoundsTheBodiesThatAreArriving) {
  Start({.max_arriving_bytes = 16 << 20});
  const std::string all_but_a_byte =
      "POST /echo HTTP/1.1\r\nConnection: close\r\nContent-Length: 2000001\r\n\r\n" +
      std::string(2'000'000, 'x');
  std::vector<Peer> peers;
  peers.reserve(12);
  while (peers.size() < 12) peers.emplace_back(server_->port()).Send(all_but_a_byte);
  while (std::ranges::none_of(peers, &Peer::HasInput)) usleep(1000);
  EXPECT_HAS(std::ranges::find_if(peers, &Peer::HasInput)->Read(), "HTTP/1.1 429");
  EXPECT_HAS(Peer(server_->port()).Send("GET /echo HTTP/1.1\r\n\r\n").Read(">"), "200 OK");

  peers.clear();
  while (!Peer(server_->port()).Send(all_but_a_byte).Send("x").Read().ends_with("x>")) usleep(1000);
}

TEST_F(HttpServerTest, PastItsConnectionsItAnswersOnlyVitalPaths) {
  Peer first = Start({.max_connections = 1, .vital_paths = {"/echo"}});
  const Responder held = Hold(first);
  const std::string refused = Peer(server_->port()).Send("GET /none HTTP/1.1\r\n\r\n").Read();
  EXPECT_HAS(refused, "HTTP/1.1 429");
  EXPECT_HAS(refused, "retry-after: 1");
  const Peer silent(server_->port());
  const std::string vital = Peer(server_->port()).Send("GET /echo HTTP/1.1\r\n\r\n").Read();
  EXPECT_HAS(vital, "200 OK");
  EXPECT_HAS(vital, "connection: close");

  first.Close();
  while (!Has(Peer(server_->port()).Send("GET /none HTTP/1.0\r\n\r\n").Read(), "404")) usleep(1000);
}

TEST_F(HttpServerTest, RefusesWithTheRightStatusAndGoesOn) {
  Start({.max_body_bytes = 10, .max_header_bytes = 200, .json_error = [](int status, auto, auto) {
           return absl::StrCat("{", status, "}");
         }});
  const std::string chunked = "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n";
  const std::vector<std::pair<std::string, int>> cases = {
      {"nonsense\r\n\r\n", 400},
      {chunked + "Content-Length: 1\r\n\r\n", 400},
      {"GET /none HTTP/1.1\r\n\r\n", 404},
      {"PUT /echo HTTP/1.1\r\n\r\n", 405},
      {"POST /echo HTTP/1.1\r\nContent-Length: 900000\r\n\r\n" + std::string(900000, 'x'), 413},
      {chunked + "\r\nb\r\nhello world\r\n0\r\n\r\n", 413},
      {"GET /echo HTTP/1.1\r\nA: " + std::string(300, 'x') + "\r\n\r\n", 431},
      {chunked + "\r\n1;" + std::string(300, 'x'), 431},
      {"GET /fail HTTP/1.1\r\n\r\n", 500}};
  for (const auto& [request, status] : cases) {
    const std::string text = Peer(server_->port()).Send(request).Read("}");
    EXPECT_HAS(text, absl::StrCat("HTTP/1.1 ", status));
    EXPECT_HAS(text, absl::StrCat("\r\n\r\n{", status, "}"));
    EXPECT_EQ(Has(text, "allow: GET, HEAD, POST\r\n"), status == 405);
  }
}

TEST_F(HttpServerTest, ClosesIdleConnectionsAndRefusesSlowRequests) {
  EXPECT_EQ(Start({.idle_limit = absl::Milliseconds(10)}).Read(), "");
  EXPECT_HAS(Start({.read_limit = absl::Milliseconds(10)}).Send("GET /ec").Read(), " 408 ");
}

TEST_F(HttpServerTest, ASlowAnswerOutlivesTheReadLimitAndCannotInjectHeaders) {
  Peer peer = Start({.read_limit = absl::Milliseconds(20)});
  const Responder responder = Hold(peer);
  usleep(60'000);
  responder->Send({.headers = {{"a", "1\r\nb: \xC3\xA9"}}}, "end");
  EXPECT_HAS(peer.Read("end"), "\r\na: 1%0D%0Ab: %C3%A9\r\n");
}

TEST_F(HttpServerTest, StreamsChunksAndKeepsTheConnection) {
  Peer peer = Start();
  const Responder responder = Hold(peer);
  responder->OnDisconnect([] { ADD_FAILURE() << "the answer was whole"; });
  responder->StartStream({});
  responder->Write("first", nullptr);
  EXPECT_HAS(peer.Read("first\r\n"), "transfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n");
  responder->Write("", nullptr);
  responder->Write("0123456789", nullptr);
  responder->End();
  responder->Write("late", nullptr);
  EXPECT_EQ(peer.Read("0\r\n\r\n"), "a\r\n0123456789\r\n0\r\n\r\n");
  EXPECT_HAS(peer.Send("GET /echo HTTP/1.1\r\n\r\n").Read(">"), "<||>");
}

TEST_F(HttpServerTest, StreamsToAnOldClientByClosing) {
  Peer peer = Start();
  const Responder responder = Hold(peer, "1.0");
  responder->StartStream({});
  responder->Write("text", nullptr);
  responder->End();
  EXPECT_TRUE(peer.Read().ends_with("connection: close\r\n\r\ntext"));
}

TEST_F(HttpServerTest, ADroppedStreamIsCutShort) {
  Peer peer = Start();
  Hold(peer)->StartStream({});
  EXPECT_TRUE(peer.Read().ends_with("chunked\r\n\r\n"));
}

TEST_F(HttpServerTest, TellsOfAClientThatLeavesBeforeTheAnswer) {
  Peer peer = Start();
  const Responder responder = Hold(peer);
  std::promise<void> before;
  std::promise<void> after;
  responder->OnDisconnect([&] { before.set_value(); });
  peer.Close();
  before.get_future().get();
  server_ = nullptr;
  responder->OnDisconnect([&] { after.set_value(); });
  after.get_future().get();
  std::promise<bool> sent;
  responder->Write("x", [&](bool ok) { sent.set_value(ok); });
  EXPECT_FALSE(sent.get_future().get());
}

TEST_F(HttpServerTest, AClientThatStopsReadingHoldsBackItsWriterAndIsCutOff) {
  Peer peer = Start({.write_limit = absl::Milliseconds(50)});
  const Responder responder = Hold(peer);
  responder->StartStream({});
  int megabytes = 0;
  for (; megabytes < 200; ++megabytes) {
    std::promise<bool> sent;
    responder->Write(std::string(1 << 20, 'x'), [&](bool ok) { sent.set_value(ok); });
    if (!sent.get_future().get()) break;
  }
  EXPECT_LT(megabytes, 100);
  EXPECT_HAS(Peer(server_->port()).Send("GET /echo HTTP/1.1\r\n\r\n").Read(">"), "200 OK");
}

TEST_F(HttpServerTest, StopClosesIdleConnectionsAndLetsRunningOnesFinish) {
  Peer idle = Start();
  Peer busy(server_->port());
  const Responder responder = Hold(busy);
  const std::jthread stopper([this] { server_->Stop(absl::InfiniteDuration()); });
  EXPECT_EQ(idle.Read(), "");
  responder->Send({}, "done");
  EXPECT_HAS(busy.Read(), "connection: close\r\ncontent-length: 4\r\n\r\ndone");
  busy.Close();
}

TEST_F(HttpServerTest, StopCutsOffWhatOutlastsTheGrace) {
  Peer peer = Start();
  const Responder responder = Hold(peer);
  bool told = false;
  responder->OnDisconnect([&] { told = true; });
  server_->Stop(absl::Milliseconds(10));
  EXPECT_TRUE(told);
  EXPECT_EQ(peer.Read(), "");
}

TEST_F(HttpServerTest, NamesAPortInUse) {
  Start();
  EXPECT_HAS(HttpServer::Start({.port = server_->port()}, {}).status().ToString(),
             absl::StrCat("127.0.0.1:", server_->port(), ": the port is already in use"));
}

TEST(HttpServerOverIpv6, Answers) {
  if (!ProbePort("::1", 0).ok()) GTEST_SKIP() << "this host has no IPv6 loopback";
  const auto server = *HttpServer::Start({.host = "::1", .threads = 2}, {});
  EXPECT_HAS(Peer(server->port(), "::1").Send("GET / HTTP/1.0\r\n\r\n").Read(), "404 Not Found");
}

}  // namespace
}  // namespace pando
