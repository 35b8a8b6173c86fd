#include "worker/service/picture_transfer.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <ranges>
#include <string_view>
#include <utility>

#include "pando/v1/transfer.pb.h"

namespace pando {
namespace {

absl::Status Malformed() {
  return absl::InvalidArgumentError(
      "a picture needs a digest of 32 bytes, and pieces that add up to a row for each token");
}

}  // namespace

void SendPictures(Encoder& encoder, int64_t piece_bytes,
                  absl::FunctionRef<bool(const v1::PicturePiece&)> send) {
  for (const PictureKey& key : encoder.cache().Keys()) {
    const Embeddings embeddings = encoder.cache().Peek(key);
    if (embeddings == nullptr) continue;
    v1::PicturePiece piece;
    piece.set_cache_namespace(key.cache_namespace);
    piece.mutable_digest()->assign(key.digest.begin(), key.digest.end());
    piece.set_tokens(key.tokens);
    std::string_view rest(reinterpret_cast<const char*>(embeddings->data()),
                          embeddings->size() * sizeof(float));
    while (!rest.empty()) {
      piece.set_data(rest.substr(0, piece_bytes));
      rest.remove_prefix(piece.data().size());
      piece.set_last(rest.empty());
      if (!send(piece)) return;
    }
  }
}

absl::Status PictureInflow::Add(const v1::PicturePiece& piece) {
  PictureKey key = {.cache_namespace = piece.cache_namespace(), .tokens = piece.tokens()};
  if (piece.digest().size() != key.digest.size() || key.tokens < 1) return Malformed();
  std::ranges::copy(piece.digest(), key.digest.begin());
  const int64_t values = int64_t{key.tokens} * encoder_.hidden();
  if (!arriving_) {
    arriving_ = Arriving{.key = key};
    if (const int64_t bytes = EncoderCache::BytesOf(key, values); bytes <= room_) {
      room_ -= bytes;
      arriving_->values.resize(values);
    }
  }
  const int64_t offset = arriving_->bytes;
  arriving_->bytes += std::ssize(piece.data());
  const int64_t missing = values * int64_t{sizeof(float)} - arriving_->bytes;
  if (key != arriving_->key || missing < 0 || piece.last() != (missing == 0)) return Malformed();

  if (std::vector<float>& kept = arriving_->values; !kept.empty()) {
    std::memcpy(reinterpret_cast<char*>(kept.data()) + offset, piece.data().data(),
                piece.data().size());
    if (piece.last()) {
      encoder_.cache().Put(key, std::make_shared<const std::vector<float>>(std::move(kept)));
      cached_.push_back(std::move(key));
    }
  }
  if (piece.last()) arriving_.reset();
  return absl::OkStatus();
}

absl::Status PictureInflow::Finish() {
  // The first to come are the most wanted.
  for (const PictureKey& key : cached_ | std::views::reverse) encoder_.cache().Use(key);
  return arriving_ ? Malformed() : absl::OkStatus();
}

}  // namespace pando
