#include "net/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "net/environment.h"

namespace pando {
namespace {

struct Transfer {
  CURL* handle;
  const HttpFetch& fetch;
  absl::Status status;
};

int ResponseCode(CURL* handle) {
  long code = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
  return static_cast<int>(code);
}

size_t OnBody(char* bytes, size_t /*one*/, size_t size, void* argument) {
  Transfer& transfer = *static_cast<Transfer*>(argument);
  const int code = ResponseCode(transfer.handle);
  if (code / 100 == 2) transfer.status = transfer.fetch.on_body(code, {bytes, size});
  return transfer.status.ok() ? size : CURL_WRITEFUNC_ERROR;
}

int OnProgress(void* argument, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  Transfer& transfer = *static_cast<Transfer*>(argument);
  if (!transfer.fetch.cancelled()) return 0;
  transfer.status = absl::CancelledError("the transfer was cancelled");
  return 1;
}

// Trusts every bundle that a variable names, or else the system's. The path built into libcurl
// need not exist where the program has been copied to.
absl::Status SetCertificates(CURL* handle) {
  std::string bundle;
  for (const char* variable : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    const std::string path = FirstVariable({variable});
    if (path.empty()) continue;
    const absl::StatusOr<std::string> text = ReadFile(path);
    if (!text.ok()) {
      return absl::FailedPreconditionError(WithContext(text.status(), variable).message());
    }
    if (bundle.find(*text) == std::string::npos) absl::StrAppend(&bundle, *text, "\n");
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (bundle.empty()) bundle = ReadFile(path).value_or("");
  }
  if (!bundle.empty()) {
    curl_blob blob = {bundle.data(), bundle.size(), CURL_BLOB_COPY};
    curl_easy_setopt(handle, CURLOPT_CAINFO, nullptr);
    curl_easy_setopt(handle, CURLOPT_CAINFO_BLOB, &blob);
  }
  const std::string folder = FirstVariable({"SSL_CERT_DIR"});
  if (!folder.empty()) curl_easy_setopt(handle, CURLOPT_CAPATH, folder.c_str());
  return absl::OkStatus();
}

absl::Status Configure(CURL* handle, const HttpFetch& fetch) {
  curl_easy_reset(handle);
  curl_easy_setopt(handle, CURLOPT_URL, fetch.url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_USERAGENT, absl::StrCat("pando/", kVersion).c_str());
  curl_easy_setopt(handle, CURLOPT_NOBODY, fetch.on_body ? 0L : 1L);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);  // A timeout does not wait for a DNS lookup.
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, long{fetch.stall_seconds});
  if (fetch.timeout != absl::InfiniteDuration()) {
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS,
                     std::max<long>(1, absl::ToInt64Milliseconds(fetch.timeout)));
  }
  if (fetch.offset > 0) {
    curl_easy_setopt(handle, CURLOPT_RANGE, absl::StrCat(fetch.offset, "-").c_str());
  }
  if (!fetch.bearer_token.empty()) {
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, fetch.bearer_token.c_str());
  }
  if (!fetch.url.starts_with("http:")) return SetCertificates(handle);
  // Of the proxy variables, libcurl reads all but HTTP_PROXY in upper case.
  const std::string proxy = FirstVariable({"http_proxy", "HTTP_PROXY"});
  if (!proxy.empty()) curl_easy_setopt(handle, CURLOPT_PROXY, proxy.c_str());
  return absl::OkStatus();
}

absl::Status TransferError(CURLcode code, std::string_view detail) {
  if (detail.empty()) detail = curl_easy_strerror(code);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return absl::FailedPreconditionError(
          absl::StrCat(detail, "; set SSL_CERT_FILE to the certificates to trust"));
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return absl::InvalidArgumentError(detail);
    default:
      return absl::UnavailableError(detail);
  }
}

}  // namespace

std::string HttpReply::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient() : handle_(curl_easy_init(), curl_easy_cleanup) {}

absl::StatusOr<HttpReply> HttpClient::Fetch(const HttpFetch& fetch) {
  CURL* const handle = handle_.get();
  if (handle == nullptr) return absl::InternalError("libcurl did not start");
  RETURN_IF_ERROR(Configure(handle, fetch));
  Transfer transfer = {handle, fetch};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());
  if (fetch.cancelled) {
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, OnProgress);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  }
  const CURLcode code = curl_easy_perform(handle);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, nullptr);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 1L);
  RETURN_IF_ERROR(transfer.status);
  if (code != CURLE_OK) return TransferError(code, detail.data());

  HttpReply reply = {.status = ResponseCode(handle)};
  const char* redirect = nullptr;
  curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) reply.redirect = redirect;
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(handle, CURLH_HEADER, -1, header)) != nullptr;) {
    reply.headers.emplace(absl::AsciiStrToLower(header->name), header->value);
  }
  return reply;
}

}  // namespace pando
