#ifndef PANDO_WORKER_MODEL_TOWER_H_
#define PANDO_WORKER_MODEL_TOWER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/collective.h"
#include "worker/model/config.h"
#include "worker/model/shard.h"
#include "worker/model/tower_info.h"
#include "worker/model/tower_weights.h"

namespace pando {

// One rank's vision tower and projector, for CLIP and SigLIP and every backend. The first stage
// embeds the patches, each layer is a stage, and the last projects. A tile waits between stages in
// the tower's own memory, so that the decoder can run meanwhile.
class Tower {
 public:
  enum Buffer : uint8_t { kResidual, kStream, kPositions, kWide, kActivated, kBuffers };
  // What Allocate asks the backend for.
  static std::array<int64_t, kBuffers> BufferBytes(const VisionConfig& config,
                                                   const TowerWorkload& workload,
                                                   DType activations);
  // The most numbers that all ranks stage for one sum.
  static int64_t StagedNumbers(const ModelConfig& config, const TowerShard& shard);

  // `config` has a tower. The backend and the collective must outlive this.
  Tower(const ModelConfig& config, const Shard& shard, TowerWeights weights, Backend& backend,
        Collective& collective);
  Tower(const Tower&) = delete;
  Tower& operator=(const Tower&) = delete;
  absl::Status Allocate(const TowerWorkload& workload);

  const TowerInfo& info() const { return info_; }

  // Grows as layers pass, also where no other rank takes part. For any thread.
  uint64_t sums() const { return sums_.load(std::memory_order_relaxed); }

  // Queues the stages. After the last one, rank 0 waits for StepResult::features and returns them.
  absl::StatusOr<std::vector<float>> Run(const EncodePlan& plan);

 private:
  absl::Status Check(const EncodePlan& plan) const;
  absl::Status Embed(std::span<const float> pixels);
  void RunLayer(int index);
  absl::Status KeepFeatures(int layers_done);
  absl::StatusOr<Rows> ProjectorInput(bool video);
  absl::StatusOr<std::vector<float>> Project(bool video);

  Rows RowsOf(Buffer buffer, int cols) const { return {buffers_[buffer], config_.rows(), cols}; }
  Rows SelectedRows() const;
  void SumOverRanks(Rows in, const Linear& linear, LeafRange leaves, Rows out);
  absl::Status Upload(std::span<const float> numbers, Rows to);
  absl::StatusOr<std::vector<float>> Download(Rows from);

  const VisionConfig config_;
  const TowerShard shard_;
  const bool first_rank_;
  TowerWeights weights_;
  TowerInfo info_;
  Backend& backend_;
  SingleRank alone_;
  Collective& collective_;
  std::array<void*, kBuffers> buffers_ = {};

  std::atomic<uint64_t> sums_ = 0;
  int next_stage_ = 0;
  std::vector<float> features_;  // [selected row][feature width], where the host joins or pools.
};

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_TOWER_H_
