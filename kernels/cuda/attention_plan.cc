#include "kernels/cuda/attention_plan.h"

#include <algorithm>

namespace pando::cuda {
namespace {

// Chunks are sized for about this many blocks: two waves on an A100 or an H100.
constexpr int kTargetBlocks = 512;
// A pass of long tiles that has this many blocks keeps its keys whole.
constexpr int kEnoughBlocks = 128;
constexpr int kChunkUnit = 128;  // A multiple of the kernel's tiles of keys.

int64_t DivideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }
int Group(const Workload& workload) { return workload.query_heads / workload.kv_heads; }

// Chunks add at most this many items to a pass.
int64_t ExtraItems(const Workload& workload) { return DivideUp(kTargetBlocks, workload.kv_heads); }

// Fills in the items of a pass, for the requests that suit its tile. Its partial rows start at
// `next_partial`, which moves past them. Returns each request's first row's.
std::vector<PartialRange> PlanItems(const Workload& workload, int window, PassPlan& plan,
                                    int32_t& next_partial) {
  struct Member {
    int request, rows;
    int64_t tiles, keys;
  };
  const int tile = plan.tile;
  std::vector<Member> members;
  int64_t tiles = 0;
  int64_t work = 0;
  int64_t longest = 0;
  for (int request = 0; request < plan.requests.size(); ++request) {
    const int rows = plan.requests.RowsOf(request);
    if (rows == 0 || tile == (rows <= kFewRows ? kLongTile : kShortTile)) continue;
    int64_t keys = plan.requests.key_counts[request];
    // The kernel counts a tile's keys by this same bound, and spaces the partial rows by it.
    if (window > 0) keys = std::min<int64_t>(keys, int64_t{window} - 1 + tile);
    members.push_back({request, rows, TilesFor(workload, rows, tile), keys});
    tiles += members.back().tiles;
    work += members.back().tiles * keys;
    longest = std::max(longest, keys);
  }

  // Each chunk leaves a tile of partial rows, so the cascade's larger tile takes longer ones.
  const int unit = tile == kUnmaskedTile ? 2 * kChunkUnit : kChunkUnit;
  int64_t chunk = DivideUp(DivideUp(work, ExtraItems(workload)), unit) * unit;
  if (tile == kLongTile && tiles * workload.kv_heads >= kEnoughBlocks) chunk = longest;
  plan.chunk_size = static_cast<int32_t>(std::min(chunk, longest));
  plan.split = plan.split || plan.chunk_size < longest;

  plan.out_starts = plan.requests.row_starts;
  std::vector<PartialRange> partials(plan.requests.size());
  for (const Member& member : members) {
    const auto chunks = static_cast<int32_t>(DivideUp(member.keys, plan.chunk_size));
    // A prompt's last tiles see the most keys, so they start first.
    for (auto query_tile = static_cast<int32_t>(member.tiles); query_tile-- > 0;) {
      for (int32_t key_chunk = 0; key_chunk < chunks; ++key_chunk) {
        plan.owners.push_back(member.request);
        plan.query_tiles.push_back(query_tile);
        plan.key_chunks.push_back(key_chunk);
      }
    }
    if (!plan.split) continue;
    plan.out_starts[member.request] = next_partial;
    partials[member.request] = {next_partial, chunks};
    next_partial += member.rows * chunks;
  }
  plan.valid.assign(plan.owners.size(), 1);
  return partials;
}

void PadRequests(RequestList& requests, int count) {
  while (requests.size() < count) requests.Add(0, 0, 0);
}

void PadItems(PassPlan& plan, int64_t items) {
  plan.valid.resize(items);
  for (auto* list : {&plan.owners, &plan.query_tiles, &plan.key_chunks}) list->resize(items);
}

// Gives each row of a sequence one part, from `next` on.
void Distribute(PartialRange& next, const RequestList& sequences, int sequence, int part,
                std::vector<SplitRow>& rows) {
  for (int row = sequences.row_starts[sequence]; row < sequences.row_starts[sequence + 1]; ++row) {
    rows[row].row = row;
    rows[row].parts[part] = next;
    next.first += next.count;
  }
}

}  // namespace

void RequestList::Add(int rows, int32_t key_start, int32_t keys) {
  row_starts.push_back(row_starts.back() + rows);
  key_starts.push_back(std::max(key_starts.back(), key_start + keys));
  key_starts[size()] = key_start;
  key_counts.push_back(keys);
}

AttentionPlan PlanAttention(const Workload& workload, const RequestList& sequences,
                            const std::vector<SharedRun>& runs, const PlanOptions& options) {
  const int rows = sequences.row_starts.back();
  AttentionPlan plan = {.shared = {.tile = kUnmaskedTile, .split = true},
                        .short_tiles = {.requests = sequences,
                                        .tile = kShortTile,
                                        .split = options.replayable || !runs.empty()},
                        .long_tiles = {.requests = options.replayable ? RequestList() : sequences,
                                       .tile = kLongTile}};
  for (const SharedRun& run : runs) {
    const int length = run.end - run.begin;
    int run_rows = 0;
    for (const int sequence : run.sequences) {
      for (int row = 0; row < sequences.RowsOf(sequence); ++row, ++run_rows) {
        plan.shared_rows.push_back(sequences.row_starts[sequence] + row);
      }
      plan.short_tiles.requests.key_starts[sequence] += length;
      plan.short_tiles.requests.key_counts[sequence] -= length;
    }
    plan.shared.requests.Add(run_rows, sequences.key_starts[run.sequences[0]] + run.begin, length);
  }
  const bool fixed_cascade = options.replayable && options.cascade;
  if (options.replayable) PadRequests(plan.short_tiles.requests, rows);
  // A run has two rows at least.
  if (fixed_cascade) PadRequests(plan.shared.requests, kSharedLevels * rows / 2);

  std::vector<SplitRow> split_rows(rows);
  int32_t next_partial = 0;
  std::vector<PartialRange> partials = PlanItems(workload, 0, plan.shared, next_partial);
  std::vector<int> levels(sequences.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    for (const int sequence : runs[i].sequences) {
      Distribute(partials[i], sequences, sequence, ++levels[sequence], split_rows);
    }
  }
  for (PassPlan* pass : {&plan.short_tiles, &plan.long_tiles}) {
    partials = PlanItems(workload, options.window, *pass, next_partial);
    for (int sequence = 0; sequence < partials.size(); ++sequence) {
      if (partials[sequence].count == 0) continue;
      Distribute(partials[sequence], sequences, sequence, 0, split_rows);
      pass->split_rows.insert(pass->split_rows.end(),
                              split_rows.begin() + sequences.row_starts[sequence],
                              split_rows.begin() + sequences.row_starts[sequence + 1]);
    }
    next_partial = 0;  // The merge has read them all.
  }

  if (options.replayable) {
    PadItems(plan.short_tiles, rows * TilesFor(workload, 1, kShortTile) + ExtraItems(workload));
  }
  if (fixed_cascade) {
    plan.shared_rows.resize(int64_t{kSharedLevels} * rows);
    PadItems(plan.shared, TilesFor(workload, kSharedLevels * rows, kUnmaskedTile) +
                              plan.shared.requests.size() + ExtraItems(workload));
  }
  return plan;
}

int64_t TilesFor(const Workload& workload, int rows, int tile) {
  return DivideUp(int64_t{rows} * Group(workload), tile);
}

int64_t MaxAttentionItems(const Workload& workload) {
  return TilesFor(workload, workload.max_rows, kShortTile) + workload.max_samples +
         ExtraItems(workload);
}

int64_t MaxSharedRows(const Workload& workload) {
  return workload.shared_prefix_attention ? int64_t{kSharedLevels} * workload.max_samples : 0;
}

int64_t MaxPartialHeads(const Workload& workload) {
  // A row leaves one partial row in a pass, and each extra item at most a tile for each KV head.
  const int64_t extra = ExtraItems(workload) * workload.kv_heads;
  const int64_t short_rows =
      std::min<int64_t>(workload.max_rows, int64_t{workload.max_samples} * kFewRows);
  const int64_t cascade = (short_rows + MaxSharedRows(workload)) * workload.query_heads +
                          (kShortTile + kUnmaskedTile) * extra;
  return std::max(cascade, kLongTile * (kEnoughBlocks + extra));
}

}  // namespace pando::cuda
