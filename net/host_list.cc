#include "net/host_list.h"

#include <curl/curl.h>

#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/utf8.h"

namespace pando {
namespace {

// Read by the parser that will fetch it, so that the two cannot disagree about its host.
class Url {
 public:
  explicit Url(const std::string& text)
      : error_(curl_url_set(parts_.get(), CURLUPART_URL, text.c_str(), 0)) {}

  CURLUcode error() const { return error_; }

  // Empty if the URL has none.
  std::string Get(CURLUPart part, unsigned flags = 0) const {
    char* value = nullptr;
    if (curl_url_get(parts_.get(), part, &value, flags) != CURLUE_OK) return "";
    const std::unique_ptr<char, void (*)(void*)> owned(value, curl_free);
    return value;
  }

  std::string Host() const { return absl::AsciiStrToLower(Get(CURLUPART_HOST)); }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> parts_{curl_url(), curl_url_cleanup};
  CURLUcode error_;
};

}  // namespace

absl::StatusOr<HostList> HostList::Parse(std::span<const std::string> entries) {
  HostList list;
  for (const std::string& entry : entries) {
    const Url url("http://" + entry);
    if (url.error() != CURLUE_OK || entry.find_first_of("/\\?#@* ") != std::string::npos) {
      return absl::InvalidArgumentError(absl::StrCat(
          "\"", entry, "\" is not HOST or HOST:PORT; it can have no scheme, path or wildcard"));
    }
    list.entries_.push_back({url.Host(), url.Get(CURLUPART_PORT)});
  }
  return list;
}

absl::StatusOr<std::string> HostList::Admit(const std::string& text) const {
  const Url url(absl::StrReplaceAll(text, {{" ", "%20"}}));
  if (url.error() != CURLUE_OK) {
    return absl::InvalidArgumentError(
        absl::StrCat("the URL is not valid: ", curl_url_strerror(url.error())));
  }
  if (const std::string scheme = url.Get(CURLUPART_SCHEME); scheme != "http" && scheme != "https") {
    return absl::InvalidArgumentError("the URL is not http or https");
  }
  const std::string host = url.Host();
  const std::string port = url.Get(CURLUPART_PORT, CURLU_DEFAULT_PORT);
  for (const Entry& entry : entries_) {
    if (entry.host == host && (entry.port.empty() || entry.port == port)) {
      return url.Get(CURLUPART_URL);
    }
  }
  return absl::PermissionDeniedError(absl::StrCat(ToValidUtf8(host.substr(0, 253)), ":", port));
}

}  // namespace pando
