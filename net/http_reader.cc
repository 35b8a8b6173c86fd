#include "net/http_reader.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>

#include "absl/strings/ascii.h"
#include "base/format.h"

namespace pando {
namespace {

namespace http = boost::beast::http;

class BeastReader final : public HttpReader, http::basic_parser</*isRequest=*/true> {
 public:
  explicit BeastReader(const HttpServerOptions& options) : options_(options) {
    header_limit(options.max_header_bytes);
    body_limit(options.max_body_bytes);
  }

  std::optional<HttpRefusal> Take(std::string& input) override {
    Error error;
    input.erase(0, put(boost::asio::const_buffer(input.data(), input.size()), error));
    const bool needs_more = error == http::error::need_more;
    if (!error || (needs_more && input.size() <= options_.max_header_bytes)) return std::nullopt;
    if (error == http::error::body_limit) {
      return {{413, "the request's body is over " + HumanBytes(options_.max_body_bytes)}};
    }
    if (error == http::error::header_limit || needs_more) {
      return {{431, "the request's headers are over " + HumanBytes(options_.max_header_bytes)}};
    }
    return {{400, "the request is not valid HTTP/1.1: " + error.message()}};
  }

  bool has_head() const override { return is_header_done(); }
  bool has_all() const override { return is_done(); }
  HttpRequest& request() override { return request_; }
  HttpFraming framing() const override {
    return {.keep_alive = keep_alive(), .head_only = head_only_, .chunked = version_ >= 11};
  }

 private:
  using Error = boost::system::error_code;
  using Text = boost::beast::string_view;

  void on_request_impl(http::verb verb, Text method, Text target, int version, Error&) override {
    version_ = version;
    head_only_ = verb == http::verb::head;
    request_.method = head_only_ ? "GET" : std::string(method);
    // The form that a client sends to a proxy, which a server must take too.
    if (const size_t host = target.find("://"); host != Text::npos && !target.starts_with('/')) {
      target.remove_prefix(std::min(target.find_first_of("/?", host + 3), target.size()));
    }
    const size_t mark = target.find('?');
    request_.path = std::string(target.substr(0, mark));
    if (request_.path.empty()) request_.path = "/";
    if (mark != Text::npos) request_.query = std::string(target.substr(mark + 1));
  }

  void on_field_impl(http::field, Text name, Text value, Error&) override {
    request_.headers.emplace_back(absl::AsciiStrToLower(std::string_view(name)),
                                  std::string(value));
  }

  size_t on_body_impl(Text bytes, Error&) override {
    request_.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text bytes, Error& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_trailer_field_impl(http::field, Text, Text, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}

  const HttpServerOptions& options_;
  HttpRequest request_;
  int version_ = 0;
  bool head_only_ = false;
};

}  // namespace

std::unique_ptr<HttpReader> HttpReader::Make(const HttpServerOptions& options) {
  return std::make_unique<BeastReader>(options);
}

}  // namespace pando
