#include "media/sandbox.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "absl/strings/str_split.h"

namespace pando {
namespace {

// These are newer than the kernel headers that Pando is built with.
constexpr int kCloseRange = 436;
constexpr int kCloseOnExec = 4;
constexpr int kLandlockCreateRuleset = 444;
constexpr int kLandlockAddRule = 445;
constexpr int kLandlockRestrictSelf = 446;
constexpr int kRulePathBeneath = 1;
constexpr uint64_t kEveryFileAccess = (1 << 13) - 1;  // That the first version of Landlock knows.
constexpr uint64_t kExecuteAndRead = 1 | 4;
struct [[gnu::packed]] PathRule {
  uint64_t access;
  int32_t path;
};

FileDescriptor ReadablePaths(const std::filesystem::path& program) {
  FileDescriptor rules(
      syscall(kLandlockCreateRuleset, &kEveryFileAccess, sizeof(kEveryFileAccess), 0));
  if (rules.get() < 0) return rules;
  const char* extra = std::getenv("LD_LIBRARY_PATH");
  std::vector<std::string> paths = absl::StrSplit(extra ? extra : "", ':');
  const std::filesystem::path prefix = program.parent_path().parent_path();
  paths.insert(paths.end(), {program, prefix / "lib", prefix / "lib64", "/etc/ld.so.cache", "/lib",
                             "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib",
                             "/usr/local/lib64", "/nix/store", "/home/linuxbrew/.linuxbrew"});
  for (const std::string& path : paths) {
    const FileDescriptor opened(open(path.c_str(), O_PATH | O_CLOEXEC));
    const PathRule rule = {kExecuteAndRead, opened.get()};
    if (opened.get() >= 0) syscall(kLandlockAddRule, rules.get(), kRulePathBeneath, &rule, 0);
  }
  return rules;
}

// clang-format off
constexpr auto kHarmlessCalls = std::to_array<uint32_t>({
    // Descriptors, and looking for libraries.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_dup,
    SYS_dup2, SYS_fcntl, SYS_poll, SYS_ppoll, SYS_fstat, SYS_stat, SYS_lstat, SYS_newfstatat,
    SYS_access, SYS_readlink, SYS_getcwd,
    // Memory.
    SYS_brk, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_madvise,
    // Threads and signals.
    SYS_futex, SYS_set_robust_list, SYS_set_tid_address, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_restart_syscall,
    // Time.
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_nanosleep, SYS_clock_nanosleep,
    SYS_getrusage,
    // Starting and ending.
    SYS_execve, SYS_arch_prctl, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid,
    SYS_getgid, SYS_getegid, SYS_getrandom, SYS_getrlimit, SYS_uname, SYS_sysinfo, SYS_exit,
    SYS_exit_group});
// clang-format on

// Any other call fails with ENOSYS, on which the C library falls back to an older one.
std::vector<sock_filter> SystemCallFilter() {
  const auto load = [](size_t offset) {
    return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<uint32_t>(offset)};
  };
  const auto skip_unless = [](uint32_t value, uint8_t instructions) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, 0, instructions, value};
  };
  const sock_filter allow = {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
  const sock_filter refuse = {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | ENOSYS};

  std::vector<sock_filter> filter = {load(offsetof(seccomp_data, arch)),
                                     {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, AUDIT_ARCH_X86_64},
                                     refuse,
                                     load(offsetof(seccomp_data, nr))};
  const auto append = [&](std::initializer_list<sock_filter> instructions) {
    for (const sock_filter& instruction : instructions) filter.push_back(instruction);
  };
  for (const uint32_t call : kHarmlessCalls) append({skip_unless(call, 1), allow});
  const auto allow_if = [&](uint32_t call, int argument, uint32_t mask, uint32_t value) {
    append({skip_unless(call, 5),
            load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t)),
            {BPF_ALU | BPF_AND | BPF_K, 0, 0, mask},
            skip_unless(value, 1),
            allow,
            refuse});
  };
  allow_if(SYS_open, 1, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY);
  allow_if(SYS_openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY);
  allow_if(SYS_clone, 0, CLONE_THREAD, CLONE_THREAD);
  // Limits can be read, but not set: both halves of the pointer to the new one are 0.
  const size_t new_limit = offsetof(seccomp_data, args) + 2 * sizeof(uint64_t);
  append({skip_unless(SYS_prlimit64, 5), load(new_limit), skip_unless(0, 3), load(new_limit + 4),
          skip_unless(0, 1), allow, refuse});
  return filter;
}

// Never raises a limit.
bool Limit(int resource, rlim_t most) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
  return setrlimit(resource, &limit) == 0;
}

// Libraries may open theirs without O_CLOEXEC.
void CloseOtherDescriptorsOnExec() {
  if (syscall(kCloseRange, 3, UINT32_MAX, kCloseOnExec) == 0) return;
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  const int end = std::min<rlim_t>(files.rlim_cur, 1 << 20);
  for (int number = 3; number < end; ++number) fcntl(number, F_SETFD, FD_CLOEXEC);
}

}  // namespace

Sandbox::Sandbox(const std::string& program, int64_t memory_bytes, absl::Duration cpu_time)
    : memory_bytes_(memory_bytes),
      cpu_seconds_(absl::ToInt64Seconds(cpu_time) + 1),
      readable_(ReadablePaths(program)),
      filter_(SystemCallFilter()) {}

bool Sandbox::Enter() const {
  CloseOtherDescriptorsOnExec();
  const sock_fprog program = {static_cast<uint16_t>(filter_.size()),
                              const_cast<sock_filter*>(filter_.data())};
  return Limit(RLIMIT_AS, memory_bytes_) && Limit(RLIMIT_CPU, cpu_seconds_) &&
         Limit(RLIMIT_CORE, 0) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         (readable_.get() < 0 || syscall(kLandlockRestrictSelf, readable_.get(), 0) == 0) &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace pando
