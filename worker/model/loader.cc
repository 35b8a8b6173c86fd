#include "worker/model/loader.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "base/status_macros.h"

namespace pando {
namespace {

// The type that all of an entry's slices have, or f32 if they differ.
absl::StatusOr<DType> CommonType(const MatrixEntry& entry, const Checkpoint& checkpoint) {
  ASSIGN_OR_RETURN(DType common, checkpoint.Check(entry.stacks[0][0]));
  for (const std::vector<Slice>& stack : entry.stacks) {
    for (const Slice& slice : stack) {
      ASSIGN_OR_RETURN(const DType dtype, checkpoint.Check(slice));
      if (dtype != common) common = DType::kF32;
    }
  }
  return common;
}

absl::Status ReadAs(DType dtype, const Slice& slice, const Checkpoint& checkpoint, void* out) {
  ASSIGN_OR_RETURN(const DType stored, checkpoint.Check(slice));
  if (stored == dtype) return checkpoint.Read(slice, out);
  const int64_t count = int64_t{slice.row_range.count} * slice.col_range.count;
  std::vector<char> buffer(count * SizeOf(stored));
  RETURN_IF_ERROR(checkpoint.Read(slice, buffer.data()));
  Convert(stored, buffer.data(), dtype, out, count);
  return absl::OkStatus();
}

absl::Status ReadRows(const std::vector<Slice>& stack, const Checkpoint& checkpoint, DType dtype,
                      Range rows, char* out) {
  const int64_t row_bytes = int64_t{stack[0].col_range.count} * SizeOf(dtype);
  for (Slice slice : stack) {
    const int skipped = std::min(rows.first, slice.row_range.count);
    rows.first -= skipped;
    slice.row_range = {slice.row_range.first + skipped,
                       std::min(rows.count, slice.row_range.count - skipped)};
    if (slice.row_range.count == 0) continue;
    RETURN_IF_ERROR(ReadAs(dtype, slice, checkpoint, out));
    out += slice.row_range.count * row_bytes;
    rows.count -= slice.row_range.count;
  }
  std::memset(out, 0, rows.count * row_bytes);
  return absl::OkStatus();
}

template <typename T>
void Transpose(const char* in, int64_t rows, int64_t cols, char* out) {
  constexpr int64_t kBlock = 16;
  for (int64_t first = 0; first < rows; first += kBlock) {
    for (int64_t col = 0; col < cols; ++col) {
      for (int64_t row = first; row < std::min(rows, first + kBlock); ++row) {
        std::memcpy(out + (col * rows + row) * sizeof(T), in + (row * cols + col) * sizeof(T),
                    sizeof(T));
      }
    }
  }
}

// A transposed matrix is read whole, since each of its rows is scattered over the file.
absl::StatusOr<std::vector<char>> ReadTransposed(const std::vector<Slice>& stack,
                                                 const Checkpoint& checkpoint, DType dtype) {
  std::vector<char> matrix;
  for (const Slice& slice : stack) {
    std::vector<char> stored(int64_t{slice.row_range.count} * slice.col_range.count *
                             SizeOf(dtype));
    RETURN_IF_ERROR(ReadAs(dtype, slice, checkpoint, stored.data()));
    matrix.resize(matrix.size() + stored.size());
    (SizeOf(dtype) == 4 ? Transpose<uint32_t>
                        : Transpose<uint16_t>)(stored.data(), slice.row_range.count,
                                               slice.col_range.count,
                                               &matrix[matrix.size() - stored.size()]);
  }
  return matrix;
}

// Spreads dense rows of `bytes` each over rows of `padded_bytes`, which end in zeros.
void PadRows(int rows, int64_t bytes, int64_t padded_bytes, char* data) {
  if (bytes == padded_bytes) return;
  for (int row = rows - 1; row >= 0; --row) {
    std::memmove(data + row * padded_bytes, data + row * bytes, bytes);
    std::memset(data + row * padded_bytes + bytes, 0, padded_bytes - bytes);
  }
}

absl::Status LoadMatrix(const MatrixEntry& entry, const Checkpoint& checkpoint, Backend& backend) {
  ASSIGN_OR_RETURN(const DType dtype, CommonType(entry, checkpoint));
  const int64_t row_bytes = int64_t{entry.cols} * SizeOf(dtype);
  std::vector<MatrixSource> sources;
  for (const std::vector<Slice>& stack : entry.stacks) {
    sources.push_back({entry.rows, entry.cols, dtype, entry.leaf_cols, entry.int8});
    if (entry.transposed) {
      ASSIGN_OR_RETURN(std::vector<char> matrix, ReadTransposed(stack, checkpoint, dtype));
      sources.back().read = [row_bytes, matrix = std::move(matrix)](int first, int count,
                                                                    void* out) {
        std::memcpy(out, &matrix[first * row_bytes], count * row_bytes);
        return absl::OkStatus();
      };
    } else {
      sources.back().read = [&, dtype](int first, int count, void* out) {
        char* rows = static_cast<char*>(out);
        absl::Status status = ReadRows(stack, checkpoint, dtype, {first, count}, rows);
        PadRows(count, int64_t{stack[0].col_range.count} * SizeOf(dtype), row_bytes, rows);
        return status;
      };
    }
  }
  ASSIGN_OR_RETURN(*entry.target, backend.Pack(sources));
  return absl::OkStatus();
}

absl::Status LoadVector(const VectorEntry& entry, const Checkpoint& checkpoint, Backend& backend) {
  std::vector<char> numbers(entry.size * sizeof(float));
  const auto bytes = static_cast<int64_t>(numbers.size());
  RETURN_IF_ERROR(ReadRows(entry.slices, checkpoint, DType::kF32, {0, entry.size}, numbers.data()));
  ASSIGN_OR_RETURN(void* memory, backend.Allocate(bytes));
  *entry.target = static_cast<const float*>(memory);
  return backend.Upload(numbers.data(), bytes, memory);
}

}  // namespace

absl::StatusOr<int64_t> CheckWeights(const WeightList& list, const Checkpoint& checkpoint) {
  int64_t bytes = 0;
  for (const MatrixEntry& entry : list.matrices) {
    ASSIGN_OR_RETURN(const DType dtype, CommonType(entry, checkpoint));
    bytes += std::ssize(entry.stacks) * entry.rows * entry.cols * (entry.int8 ? 1 : SizeOf(dtype));
  }
  for (const VectorEntry& entry : list.vectors) {
    for (const Slice& slice : entry.slices) RETURN_IF_ERROR(checkpoint.Check(slice).status());
    bytes += entry.size * int64_t{sizeof(float)};
  }
  for (const HostEntry& entry : list.on_host)
    RETURN_IF_ERROR(checkpoint.Check(entry.slice).status());
  return bytes;
}

absl::Status LoadWeights(const WeightList& list, const Checkpoint& checkpoint, Backend& backend,
                         const std::function<void(double)>& progress) {
  for (const VectorEntry& entry : list.vectors) {
    RETURN_IF_ERROR(LoadVector(entry, checkpoint, backend));
  }
  for (const auto& [target, slice] : list.on_host) {
    target->resize(int64_t{slice.row_range.count} * slice.col_range.count);
    RETURN_IF_ERROR(ReadAs(DType::kF32, slice, checkpoint, target->data()));
  }
  double done = 0;
  for (const MatrixEntry& entry : list.matrices) {
    RETURN_IF_ERROR(LoadMatrix(entry, checkpoint, backend));
    progress(++done / static_cast<double>(list.matrices.size()));
  }
  return absl::OkStatus();
}

}  // namespace pando
