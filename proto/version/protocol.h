#ifndef PANDO_PROTO_VERSION_PROTOCOL_H_
#define PANDO_PROTO_VERSION_PROTOCOL_H_

#include <algorithm>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "pando/v1/worker.pb.h"

// The version of worker.proto that this build speaks. docs/upgrading.md says what each brought.

namespace pando {

inline constexpr int kProtocolVersion = 2;
// At most the version of the last release.
inline constexpr int kOldestProtocolVersion = 1;

// Its value is the name of a v1::Ending.
inline constexpr char kEndingTrailer[] = "pando-ending";

inline void StateProtocol(v1::Protocol& protocol) {
  protocol.set_version(kProtocolVersion);
  protocol.set_oldest(kOldestProtocolVersion);
}

// FailedPrecondition, with both versions, if this build cannot work with a peer that has stated
// `theirs`. `self` and `peer` are "router" and "group", or the reverse.
inline absl::Status CheckProtocol(std::string_view self, std::string_view peer,
                                  const v1::Protocol& theirs) {
  const int version = std::max(1, theirs.version());
  const int oldest = std::max(1, theirs.oldest());
  if (version >= kOldestProtocolVersion && kProtocolVersion >= oldest) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the ", peer, " speaks protocol ", version, " and needs at least ", oldest, ", but the ",
      self, " speaks protocol ", kProtocolVersion, " and needs at least ", kOldestProtocolVersion,
      "; upgrade the ", version < kProtocolVersion ? peer : self));
}

}  // namespace pando

#endif  // PANDO_PROTO_VERSION_PROTOCOL_H_
