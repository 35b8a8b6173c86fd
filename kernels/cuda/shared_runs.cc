#include "kernels/cuda/shared_runs.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "kernels/cuda/attention_plan.h"

namespace pando::cuda {
namespace {

// These are estimates. A run must make up for its partial rows, an unmasked tile takes the time of
// two short ones, and a cascade's two more launches take that of reading 8 MB.
constexpr int kShortestRun = 128;
constexpr int kUnmaskedTileCost = 2;
constexpr int64_t kLeastSavedBytes = 8 << 20;

// Runs that have no sequence in common.
struct Choice {
  std::vector<SharedRun> runs;
  int64_t saved_reads = 0;  // Of one token's keys and values.

  void Add(Choice other) {
    std::ranges::move(other.runs, std::back_inserter(runs));
    saved_reads += other.saved_reads;
  }
};

class Finder {
 public:
  Finder(const Workload& workload, const ForwardPlan& plan) : workload_(workload), plan_(plan) {}

  // The best runs from `begin` on, of sequences whose tables are equal before `agreed`.
  Choice Choose(std::vector<int> sequences, int begin, int agreed) const {
    std::erase_if(sequences, [&](int sequence) { return Past(sequence).size() <= agreed; });
    const auto next_slot = [&](int sequence) { return Past(sequence)[agreed]; };
    std::ranges::stable_sort(sequences, {}, next_slot);
    Choice choice;
    for (auto first = sequences.begin(), last = first; first != sequences.end(); first = last) {
      last = std::ranges::upper_bound(first, sequences.end(), next_slot(*first), {}, next_slot);
      if (last - first < 2) continue;
      SharedRun run = {{first, last}, begin};
      run.end = CommonLength(run.sequences, agreed);
      const int64_t saved_reads = SavedReads(run);
      Choice longer = Choose(run.sequences, begin, run.end);
      if (saved_reads > longer.saved_reads) longer = {{std::move(run)}, saved_reads};
      choice.Add(std::move(longer));
    }
    return choice;
  }

  int RowsOf(int sequence) const {
    return plan_.row_starts[sequence + 1] - plan_.row_starts[sequence];
  }

 private:
  std::span<const int32_t> Past(int sequence) const {
    const int32_t* tables = plan_.slot_tables.data();
    return {tables + plan_.table_starts[sequence],
            tables + plan_.table_starts[sequence + 1] - RowsOf(sequence)};
  }

  int CommonLength(std::span<const int> sequences, int agreed) const {
    std::span<const int32_t> common = Past(sequences[0]).subspan(agreed);
    for (const int sequence : sequences.subspan(1)) {
      common = {common.begin(), std::ranges::mismatch(common, Past(sequence).subspan(agreed)).in1};
    }
    return agreed + static_cast<int>(common.size());
  }

  int64_t SavedReads(const SharedRun& run) const {
    if (run.end - run.begin < kShortestRun) return 0;
    int rows = 0;
    int64_t short_tiles = 0;
    for (const int sequence : run.sequences) {
      rows += RowsOf(sequence);
      short_tiles += TilesFor(workload_, RowsOf(sequence), kShortTile);
    }
    return (short_tiles - kUnmaskedTileCost * TilesFor(workload_, rows, kUnmaskedTile)) *
           (run.end - run.begin);
  }

  const Workload& workload_;
  const ForwardPlan& plan_;
};

}  // namespace

std::vector<SharedRun> FindSharedRuns(const Workload& workload, const ForwardPlan& plan, int window,
                                      Sharing sharing) {
  if (sharing == Sharing::kNever || !workload.shared_prefix_attention) return {};
  const Finder finder(workload, plan);
  SharedRun root;
  for (int sequence = 0, room = workload.max_samples; sequence < plan.sequences(); ++sequence) {
    const int rows = finder.RowsOf(sequence);
    const int length = plan.table_starts[sequence + 1] - plan.table_starts[sequence];
    if (rows > std::min(room, kFewRows) || (window > 0 && length > window)) continue;
    root.sequences.push_back(sequence);
    room -= rows;
  }

  Choice all;
  std::vector<SharedRun> parents = {std::move(root)};
  for (int level = 0; level < kSharedLevels; ++level) {
    Choice children;
    for (const SharedRun& parent : parents) {
      children.Add(finder.Choose(parent.sequences, parent.end, parent.end));
    }
    parents = children.runs;
    all.Add(std::move(children));
  }
  const int64_t saved_bytes = all.saved_reads * (workload.KvBytesPerSlot() / workload.layers);
  if (sharing == Sharing::kWhereItPays && saved_bytes < kLeastSavedBytes) return {};
  return std::move(all.runs);
}

}  // namespace pando::cuda
