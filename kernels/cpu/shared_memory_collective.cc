#include "kernels/cpu/shared_memory_collective.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/awake_timer.h"
#include "kernels/cpu/matmul.h"

namespace pando::cpu {
namespace {

constexpr int kTurnsBeforeSleep = 20000;

// The memory is this, and then two buffers. Exchanges use them in turn, so one barrier suffices
// for each: a rank can write a buffer again only after all have passed the barrier in between.
struct Header {
  struct alignas(128) Counter {
    std::atomic<uint64_t> barriers;
  };
  Counter reached[kMaxRanks];
};

class SharedMemoryCollective final : public Collective {
 public:
  SharedMemoryCollective(SharedMemoryRank options, std::shared_ptr<ThreadPool> pool, void* memory,
                         size_t bytes)
      : options_(std::move(options)),
        pool_(std::move(pool)),
        header_(static_cast<Header*>(memory)),
        bytes_(bytes) {}
  ~SharedMemoryCollective() override { munmap(header_, bytes_); }

  Partials Stage(Rows sum, LeafRange leaves) override {
    const int64_t stride = int64_t{sum.rows} * sum.cols;
    return {.rows = {Buffer() + leaves.first * stride, sum.rows, sum.cols}, .leaf_stride = stride};
  }

  void AllReduce(Rows sum, LeafRange leaves) override {
    const float* buffer = Buffer();
    Barrier();
    SumLeaves(buffer, leaves.total, int64_t{sum.rows} * sum.cols, sum, *pool_);
  }

  void AllGather(float* all, int64_t count) override {
    float* buffer = Buffer();
    std::copy_n(all + options_.rank * count, count, buffer + options_.rank * count);
    Barrier();
    pool_->ForRows(options_.ranks, count, [&](int rank) {
      if (rank != options_.rank) std::copy_n(buffer + rank * count, count, all + rank * count);
    });
  }

  absl::Status status() const override { return status_; }

 private:
  float* Buffer() const {
    const size_t floats = (bytes_ - sizeof(Header)) / sizeof(float) / 2;
    return reinterpret_cast<float*>(header_ + 1) + barriers_ % 2 * floats;
  }

  void Barrier() {
    // A failed rank stops counting, so that the others fail too and trust none of its garbage.
    if (!status_.ok()) return;
    header_->reached[options_.rank].barriers = ++barriers_;
    for (int rank = 0; rank < options_.ranks && status_.ok(); ++rank) status_ = WaitFor(rank);
  }

  absl::Status WaitFor(int rank) const {
    const auto arrived = [&] { return header_->reached[rank].barriers >= barriers_; };
    for (int turn = 0; turn < kTurnsBeforeSleep; ++turn) {
      if (arrived()) return absl::OkStatus();
      Pause(turn);
    }
    for (AwakeTimer waited; !arrived();) {
      if (absl::Status peers = options_.check_peers(); !peers.ok()) return peers;
      if (waited.Elapsed() > options_.deadline) {
        return absl::DeadlineExceededError(absl::StrCat("rank ", rank, " has not answered for ",
                                                        absl::FormatDuration(options_.deadline)));
      }
      absl::SleepFor(absl::Microseconds(100));
    }
    return absl::OkStatus();
  }

  SharedMemoryRank options_;
  std::shared_ptr<ThreadPool> pool_;
  Header* header_;
  size_t bytes_;
  uint64_t barriers_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<FileDescriptor> CreateSharedMemory(int64_t floats) {
  FileDescriptor memory(memfd_create("pando-ranks", MFD_CLOEXEC));
  const auto bytes = static_cast<off_t>(sizeof(Header) + 2 * floats * sizeof(float));
  if (memory.get() < 0 || ftruncate(memory.get(), bytes) != 0) {
    return absl::ErrnoToStatus(errno, "could not create the ranks' shared memory");
  }
  return memory;
}

absl::StatusOr<std::unique_ptr<Collective>> JoinSharedMemory(SharedMemoryRank options,
                                                             std::shared_ptr<ThreadPool> pool) {
  const off_t bytes = lseek(options.memory, 0, SEEK_END);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, options.memory, 0);
  if (memory == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, "could not map the ranks' shared memory");
  }
  return std::make_unique<SharedMemoryCollective>(std::move(options), std::move(pool), memory,
                                                  bytes);
}

}  // namespace pando::cpu
