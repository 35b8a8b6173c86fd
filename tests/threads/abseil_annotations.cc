// Tells ThreadSanitizer what the prebuilt Abseil's locks do, which it cannot see. The linker sends
// our calls here (--wrap). A kind of lock that is missing here causes false reports, not lost ones.

#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

#define PANDO_QUOTE(word) #word
#define PANDO_SYMBOL(start, version, rest) start "4absl12" PANDO_QUOTE(version) rest
// Declares Abseil's own method as Real..., and what takes its place as Wrapped....
#define PANDO_WRAP(Result, Name, start, rest, ...)                             \
  Result Real##Name(__VA_ARGS__) asm(                                          \
      "__real_" PANDO_SYMBOL(start, ABSL_OPTION_INLINE_NAMESPACE_NAME, rest)); \
  Result Wrapped##Name(__VA_ARGS__) asm(                                       \
      "__wrap_" PANDO_SYMBOL(start, ABSL_OPTION_INLINE_NAMESPACE_NAME, rest))
#define PANDO_TIMEOUT "NS0_24synchronization_internal13KernelTimeoutE"

#ifdef ABSL_HAVE_THREAD_SANITIZER
// The header leaves this one to a library that was built with the sanitizer.
void absl::Mutex::Dtor() { __tsan_mutex_destroy(this, __tsan_mutex_not_static); }
#endif

namespace pando {

using absl::Condition;
using absl::Mutex;
using absl::Notification;
using Timeout = absl::synchronization_internal::KernelTimeout;

PANDO_WRAP(void, Lock, "_ZN", "5Mutex4lockEv", Mutex*);
PANDO_WRAP(void, Unlock, "_ZN", "5Mutex6unlockEv", Mutex*);
PANDO_WRAP(bool, Await, "_ZN", "5Mutex11AwaitCommonERKNS0_9ConditionE" PANDO_TIMEOUT, Mutex*,
           const Condition&, Timeout);
PANDO_WRAP(bool, LockWhen, "_ZN", "5Mutex14LockWhenCommonERKNS0_9ConditionE" PANDO_TIMEOUT "b",
           Mutex*, const Condition&, Timeout, bool);
PANDO_WRAP(bool, WaitForSignal, "_ZN", "7CondVar10WaitCommonEPNS0_5MutexE" PANDO_TIMEOUT,
           absl::CondVar*, Mutex*, Timeout);
PANDO_WRAP(void, Notify, "_ZN", "12Notification6NotifyEv", Notification*);
PANDO_WRAP(void, Wait, "_ZNK", "12Notification19WaitForNotificationEv", Notification*);
PANDO_WRAP(bool, WaitUpTo, "_ZNK", "12Notification30WaitForNotificationWithTimeoutENS0_8DurationE",
           Notification*, absl::Duration);

namespace {

// While it lives, the thread is taking the lock. The sanitizer ignores all that it does meanwhile,
// such as evaluating other threads' conditions.
class Locking {
 public:
  explicit Locking(Mutex* mutex, unsigned flags = 0) : mutex_(mutex), flags_(flags) {
    __tsan_mutex_pre_lock(mutex_, flags_);
  }
  ~Locking() { __tsan_mutex_post_lock(mutex_, flags_, 0); }

 private:
  Mutex* mutex_;
  unsigned flags_;
};

Locking Relocking(Mutex* mutex) {
  __tsan_mutex_pre_unlock(mutex, 0);
  __tsan_mutex_post_unlock(mutex, 0);
  return Locking(mutex);
}

// The flag that HasBeenNotified loads. It follows the mutex.
void* FlagOf(Notification* notification) {
  return reinterpret_cast<char*>(notification) + sizeof(Mutex);
}

}  // namespace

void WrappedLock(Mutex* mutex) {
  const Locking locking(mutex);
  RealLock(mutex);
}

void WrappedUnlock(Mutex* mutex) {
  __tsan_mutex_pre_unlock(mutex, 0);
  RealUnlock(mutex);
  __tsan_mutex_post_unlock(mutex, 0);
}

// These two evaluate the condition once more, where the sanitizer sees what it reads, unless it is
// a bare pointer to a bool.
bool WrappedAwait(Mutex* mutex, const Condition& condition, Timeout timeout) {
  bool met = false;
  {
    const Locking locking = Relocking(mutex);
    met = RealAwait(mutex, condition, timeout);
  }
  condition.Eval();
  return met;
}

bool WrappedLockWhen(Mutex* mutex, const Condition& condition, Timeout timeout, bool write) {
  bool met = false;
  {
    const Locking locking(mutex, write ? 0 : __tsan_mutex_read_lock);
    met = RealLockWhen(mutex, condition, timeout, write);
  }
  condition.Eval();
  return met;
}

bool WrappedWaitForSignal(absl::CondVar* signal, Mutex* mutex, Timeout timeout) {
  const Locking locking = Relocking(mutex);
  return RealWaitForSignal(signal, mutex, timeout);
}

void WrappedNotify(Notification* notification) {
  __tsan_release(FlagOf(notification));
  RealNotify(notification);
}

void WrappedWait(Notification* notification) {
  RealWait(notification);
  __tsan_acquire(FlagOf(notification));
}

bool WrappedWaitUpTo(Notification* notification, absl::Duration timeout) {
  const bool notified = RealWaitUpTo(notification, timeout);
  if (notified) __tsan_acquire(FlagOf(notification));
  return notified;
}

}  // namespace pando
