#ifndef PANDO_WORKER_STORE_BOUNDED_CALLS_H_
#define PANDO_WORKER_STORE_BOUNDED_CALLS_H_

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "base/status_macros.h"

namespace pando {

// Gives a deadline to calls on a disk, which nothing can interrupt. Each runs on a thread of its
// own, and is left behind if it is late. Until a late one returns, the others fail at once, so
// threads do not pile up. Thread-safe.
class BoundedCalls {
 public:
  explicit BoundedCalls(absl::Duration limit) : limit_(limit) {}

  // What `call` returns, which is a Status or a StatusOr, or else DeadlineExceeded. It may outlive
  // this object, so it must own all that it uses.
  template <typename Call>
  std::invoke_result_t<Call> Run(Call call) {
    const auto result = std::make_shared<std::invoke_result_t<Call>>();
    RETURN_IF_ERROR(Await([result, call = std::move(call)]() mutable { *result = call(); }));
    return std::move(*result);
  }

 private:
  absl::Status Await(std::function<void()> call);
  bool AnyIsLate();

  const absl::Duration limit_;
  absl::Mutex mutex_;
  std::vector<std::shared_ptr<absl::Notification>> late_;
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_BOUNDED_CALLS_H_
