// What libFuzzer calls. PANDO_FUZZ_TARGET names the target.

#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "tests/fuzz/inputs.h"
#include "tests/fuzz/json_mutator.h"
#include "tests/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace pando::fuzz {
namespace {

// A slower input is not kept to be mutated, or such inputs would soon take all the time.
constexpr std::clock_t kSlowInput = CLOCKS_PER_SEC / 10;
constexpr size_t kRoomToGrow = 32;

const Target* target = nullptr;

// libFuzzer's own limit is on the clock, which a busy machine would pass.
void LimitCpuTime(int seconds) {
  const itimerval timer = {.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void MutateText(std::string& text) {
  const size_t size = text.size();
  text.resize(size + kRoomToGrow);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("PANDO_FUZZ_TARGET");
  target = FindTarget(name != nullptr ? name : "");
  Expect(target != nullptr, "PANDO_FUZZ_TARGET names a target");
  std::signal(SIGPROF, [](int) { Expect(false, "an input stays within its CPU time"); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::clock_t start = std::clock();
  LimitCpuTime(target->cpu_seconds);
  target->run({reinterpret_cast<const char*>(data), size});
  LimitCpuTime(0);
  return std::clock() - start > kSlowInput ? -1 : 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (seed % 8 != 0) {
    const auto json = MutateJson({reinterpret_cast<const char*>(data), size}, seed, MutateText);
    if (json && json->size() <= max_size) return std::ranges::copy(*json, data).out - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace pando::fuzz
