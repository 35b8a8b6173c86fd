#ifndef PANDO_KERNELS_CPU_CPU_BACKEND_H_
#define PANDO_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace pando::cpu {

// Computes in f32, and each operation has finished when it returns. On one kind of processor a
// row's results are the same bits whatever the batch, the threads or the number of ranks.
std::unique_ptr<Backend> MakeBackend(std::shared_ptr<ThreadPool> pool);

// From now on, this process computes as one with only AVX2 does. Call it before any backend is
// made.
void DisableAvx512();

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_CPU_BACKEND_H_
