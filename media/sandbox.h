#ifndef PANDO_MEDIA_SANDBOX_H_
#define PANDO_MEDIA_SANDBOX_H_

#include <linux/filter.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/files.h"

namespace pando {

// Confines a program that reads what strangers send. It can compute, start threads, read files, and
// use its three standard descriptors. It cannot open a socket, change a file, start a process or
// signal one. On a kernel with Landlock it can read only itself and the folders of libraries.
class Sandbox {
 public:
  // `program` is a path without links. `memory_bytes` bounds the address space.
  Sandbox(const std::string& program, int64_t memory_bytes, absl::Duration cpu_time);

  // For ChildOptions::prepare.
  bool Enter() const;

 private:
  int64_t memory_bytes_;
  int64_t cpu_seconds_;
  FileDescriptor readable_;  // A Landlock ruleset, or none.
  std::vector<sock_filter> filter_;
};

}  // namespace pando

#endif  // PANDO_MEDIA_SANDBOX_H_
