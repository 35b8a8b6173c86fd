#include "worker/scheduler/fake_vision.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"

namespace pando {
namespace {

constexpr int kDigitByte = 12;

char DigitOf(const MediaSpan& span) { return static_cast<char>(span.digest[kDigitByte]); }
int32_t InputOf(char digit, int row) { return 1000 * digit + row; }

}  // namespace

class FakeVision::Claim : public PictureRows {
 public:
  Claim(FakeVision& vision, char digit) : vision_(vision) {
    ++vision.claims;
    for (const std::weak_ptr<Picture>& claimed : vision.claimed_) {
      if (claimed.lock()->digit == digit) picture_ = claimed.lock();
    }
    if (picture_ != nullptr) return;
    picture_ = std::make_shared<Picture>(Picture{.digit = digit});
    vision.claimed_.push_back(picture_);
  }
  ~Claim() override {
    picture_ = nullptr;
    vision_.claimed_.remove_if([](const auto& claimed) { return claimed.expired(); });
  }

  absl::StatusOr<bool> Ready() override {
    if (picture_->decoded && picture_->digit == kCorrupt) return absl::DataLossError("corrupt");
    return picture_->ready;
  }
  void Append(int first, int count, std::vector<float>& embeddings) override {
    CHECK(picture_->ready && first >= 0 && first + count <= RowsOf(picture_->digit));
    for (int row = first; row < first + count; ++row) {
      embeddings.push_back(static_cast<float>(InputOf(picture_->digit, row)));
    }
  }

 private:
  FakeVision& vision_;
  std::shared_ptr<Picture> picture_;
};

class FakeVision::Album : public Pictures {
 public:
  Album(FakeVision& vision, std::vector<MediaSpan> media)
      : vision_(vision), media_(std::move(media)) {}

  std::unique_ptr<PictureRows> Claim(int index) override {
    return std::make_unique<FakeVision::Claim>(vision_, DigitOf(media_.at(index)));
  }

 private:
  FakeVision& vision_;
  std::vector<MediaSpan> media_;
};

std::string FakeVision::Spell(const RequestSpec& spec) {
  std::string text;
  for (const int32_t input : Inputs(spec)) {
    if (input < 1000) text += static_cast<char>(input);
    if (input % 1000 == 0) text += static_cast<char>(input / 1000);
  }
  return text;
}

std::vector<int32_t> FakeVision::Inputs(const RequestSpec& spec) {
  std::vector<int32_t> inputs = spec.prompt;
  std::erase_if(inputs, IsHeadingKey);
  for (const MediaSpan& span : spec.media) {
    for (int row = 0; row < span.tokens; ++row) {
      inputs.at(span.offset + row) = InputOf(DigitOf(span), row);
    }
  }
  return inputs;
}

void FakeVision::Attach(RequestSpec& spec) {
  std::vector<int32_t> tokens;
  for (const int32_t token : spec.prompt) {
    if (token < '0' || token > '9') {
      tokens.push_back(token);
      continue;
    }
    MediaSpan& span = spec.media.emplace_back();
    span = {.offset = static_cast<int>(tokens.size()), .tokens = RowsOf(static_cast<char>(token))};
    span.digest[kDigitByte] = static_cast<uint8_t>(token);
    spec.placeholders.push_back(kPlaceholder);
    tokens.insert(tokens.end(), span.tokens, kPlaceholder);
  }
  spec.prompt = CacheKeys(tokens, spec.media);
  spec.pictures = std::make_shared<Album>(*this, spec.media);
}

bool FakeVision::Decode() {
  int left = stalled ? 0 : room;
  bool any = false;
  for (const std::weak_ptr<Picture>& claimed : claimed_) {
    if (left-- > 0 && !std::exchange(claimed.lock()->decoded, true)) any = true;
  }
  return any;
}

int FakeVision::Plan(int rows, EncodePlan& plan) {
  CHECK(rows > 0 && plan.empty());
  for (const std::weak_ptr<Picture>& claimed : claimed_) {
    Picture& picture = *claimed.lock();
    if (!picture.decoded || picture.digit == kCorrupt || picture.stages_planned == kStages)
      continue;
    const int stages = std::clamp(rows / kStageRows, 1, kStages - picture.stages_planned);
    plan.first_stage = picture.stages_planned;
    plan.end_stage = picture.stages_planned += stages;
    if (plan.first_stage == 0) plan.pixels = {static_cast<float>(picture.digit)};
    in_flight_.push_back(claimed);
    return stages * kStageRows;
  }
  return 0;
}

void FakeVision::Finish(std::span<const float> features) {
  CHECK(!in_flight_.empty());
  if (const auto picture = in_flight_.front().lock(); picture != nullptr && !features.empty()) {
    CHECK(features.front() == static_cast<float>(picture->digit));
    picture->ready = true;
  }
  in_flight_.pop_front();
}

}  // namespace pando
