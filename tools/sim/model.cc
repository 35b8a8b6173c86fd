#include "tools/sim/model.h"

#include <bit>

#include "worker/scheduler/plan_builder.h"

namespace pando::sim {
namespace {

uint64_t Fold(uint64_t state, uint64_t value) {
  return std::rotl((state ^ (value + 1)) * 0x9e3779b97f4a7c15, 29);
}

uint64_t KvOf(uint64_t state, int32_t token, int position) {
  return Fold(state, static_cast<uint64_t>(position) << 32 | token);
}

int32_t DrawToken(uint64_t state, float uniform) {
  return static_cast<int32_t>(Fold(state, std::bit_cast<uint32_t>(uniform)) >> 33);
}

}  // namespace

std::vector<int32_t> Model::Answer(std::span<const int32_t> prompt, uint64_t seed, int count) {
  uint64_t state = 0;
  int position = 0;
  const auto add = [&](int32_t token) { state = Fold(state, KvOf(state, token, position++)); };
  for (const int32_t token : prompt) add(token);
  std::vector<int32_t> answer(count);
  for (int32_t& token : answer) {
    token = DrawToken(state, Uniform(seed, /*choice=*/0, position));
    add(token);
  }
  return answer;
}

void Model::Run(const StepPlan& plan, StepResult& result) {
  for (const KvCopy& copy : plan.exports) host_kv[copy.host_slot] = kv_[copy.slot];
  for (const KvCopy& copy : plan.imports) kv_[copy.slot] = host_kv[copy.host_slot];

  const ForwardPlan& forward = plan.forward;
  states_.resize(forward.rows());
  for (int i = 0; i < forward.sequences(); ++i) {
    const int rows = forward.row_starts[i + 1] - forward.row_starts[i];
    int entry = forward.table_starts[i];
    uint64_t state = 0;
    while (entry < forward.table_starts[i + 1] - rows) {
      state = Fold(state, kv_[forward.slot_tables[entry++]]);
    }
    for (int row = forward.row_starts[i]; row < forward.row_starts[i + 1]; ++row) {
      uint64_t& slot = kv_[forward.slot_tables[entry++]];
      slot = KvOf(state, forward.tokens[row], forward.positions[row]);
      state = states_[row] = Fold(state, slot);
    }
  }

  for (size_t i = 0; i < result.samples.size(); ++i) {
    const SampleRequest& sample = plan.sample.samples[i];
    result.samples[i].token =
        DrawToken(states_[forward.logit_rows[sample.logit_row]], sample.uniform);
  }
}

}  // namespace pando::sim
