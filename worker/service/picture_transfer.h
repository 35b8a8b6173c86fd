#ifndef PANDO_WORKER_SERVICE_PICTURE_TRANSFER_H_
#define PANDO_WORKER_SERVICE_PICTURE_TRANSFER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "worker/vision/encoder.h"

// An encoder's cache to and from the PicturePiece messages of transfer.proto.

namespace pando {
namespace v1 {
class PicturePiece;
}  // namespace v1

// Most recent first, until `send` returns false.
void SendPictures(Encoder& encoder, int64_t piece_bytes,
                  absl::FunctionRef<bool(const v1::PicturePiece&)> send);

// Caches the pictures of one stream, as many as the cache can hold at once.
class PictureInflow {
 public:
  explicit PictureInflow(Encoder& encoder) : encoder_(encoder) {}

  // InvalidArgument if the pieces do not add up to the picture that they name.
  absl::Status Add(const v1::PicturePiece& piece);
  // InvalidArgument if a picture lacks its last piece.
  absl::Status Finish();
  int64_t pictures() const { return std::ssize(cached_); }

 private:
  struct Arriving {
    PictureKey key;
    int64_t bytes = 0;
    std::vector<float> values;  // Empty if there is no room for it.
  };

  Encoder& encoder_;
  int64_t room_ = encoder_.cache().capacity();
  std::optional<Arriving> arriving_;
  std::vector<PictureKey> cached_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_PICTURE_TRANSFER_H_
