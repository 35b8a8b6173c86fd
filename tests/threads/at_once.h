#ifndef PANDO_TESTS_THREADS_AT_ONCE_H_
#define PANDO_TESTS_THREADS_AT_ONCE_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

namespace pando {

// Runs `work` on so many threads, and repeats each of `beside` on one more until those have ended.
inline void AtOnce(int threads, const std::function<void(int thread)>& work,
                   const std::vector<std::function<void()>>& beside = {}) {
  std::atomic<int> working = threads;
  std::vector<std::jthread> all;
  all.reserve(threads + beside.size());
  for (const std::function<void()>& chore : beside) {
    all.emplace_back([&] {
      do {
        chore();
        std::this_thread::sleep_for(std::chrono::microseconds(500));
      } while (working > 0);
    });
  }
  for (int thread = 0; thread < threads; ++thread) {
    all.emplace_back([&, thread] {
      work(thread);
      --working;
    });
  }
}

}  // namespace pando

#endif  // PANDO_TESTS_THREADS_AT_ONCE_H_
