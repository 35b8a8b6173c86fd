// For LD_PRELOAD. While the file that STUCK_DISK_SWITCH names exists, opening anything in a disk
// cache hangs, as it does on a network disk whose server has gone.

#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

extern "C" int open(const char* path, int flags, int mode) {
  if (std::strstr(path, "/pando-kv-") != nullptr) {
    while (access(std::getenv("STUCK_DISK_SWITCH"), F_OK) == 0) usleep(10'000);
  }
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}
