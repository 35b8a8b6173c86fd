#ifndef PANDO_NET_HOST_LIST_H_
#define PANDO_NET_HOST_LIST_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace pando {

// The hosts that URLs may be fetched from. A host is compared as it is named, not by its addresses.
class HostList {
 public:
  // Each entry is HOST, for any port, or HOST:PORT. InvalidArgument names one that is neither.
  static absl::StatusOr<HostList> Parse(std::span<const std::string> entries);

  // The URL in the form to fetch. InvalidArgument unless it is http(s), and PermissionDenied, with
  // HOST:PORT as its whole message, if the list lacks that.
  absl::StatusOr<std::string> Admit(const std::string& url) const;

 private:
  struct Entry {
    std::string host;
    std::string port;  // Empty: any.
  };

  std::vector<Entry> entries_;
};

}  // namespace pando

#endif  // PANDO_NET_HOST_LIST_H_
