#ifndef PANDO_WORKER_VISION_ENCODER_H_
#define PANDO_WORKER_VISION_ENCODER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "media/processor.h"
#include "worker/model/tower_info.h"
#include "worker/scheduler/pictures.h"
#include "worker/vision/encoder_cache.h"
#include "worker/vision/held_files.h"

namespace pando {

struct EncoderOptions {
  TowerInfo tower;
  // As Processor::Decode.
  std::function<absl::StatusOr<DecodedMedia>(const Media&, const std::atomic<bool>&)> decode;
  // A picture has been decoded or has failed. It runs on a decoding thread, with no lock held.
  std::function<void()> on_decoded = [] {};
  int threads = 2;    // If there are several, clips leave one to pictures.
  bool share = true;  // If not, no request gains by another's picture.
  int64_t cache_bytes = 0;
  int64_t file_bytes = int64_t{1} << 30;  // As HeldFiles.
  // Tiles and embeddings of the claimed pictures that are past their wait, and as much again for
  // clips. One may exceed it alone.
  int64_t work_bytes = int64_t{256} << 20;
};

struct EncoderStats {
  int64_t cache_bytes = 0;
  int64_t media_bytes = 0;  // What `file_bytes` and `work_bytes` bound.
  // Totals.
  int64_t decoded_pictures = 0;  // Counted as they begin.
  double decode_seconds = 0;
  int64_t encoded_tiles = 0;
  double flops = 0;
  int64_t cache_hits = 0;
};

// A file with what Processor::Describe says of it.
struct DescribedMedia {
  Media media;
  MediaDescription description;
};

// Turns pictures into embeddings when a scheduler claims them: from its cache, or else by decoding
// on threads of its own and then planning the tower's stages. Pictures take turns in the order of
// their claims, and never wait for a whole clip. Claims on the same one share the work, which ends
// with the last of them. Thread-safe.
class Encoder final : public TowerSteps {
 public:
  explicit Encoder(EncoderOptions options);
  // All that Accept gave must have gone.
  ~Encoder() override;

  // For RequestSpec::pictures. It starts no work. Errors are those of HeldFiles.
  absl::StatusOr<std::shared_ptr<Pictures>> Accept(std::string cache_namespace,
                                                   std::vector<DescribedMedia> media);

  int Plan(int rows, EncodePlan& plan) override;
  void Finish(std::span<const float> features) override;

  // Ends the threads. After it nothing is decoded, and `on_decoded` is not called.
  void Stop();

  EncoderCache& cache() { return cache_; }
  int hidden() const { return options_.tower.hidden; }
  EncoderStats Stats() const;

 private:
  struct Picture {
    PictureKey key;
    Media media;
    int tiles = 0;
  };
  struct Job;
  // The jobs of one kind of media.
  struct Lane {
    std::deque<std::shared_ptr<Job>> to_decode;
    int decoding = 0;
    int64_t work_bytes = 0;
  };
  class RequestPictures;
  class JobClaim;

  std::unique_ptr<PictureRows> Claim(const Picture& picture, int index);
  void Release(const std::shared_ptr<Job>& job);
  Lane& LaneOf(const Job& job);
  // Null if no job can begin.
  Lane* NextLane();
  void DecodeUntilStopped();
  void Decode(const std::shared_ptr<Job>& job);

  const EncoderOptions options_;
  EncoderCache cache_;
  HeldFiles files_;
  std::atomic<uint64_t> unshared_requests_ = 0;

  mutable absl::Mutex mutex_;  // Guards all from here to the threads.
  absl::flat_hash_map<PictureKey, std::shared_ptr<Job>> claimed_;
  Lane pictures_;
  Lane clips_;
  std::deque<std::shared_ptr<Job>> to_encode_;
  std::deque<std::shared_ptr<Job>> plans_;  // In flight. Null for one that ends no tile.
  EncoderStats totals_;
  bool stopping_ = false;

  std::vector<std::thread> threads_;
};

}  // namespace pando

#endif  // PANDO_WORKER_VISION_ENCODER_H_
