#include "kernels/cuda/emulator/emulated_libraries.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "absl/log/check.h"

namespace pando::cuda {
namespace {

// Convert is not sanitized, so this asks AddressSanitizer about the range.
void* Checked(DType dtype, const void* data, int64_t at, int64_t count) {
  char* first = const_cast<char*>(static_cast<const char*>(data)) + at * SizeOf(dtype);
  CHECK(__asan_region_is_poisoned(first, count * SizeOf(dtype)) == nullptr)
      << "a library call leaves its buffer";
  return first;
}

void Load(DType dtype, const void* data, int64_t at, std::span<float> values) {
  Convert(dtype, Checked(dtype, data, at, std::ssize(values)), DType::kF32, values.data(),
          std::ssize(values));
}

void Store(std::span<const float> values, DType dtype, void* data, int64_t at) {
  Convert(DType::kF32, values.data(), dtype, Checked(dtype, data, at, std::ssize(values)),
          std::ssize(values));
}

float Dot(const std::vector<float>& a, const std::vector<float>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

void RunGemm(const GemmCall& call) {
  std::vector<std::vector<float>> a_columns(call.m, std::vector<float>(call.k));
  for (int i = 0; i < call.m; ++i) Load(call.dtype, call.a, i * call.lda, a_columns[i]);
  std::vector<float> b_column(call.k);
  std::vector<float> d_column(call.m);
  for (int j = 0; j < call.n; ++j) {
    Load(call.dtype, call.b, j * call.ldb, b_column);
    for (int i = 0; i < call.m; ++i) d_column[i] = Dot(a_columns[i], b_column);
    Store(d_column, call.out_dtype, call.d, j * call.ldd);
  }
}

// One query head over some entries of the slot tables. Returns log2 of its sum of exponentials.
float AttendHead(const PagedAttentionCall& call, int64_t row, int head, int begin, int end,
                 std::vector<float>& out) {
  const AttentionOperands& operands = call.operands;
  const int dim = operands.head_dim;
  std::vector<float> loaded(dim);
  const auto cached = [&](int entry, int first_head) -> const std::vector<float>& {
    const int kv_head = first_head + head / (operands.query_heads / operands.kv_heads);
    const int64_t slot = call.slot_tables[entry];
    Load(operands.dtype, operands.cache, (slot * operands.slot_heads + kv_head) * dim, loaded);
    return loaded;
  };
  out.assign(dim, 0);
  if (begin >= end) return -5e4F;  // FlashInfer's minus infinity.
  std::vector<float> query(dim);
  Load(operands.dtype, operands.qkv,
       (row * (operands.query_heads + 2 * operands.kv_heads) + head) * dim, query);
  std::vector<float> scores;
  scores.reserve(end - begin);
  for (int entry = begin; entry < end; ++entry) {
    scores.push_back(Dot(query, cached(entry, 0)) * operands.scale);
  }
  const float largest = std::ranges::max(scores);
  float total = 0;
  for (const float score : scores) total += std::exp(score - largest);
  for (int entry = begin; entry < end; ++entry) {
    const float weight = std::exp(scores[entry - begin] - largest) / total;
    const std::vector<float>& value = cached(entry, operands.kv_heads);
    for (int i = 0; i < dim; ++i) out[i] += weight * value[i];
  }
  return largest / std::log(2.0F) + std::log2(total);
}

// The blocks of one item: which keys they read, and where they write.
void AttendItem(const PagedAttentionCall& call, int item) {
  const AttentionOperands& operands = call.operands;
  const AttentionPass& pass = call.pass;
  const AttentionRequests& requests = pass.requests;
  const bool split = pass.split;
  const int group = operands.query_heads / operands.kv_heads;
  const int request = pass.owners[item];
  const int table = requests.key_starts[request];
  const int rows = requests.row_starts[request + 1] - requests.row_starts[request];
  const int keys = requests.key_counts[request];
  CHECK_LE(table + keys, requests.key_starts[requests.count]) << "slot 0 would stand in for keys";
  const int reach = operands.window > 0 ? operands.window - 1 : keys;
  const int first_pair = pass.query_tiles[item] * pass.tile;

  const int chunk_size = *pass.chunk_size;
  const int chunk = pass.key_chunks[item];
  const int chunks = (std::min(keys, reach + pass.tile) + chunk_size - 1) / chunk_size;
  const int start = std::max(0, keys - rows + first_pair / group - reach);
  const int begin = split ? start + chunk * chunk_size : start;
  const int end = split ? begin + chunk_size : keys;

  std::vector<float> out;
  for (int pair = first_pair; pair < std::min(first_pair + pass.tile, rows * group); ++pair) {
    const int row = pair / group;
    const int own = pass.tile == kUnmaskedTile ? keys - 1 : keys - rows + row;
    const int64_t out_row = pass.out_starts[request] + (split ? row * chunks + chunk : row);
    for (int head = pair % group; head < operands.query_heads; head += group) {
      const float log_sum =
          AttendHead(call, requests.row_starts[request] + row, head,
                     table + std::max(begin, own - reach), table + std::min(end, own + 1), out);
      const int64_t at = out_row * operands.query_heads + head;
      Store(out, operands.dtype, split ? call.partial_rows : operands.out, at * operands.head_dim);
      if (split) Store({&log_sum, 1}, DType::kF32, call.partial_sums, at);
    }
  }
}

template <typename... Pointers>
bool AreAligned(Pointers... pointers) {
  return ((reinterpret_cast<uintptr_t>(pointers) % 16 == 0) && ...);
}

}  // namespace

absl::Status EmulatedLibraries::Gemm(const GemmCall& call, void* workspace) {
  if (std::min({call.m, call.n, call.k}) < 1 || call.lda < call.k || call.ldb < call.k ||
      call.ldd < call.m) {
    return absl::InvalidArgumentError("a matmul's sizes or leading dimensions are invalid");
  }
  stream_.Queue([call] {
    RunGemm(call);
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status EmulatedLibraries::Attend(const PagedAttentionCall& call) {
  const AttentionOperands& operands = call.operands;
  if ((operands.head_dim != 64 && operands.head_dim != 128) ||
      (call.pass.tile == kUnmaskedTile && operands.window > 0) ||
      !AreAligned(operands.qkv, operands.cache, operands.out, call.partial_rows)) {
    return absl::InvalidArgumentError("no paged attention kernel takes these operands");
  }
  stream_.Queue([call] {
    for (int item = 0; item < call.pass.items; ++item) {
      if (call.pass.valid == nullptr || call.pass.valid[item]) AttendItem(call, item);
    }
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status EmulatedLibraries::GroupedGemm(const GroupedGemmCall& call) {
  stream_.Queue([call] {
    const GroupedProblems& problems = *call.problems;
    for (int i = 0; i < call.experts; ++i) {
      const auto [m, n, k] = problems.sizes[i];
      if (n % 8 != 0 || k % 8 != 0 ||
          !AreAligned(problems.in[i], problems.weights[i], problems.out[i])) {
        return absl::InternalError("a grouped matmul has a misaligned address");
      }
      if (m == 0) continue;
      RunGemm({call.dtype, call.dtype, n, m, k, problems.weights[i], problems.in_strides[i],
               problems.in[i], problems.in_strides[i], problems.out[i], problems.out_strides[i]});
    }
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

}  // namespace pando::cuda
