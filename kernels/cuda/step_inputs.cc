#include "kernels/cuda/step_inputs.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <span>

#include "absl/strings/str_format.h"
#include "kernels/cuda/attention_plan.h"

namespace pando::cuda {
namespace {

constexpr int kAlignment = 16;
constexpr int64_t kCascadeKey = int64_t{1} << 32;

class Writer {
 public:
  Writer(const char* buffer, std::vector<char>& bytes) : buffer_(buffer), bytes_(bytes) {
    bytes_.clear();
  }

  // Returns where the items will be in the buffer. Zeros follow them.
  template <typename T>
  const T* Append(const std::vector<T>& items, int zeros = 0) {
    const size_t at = (bytes_.size() + kAlignment - 1) / kAlignment * kAlignment;
    const auto* first = reinterpret_cast<const char*>(items.data());
    bytes_.resize(at);
    bytes_.insert(bytes_.end(), first, first + items.size() * sizeof(T));
    bytes_.resize(bytes_.size() + zeros * sizeof(T));
    return reinterpret_cast<const T*>(buffer_ + at);
  }

  AttentionPass Append(const PassPlan& plan) {
    const RequestList& requests = plan.requests;
    return {.requests = {requests.size(), Append(requests.row_starts), Append(requests.key_starts),
                         Append(requests.key_counts)},
            .tile = plan.tile,
            .items = static_cast<int>(plan.valid.size()),
            .valid = reinterpret_cast<const bool*>(Append(plan.valid)),
            .owners = Append(plan.owners),
            .query_tiles = Append(plan.query_tiles),
            .key_chunks = Append(plan.key_chunks),
            .chunk_size = Append(std::vector{plan.chunk_size}),
            .split = plan.split,
            .out_starts = Append(plan.out_starts),
            .split_row_count = static_cast<int>(plan.split_rows.size()),
            .split_rows = Append(plan.split_rows)};
  }

  StepAttention Append(const AttentionPlan& plan) {
    return {static_cast<int>(plan.shared_rows.size()), Append(plan.shared_rows),
            Append(plan.shared), Append(plan.short_tiles), Append(plan.long_tiles)};
  }

 private:
  const char* buffer_;
  std::vector<char>& bytes_;
};

bool AllWithin(std::span<const int32_t> values, int32_t low, int32_t end) {
  bool within = true;
  for (const int32_t value : values) within &= value >= low && value < end;
  return within;
}

bool SequencesAreSound(const Workload& workload, const ForwardPlan& plan) {
  if (plan.sequences() < 1 || plan.table_starts.size() != plan.row_starts.size() ||
      plan.positions.size() != plan.rows() || plan.row_starts[0] != 0 ||
      plan.table_starts[0] != 0 || plan.row_starts.back() != plan.rows() ||
      plan.table_starts.back() != plan.slot_tables.size()) {
    return false;
  }
  for (int i = 0; i < plan.sequences(); ++i) {
    const int rows = plan.row_starts[i + 1] - plan.row_starts[i];
    const int length = plan.table_starts[i + 1] - plan.table_starts[i];
    if (rows < 1 || rows > length || length > workload.max_context) return false;
  }
  return true;
}

bool IsReplayable(const ForwardPlan& plan) {
  for (int i = 0; i < plan.sequences(); ++i) {
    if (plan.row_starts[i + 1] - plan.row_starts[i] > kFewRows) return false;
  }
  return plan.logit_rows.size() == plan.rows() && plan.embedded_rows.empty();
}

}  // namespace

int BucketFor(const Workload& workload, int rows) {
  // Powers of two up to 8, then steps of 8, and from 64 on four to eight steps a doubling.
  const auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows)));
  const int step = std::min(power, std::max(8, std::min(power / 8, 32)));
  return std::min({(rows + step - 1) / step * step, workload.max_rows, workload.max_samples});
}

absl::Status CheckPlan(const Workload& workload, int kv_slots, const ForwardPlan& plan) {
  if (plan.rows() > workload.max_rows || plan.sequences() > workload.max_samples ||
      plan.logit_rows.size() > workload.max_samples) {
    return absl::InternalError(absl::StrFormat(
        "a step has %d rows, %d sequences and %d logit rows, but the limits are %d, %d and %d",
        plan.rows(), plan.sequences(), plan.logit_rows.size(), workload.max_rows,
        workload.max_samples, workload.max_samples));
  }
  if (!SequencesAreSound(workload, plan)) {
    return absl::InternalError("a step's sequences do not match its rows or the context's length");
  }
  if (!AllWithin(plan.slot_tables, 0, kv_slots) || !AllWithin(plan.logit_rows, 0, plan.rows()) ||
      !AllWithin(plan.tokens, PendingToken(workload.max_samples - 1), INT32_MAX) ||
      !AllWithin(plan.positions, 0, INT32_MAX)) {
    return absl::InternalError("a step names a slot, row, sample or position that does not exist");
  }
  const std::vector<int32_t>& embedded = plan.embedded_rows;
  if (!AllWithin(embedded, 0, plan.rows()) ||
      std::ranges::adjacent_find(embedded, std::greater_equal()) != embedded.end() ||
      plan.embeddings.size() != embedded.size() * workload.hidden) {
    return absl::InternalError("a step's embeddings do not match its rows");
  }
  return absl::OkStatus();
}

StepInputs LayOutStep(const Workload& workload, const ForwardPlan& plan, Sharing sharing,
                      const char* buffer, std::vector<char>& bytes) {
  const bool all_logits = plan.logit_rows.size() == plan.rows();
  const bool replayable = IsReplayable(plan);
  const int rows = replayable ? BucketFor(workload, plan.rows()) : plan.rows();
  const int padding = rows - plan.rows();

  RequestList sequences;
  for (int i = 0; i < plan.sequences(); ++i) {
    sequences.Add(plan.row_starts[i + 1] - plan.row_starts[i], plan.table_starts[i],
                  plan.table_starts[i + 1] - plan.table_starts[i]);
  }
  for (int i = 0; i < padding; ++i) sequences.Add(1, plan.table_starts.back() + i, 1);
  std::vector<int32_t> slots(rows, -1);
  std::vector<int32_t> table_begins(rows);
  std::vector<int32_t> table_ends(rows);
  for (int i = 0; i < sequences.size(); ++i) {
    const int last = sequences.row_starts[i + 1] - 1;
    for (int row = sequences.row_starts[i]; row <= last; ++row) {
      table_begins[row] = sequences.key_starts[i];
      table_ends[row] = table_begins[row] + sequences.key_counts[i] - (last - row);
      if (row < plan.rows()) slots[row] = plan.slot_tables[table_ends[row] - 1];
    }
  }

  std::vector<std::vector<SharedRun>> runs = {FindSharedRuns(workload, plan, 0, sharing)};
  if (workload.window > 0) runs.push_back(FindSharedRuns(workload, plan, workload.window, sharing));
  const bool cascade = !runs.front().empty() || !runs.back().empty();

  Writer writer(buffer, bytes);
  StepInputs inputs = {
      .shape = {.rows = rows,
                .logit_rows = all_logits ? rows : static_cast<int>(plan.logit_rows.size()),
                .replay_key = replayable ? rows + (cascade ? kCascadeKey : 0) : -1},
      .tokens = writer.Append(plan.tokens, padding),
      .positions = writer.Append(plan.positions, padding),
      .slots = writer.Append(slots),
      .table_begins = writer.Append(table_begins),
      .table_ends = writer.Append(table_ends),
      .logit_rows = all_logits ? nullptr : writer.Append(plan.logit_rows)};
  for (int windowed = 0; windowed < runs.size(); ++windowed) {
    inputs.attention[windowed] = writer.Append(PlanAttention(
        workload, sequences, runs[windowed], {windowed * workload.window, replayable, cascade}));
  }
  // Last, since only their size varies within a bucket.
  inputs.slot_tables = writer.Append(plan.slot_tables, padding);
  return inputs;
}

int64_t MaxStepBytes(const Workload& workload) {
  constexpr int64_t kArrays = 72;
  const int64_t rows = workload.max_rows;
  const int64_t starts = workload.max_samples + 1;
  const int64_t pass_words = 4 * MaxAttentionItems(workload) + 4 * starts + 1;
  const int64_t attention_words =
      3 * pass_words + MaxSharedRows(workload) + rows * int64_t{sizeof(SplitRow) / 4};
  const int64_t table_words = int64_t{workload.max_samples} * workload.max_context;
  return 4 * (5 * rows + starts + 2 * attention_words + table_words) + kArrays * kAlignment;
}

}  // namespace pando::cuda
