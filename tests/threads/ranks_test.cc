#include <sys/mman.h>

#include <array>
#include <memory>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "kernels/cpu/shared_memory_collective.h"
#include "kernels/cpu/thread_pool.h"
#include "tests/threads/at_once.h"

// The sanitizer knows memory by its address, so the ranks must share one mapping (--wrap).
namespace {
int ranks_memory = -1;
void* ranks_mapping = nullptr;
}  // namespace

extern "C" void* __real_mmap(void*, size_t, int, int, int, off_t);
extern "C" void* __wrap_mmap(void* at, size_t bytes, int access, int flags, int file, off_t from) {
  if (file < 0 || file != ranks_memory) return __real_mmap(at, bytes, access, flags, file, from);
  if (ranks_mapping == nullptr) ranks_mapping = __real_mmap(at, bytes, access, flags, file, from);
  return ranks_mapping;
}
extern "C" int __real_munmap(void*, size_t);
extern "C" int __wrap_munmap(void* at, size_t bytes) {
  return at == ranks_mapping ? 0 : __real_munmap(at, bytes);
}

namespace pando::cpu {
namespace {

TEST(Ranks, PoolHandsResultsOnFromLoopToLoop) {
  ThreadPool pool(4);
  std::vector<int> cells(23);
  for (int round = 0; round < 500; ++round) {
    if (round % 100 == 0) absl::SleepFor(absl::Milliseconds(30));  // So that the pool sleeps.
    pool.Run(23, [&](int task, int) {
      ++cells[(task + round) % 23];
      std::this_thread::yield();
    });
    ASSERT_EQ(cells, std::vector<int>(23, round + 1));
  }
}

TEST(Ranks, NoRankReadsABufferThatAnotherWrites) {
  constexpr int kRanks = 3;
  constexpr int kCount = 8192;
  const FileDescriptor memory = CreateSharedMemory(kRanks * kCount).value();
  ranks_memory = memory.get();
  std::array<std::unique_ptr<Collective>, kRanks> ranks;
  for (int rank = 0; rank < kRanks; ++rank) {
    ranks[rank] = JoinSharedMemory({memory.get(), rank, kRanks, absl::Minutes(5),
                                    [] { return absl::OkStatus(); }},
                                   std::make_shared<ThreadPool>(2))
                      .value();
  }
  ranks_memory = -1;
  ASSERT_NE(ranks_mapping, nullptr);

  AtOnce(kRanks, [&](int rank) {
    std::vector<float> all(kRanks * kCount);
    for (int round = 0; round < 30; ++round) {
      float sum = 0;
      const Partials partials = ranks[rank]->Stage({&sum, 1, 1}, {rank, 1, kRanks});
      *static_cast<float*>(partials.rows.data) = static_cast<float>(round);
      ranks[rank]->AllReduce({&sum, 1, 1}, {rank, 1, kRanks});
      EXPECT_EQ(sum, kRanks * round);
      for (int gather = 0; gather < 2; ++gather) {
        all[rank * kCount] = static_cast<float>(round + gather);
        ranks[rank]->AllGather(all.data(), kCount);
        EXPECT_EQ(all[(rank + 1) % kRanks * kCount], round + gather);
      }
    }
  });
}

}  // namespace
}  // namespace pando::cpu
