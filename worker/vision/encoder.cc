#include "worker/vision/encoder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "worker/vision/encoding.h"

namespace pando {

// The work on one picture. One that was cached starts with its result.
struct Encoder::Job {
  const Picture picture;
  const int64_t bytes;  // Of its tiles and its embeddings.
  int claims = 0;
  bool has_room = false;  // It counts in its lane's `work_bytes`.
  std::atomic<bool> cancelled = false;
  std::unique_ptr<Encoding> encoding;
  absl::StatusOr<Embeddings> result = Embeddings();  // Null until it is ready.
};

class Encoder::JobClaim final : public PictureRows {
 public:
  JobClaim(Encoder& encoder, std::shared_ptr<Job> job, int index)
      : encoder_(encoder), job_(std::move(job)), index_(index) {}
  ~JobClaim() override { encoder_.Release(job_); }

  absl::StatusOr<bool> Ready() override {
    const absl::MutexLock lock(encoder_.mutex_);
    if (job_->result.ok()) return *job_->result != nullptr;
    return WithContext(job_->result.status(), absl::StrCat("picture or clip ", index_ + 1));
  }

  void Append(int first, int count, std::vector<float>& embeddings) override {
    const int64_t hidden = encoder_.hidden();
    const auto begin = (*job_->result)->begin() + first * hidden;
    embeddings.insert(embeddings.end(), begin, begin + count * hidden);
  }

 private:
  Encoder& encoder_;
  const std::shared_ptr<Job> job_;
  const int index_;
};

class Encoder::RequestPictures final : public Pictures {
 public:
  RequestPictures(Encoder& encoder, std::vector<Picture> pictures)
      : encoder_(encoder), pictures_(std::move(pictures)) {}

  std::unique_ptr<PictureRows> Claim(int index) override {
    return encoder_.Claim(pictures_[index], index);
  }

 private:
  Encoder& encoder_;
  const std::vector<Picture> pictures_;
};

Encoder::Encoder(EncoderOptions options)
    : options_(std::move(options)),
      cache_(options_.share ? options_.cache_bytes : 0),
      files_(options_.file_bytes) {
  for (int i = 0; i < options_.threads; ++i)
    threads_.emplace_back([this] { DecodeUntilStopped(); });
}

Encoder::~Encoder() { Stop(); }

void Encoder::Stop() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
    for (const auto& [key, job] : claimed_) job->cancelled = true;
  }
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

absl::StatusOr<std::shared_ptr<Pictures>> Encoder::Accept(std::string cache_namespace,
                                                          std::vector<DescribedMedia> media) {
  if (!options_.share) cache_namespace = absl::StrCat(++unshared_requests_);
  std::vector<Picture> pictures;
  for (DescribedMedia& one : media) {
    PictureKey key = {cache_namespace, one.description.digest, one.description.tokens};
    ASSIGN_OR_RETURN(one.media.bytes, files_.Hold(key, std::move(one.media.bytes)));
    pictures.push_back({std::move(key), std::move(one.media), one.description.tiles});
  }
  return std::make_shared<RequestPictures>(*this, std::move(pictures));
}

std::unique_ptr<PictureRows> Encoder::Claim(const Picture& picture, int index) {
  const absl::MutexLock lock(mutex_);
  Embeddings cached = cache_.Use(picture.key);
  if (cached != nullptr) ++totals_.cache_hits;
  std::shared_ptr<Job>& job = claimed_[picture.key];
  if (job == nullptr) {
    const int64_t side = options_.tower.tile_size;
    const int64_t values = int64_t{picture.key.tokens} * hidden();
    job.reset(new Job{.picture = picture,
                      .bytes = 3 * side * side * picture.tiles + values * int64_t{sizeof(float)}});
    if (cached == nullptr) LaneOf(*job).to_decode.push_back(job);
    job->result = std::move(cached);
  }
  ++job->claims;
  return std::make_unique<JobClaim>(*this, job, index);
}

void Encoder::Release(const std::shared_ptr<Job>& job) {
  const absl::MutexLock lock(mutex_);
  if (--job->claims > 0) return;
  job->cancelled = true;
  Lane& lane = LaneOf(*job);
  if (job->has_room) lane.work_bytes -= job->bytes;
  std::erase(lane.to_decode, job);
  std::erase(to_encode_, job);
  claimed_.erase(job->picture.key);
}

Encoder::Lane& Encoder::LaneOf(const Job& job) {
  return job.picture.media.kind == Media::Kind::kVideo ? clips_ : pictures_;
}

Encoder::Lane* Encoder::NextLane() {
  const auto has_room = [this](const Lane& lane) {
    return !lane.to_decode.empty() &&
           (lane.work_bytes == 0 ||
            lane.work_bytes + lane.to_decode.front()->bytes <= options_.work_bytes);
  };
  if (clips_.decoding < std::max(1, options_.threads - 1) && has_room(clips_)) return &clips_;
  return has_room(pictures_) ? &pictures_ : nullptr;
}

void Encoder::DecodeUntilStopped() {
  const auto can_go_on = [this] { return stopping_ || NextLane() != nullptr; };
  while (true) {
    std::shared_ptr<Job> job;
    {
      const absl::MutexLock lock(mutex_, absl::Condition(&can_go_on));
      if (stopping_) return;
      Lane& lane = *NextLane();
      job = std::move(lane.to_decode.front());
      lane.to_decode.pop_front();
      job->has_room = true;
      lane.work_bytes += job->bytes;
      ++lane.decoding;
      ++totals_.decoded_pictures;
    }
    Decode(job);
    options_.on_decoded();
  }
}

void Encoder::Decode(const std::shared_ptr<Job>& job) {
  const absl::Time start = SteadyNow();
  const Picture& picture = job->picture;
  absl::StatusOr<DecodedMedia> decoded = options_.decode(picture.media, job->cancelled);
  absl::StatusOr<std::unique_ptr<Encoding>> encoding =
      decoded.ok() ? Encoding::Create(options_.tower, *std::move(decoded), picture.key.tokens)
                   : decoded.status();
  const absl::MutexLock lock(mutex_);
  --LaneOf(*job).decoding;
  totals_.decode_seconds += absl::ToDoubleSeconds(SteadyNow() - start);
  if (job->cancelled) return;
  if (encoding.ok()) {
    job->encoding = *std::move(encoding);
    to_encode_.push_back(job);
  } else {
    job->result = encoding.status();
  }
}

int Encoder::Plan(int rows, EncodePlan& plan) {
  const absl::MutexLock lock(mutex_);
  if (to_encode_.empty()) return 0;
  const std::shared_ptr<Job> job = to_encode_.front();
  const int cost = job->encoding->Plan(rows, plan);
  const bool ends_tile = plan.end_stage == options_.tower.stages();
  plans_.push_back(ends_tile ? job : nullptr);
  if (job->encoding->planned()) {
    to_encode_.pop_front();
  } else if (ends_tile && plan.video) {  // A clip lets others pass after each frame.
    to_encode_.pop_front();
    to_encode_.push_back(job);
  }
  return cost;
}

void Encoder::Finish(std::span<const float> features) {
  const absl::MutexLock lock(mutex_);
  const std::shared_ptr<Job> job = std::move(plans_.front());
  plans_.pop_front();
  if (job == nullptr || !job->result.ok()) return;
  ++totals_.encoded_tiles;
  job->result = job->encoding->Take(features);
  if (job->result.ok() && *job->result == nullptr) return;
  if (job->result.ok()) cache_.Put(job->picture.key, *job->result);
  std::erase(to_encode_, job);
  job->encoding = nullptr;
}

EncoderStats Encoder::Stats() const {
  const absl::MutexLock lock(mutex_);
  EncoderStats stats = totals_;
  stats.cache_bytes = cache_.bytes();
  stats.media_bytes = files_.bytes() + pictures_.work_bytes + clips_.work_bytes;
  stats.flops = static_cast<double>(stats.encoded_tiles) * options_.tower.tile_flops;
  return stats;
}

}  // namespace pando
