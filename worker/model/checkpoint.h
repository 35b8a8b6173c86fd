#ifndef PANDO_WORKER_MODEL_CHECKPOINT_H_
#define PANDO_WORKER_MODEL_CHECKPOINT_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/dtype.h"
#include "worker/model/shard.h"

namespace pando {

// A block of a tensor, which is expected to be a `rows` by `cols` matrix, or with `cols` 0 a
// vector. A convolution's filters are a matrix with a row for each.
struct Slice {
  std::string tensor;
  int rows = 0;
  int cols = 0;
  Range row_range;
  Range col_range = {0, 1};
};

// Where a model's numbers come from. Thread-safe.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  // The tensor's type, or an error if it is missing or has another shape.
  virtual absl::StatusOr<DType> Check(const Slice& slice) const = 0;
  // Writes a checked slice, row-major and in its own type. Reads no more than it needs.
  virtual absl::Status Read(const Slice& slice, void* out) const = 0;
  // Differs when the weights do.
  virtual absl::StatusOr<uint64_t> Fingerprint() const = 0;
};

// model.safetensors, or the files that model.safetensors.index.json names. Every tensor is checked
// to lie within its file. The fingerprint covers every byte up to 512 MiB of weights, and beyond
// that 512 MiB of evenly spread blocks, some of every tensor among them.
//
// However a LLaVA checkpoint nests its names, the language model's tensors have those of a text
// model, beside `vision_tower.encoder...`, `multi_modal_projector...` and `image_newline`.
absl::StatusOr<std::unique_ptr<Checkpoint>> OpenSafetensors(const std::string& folder);

// Any tensor, with numbers that depend only on its name and their place in it.
std::unique_ptr<Checkpoint> RandomCheckpoint(DType dtype);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_CHECKPOINT_H_
