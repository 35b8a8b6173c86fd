#ifndef PANDO_ROUTER_RELAY_BYTE_BUDGET_H_
#define PANDO_ROUTER_RELAY_BYTE_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "router/request/refusal.h"

namespace pando::router {

// Bounds the memory that large requests and fetched files hold. Copies share it. Thread-safe.
class ByteBudget {
 public:
  class Share;

  explicit ByteBudget(int mebibytes) : mebibytes_(mebibytes) {}

 private:
  int mebibytes_;
  std::shared_ptr<std::atomic<int64_t>> held_ = std::make_shared<std::atomic<int64_t>>(0);
};

// The bytes of one holder, which go back when it is destroyed. Not thread-safe.
class ByteBudget::Share {
 public:
  explicit Share(ByteBudget budget) : budget_(std::move(budget)) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { *budget_.held_ -= bytes_; }

  // ResourceExhausted if the others hold all of the budget. So no request is too large by itself.
  absl::Status Grow(int64_t bytes) {
    const int64_t others = budget_.held_->fetch_add(bytes) - bytes_;
    bytes_ += bytes;
    if (others < int64_t{budget_.mebibytes_} << 20) return absl::OkStatus();
    return Refusal("max_flight_mib", absl::StrCat("the router is full: its requests hold ",
                                                  budget_.mebibytes_, " MiB (--max-flight-mib)"));
  }

 private:
  ByteBudget budget_;
  int64_t bytes_ = 0;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_BYTE_BUDGET_H_
