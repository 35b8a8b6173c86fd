#ifndef PANDO_ROUTER_FLEET_WIRE_H_
#define PANDO_ROUTER_FLEET_WIRE_H_

#include "absl/status/statusor.h"
#include "pando/v1/admin.pb.h"
#include "pando/v1/inference.pb.h"
#include "router/policy/group_load.h"
#include "router/request/request.h"

// The messages that both clients and groups use, to and from the router's plain structs.

namespace pando::router {

Sampling FromWire(const v1::Sampling& wire);
void ToWire(const Sampling& sampling, v1::Sampling& wire);

// A client's, less its offset. A data: URL is decoded, and any other is left to be fetched.
// InvalidArgument names the field.
absl::StatusOr<Media> FromWire(const v1::Media& wire);
// `media` has its bytes.
void ToWire(const Media& media, v1::Media& wire);

TokenLogprob FromWire(const v1::TokenLogprob& wire);
void ToWire(const TokenLogprob& logprob, v1::TokenLogprob& wire);

Choice FromWire(const v1::Choice& wire);
void ToWire(const Choice& choice, v1::Choice& wire);

Usage FromWire(const v1::Usage& wire);
void ToWire(const Usage& usage, v1::Usage& wire);

GroupLoad FromWire(const v1::Load& wire);
void ToWire(const GroupLoad& load, v1::Load& wire);

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_WIRE_H_
