#ifndef PANDO_ROUTER_RELAY_TRANSCRIPT_H_
#define PANDO_ROUTER_RELAY_TRANSCRIPT_H_

#include <vector>

#include "router/fleet/worker_client.h"
#include "router/request/request.h"

namespace pando::router {

// What groups have generated for one prompt, so that another can go on from there. Not thread-safe.
class Transcript {
 public:
  explicit Transcript(int choices) : choices_(choices), ended_(choices) {}

  // Takes each output as a group sent it. A group that goes on knows neither which choices have
  // ended nor what the cache first gave, so this removes the former and sets the usage.
  void Add(Output& output);
  // What follows comes from another group.
  std::vector<Resumption> Resume();

  // Until a choice has had an output.
  bool empty() const { return empty_; }
  bool complete() const;
  const Usage& usage() const { return usage_; }

 private:
  std::vector<Resumption> choices_;
  std::vector<bool> ended_;
  bool empty_ = true;
  bool resumed_ = false;
  Usage usage_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_TRANSCRIPT_H_
