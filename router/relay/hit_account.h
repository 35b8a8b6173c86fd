#ifndef PANDO_ROUTER_RELAY_HIT_ACCOUNT_H_
#define PANDO_ROUTER_RELAY_HIT_ACCOUNT_H_

#include "router/fleet/worker_client.h"
#include "router/relay/job.h"
#include "router/request/request.h"

namespace pando::router {

// Works out why no more of an answered prompt was cached, and keeps that and the hit for whoever
// asks. `reported` is the group's own reason, and `retried` says whether another was asked first.
Miss AccountForHit(const Services& services, const Job& job, const Dispatch& dispatch,
                   const Usage& usage, Miss reported, bool retried);

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_HIT_ACCOUNT_H_
