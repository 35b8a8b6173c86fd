#ifndef PANDO_TEXT_JINJA_WORK_H_
#define PANDO_TEXT_JINJA_WORK_H_

#include <cstddef>
#include <cstdint>
#include <limits>

#include "text/jinja/value.h"

namespace pando::jinja {

// Bounds what a rendering does inside its steps, where one filter can loop over a list for each
// item of another. It covers its thread for as long as it lives.
class WorkLimit {
 public:
  WorkLimit() { left_ = kMaxWork; }
  ~WorkLimit() { left_ = kNoLimit; }
  WorkLimit(const WorkLimit&) = delete;

  // Pays for one operation on about so many bytes, or throws.
  static void Pay(size_t bytes) {
    left_ -= static_cast<int64_t>(kPerOperation + bytes);
    if (left_ < 0) throw Error("rendering copies and compares more than 2 GiB");
  }

 private:
  static constexpr int64_t kMaxWork = int64_t{2} << 30;
  static constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
  static constexpr size_t kPerOperation = 16;

  static inline thread_local int64_t left_ = kNoLimit;
};

}  // namespace pando::jinja

#endif  // PANDO_TEXT_JINJA_WORK_H_
