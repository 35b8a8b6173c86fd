// ReadTrace.

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "tools/sim/trace.h"

namespace pando::sim {
namespace {

constexpr int kMaxTokens = 100'000'000;
constexpr double kMaxSeconds = 366 * 24 * 3600;

struct Line {
  int number = 0;
  TraceRequest request;
  std::vector<uint64_t> hash_ids;
};

absl::Status Bad(std::string_view field, std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat("\"", field, "\" ", problem));
}

absl::StatusOr<const Json*> Field(const Json& object, const char* name) {
  const auto found = object.find(name);
  if (found == object.end()) return Bad(name, "is missing");
  return &*found;
}

absl::StatusOr<int> Length(const Json& object, const char* name, int least) {
  ASSIGN_OR_RETURN(const Json* value, Field(object, name));
  const double length = value->is_number() ? value->get<double>() : -1;
  if (length < least || length > kMaxTokens || length != static_cast<int>(length)) {
    return Bad(name,
               absl::StrCat("must be a whole number from ", least, " to ", WithCommas(kMaxTokens)));
  }
  return static_cast<int>(length);
}

absl::Status ParseLine(std::string_view text, int block_tokens, Line& line) {
  const absl::StatusOr<Json> object = ParseJson(text);
  if (!object.ok() || !object->is_object()) {
    return absl::InvalidArgumentError(
        "not a JSON object; a trace is UTF-8 text with one on each line");
  }
  TraceRequest& request = line.request;
  ASSIGN_OR_RETURN(const Json* timestamp, Field(*object, "timestamp"));
  if (!timestamp->is_number()) return Bad("timestamp", "must be a number of milliseconds");
  request.seconds = timestamp->get<double>() / 1000;
  ASSIGN_OR_RETURN(request.prompt_tokens, Length(*object, "input_length", 1));
  ASSIGN_OR_RETURN(request.output_tokens, Length(*object, "output_length", 0));
  if (const auto tenant = object->find("tenant"); tenant != object->end() && !tenant->is_null()) {
    if (!tenant->is_string()) return Bad("tenant", "must be a string");
    request.tenant = tenant->get<std::string>();
  }

  ASSIGN_OR_RETURN(const Json* ids, Field(*object, "hash_ids"));
  if (!ids->is_array() || !std::all_of(ids->begin(), ids->end(),
                                       [](const Json& id) { return id.is_number_integer(); })) {
    return Bad("hash_ids", "must be a list of whole numbers");
  }
  const int needed = (request.prompt_tokens - 1) / block_tokens + 1;
  if (ids->size() != needed) {
    return Bad("hash_ids",
               absl::StrCat("has ", WithCommas(static_cast<int64_t>(ids->size())), " ids, but ",
                            WithCommas(request.prompt_tokens), " tokens make ", WithCommas(needed),
                            " blocks of ", WithCommas(block_tokens),
                            "; if blocks have another size, give it as --block-tokens"));
  }
  for (const Json& id : *ids) line.hash_ids.push_back(id.get<uint64_t>());
  return absl::OkStatus();
}

absl::StatusOr<Trace> ParseTrace(std::string_view text, int block_tokens) {
  std::vector<Line> lines;
  int number = 0;
  for (std::string_view row : absl::StrSplit(text, '\n')) {
    ++number;
    row = absl::StripAsciiWhitespace(absl::StripPrefix(row, kByteOrderMark));
    if (row.empty()) continue;
    RETURN_IF_ERROR(WithContext(ParseLine(row, block_tokens, lines.emplace_back(Line{number})),
                                absl::StrCat("line ", number)));
  }
  if (lines.empty()) return absl::InvalidArgumentError("the trace has no requests");

  // Ties go by content, so that the order of the lines makes no difference at all.
  std::ranges::sort(lines, {}, [](const Line& line) {
    const TraceRequest& request = line.request;
    return std::tie(request.seconds, line.hash_ids, request.prompt_tokens, request.output_tokens,
                    request.tenant);
  });
  const double start = lines.front().request.seconds;
  if (lines.back().request.seconds - start > kMaxSeconds) {
    return absl::InvalidArgumentError(absl::StrCat(
        "line ", lines.back().number, ": \"timestamp\" is over a year after that of line ",
        lines.front().number, "; it must be in milliseconds"));
  }
  Trace trace{.block_tokens = block_tokens};
  absl::flat_hash_map<std::pair<BlockId, uint64_t>, BlockId> ids;
  for (Line& line : lines) {
    line.request.seconds -= start;
    BlockId block = 0;
    for (const uint64_t id : line.hash_ids) {
      block = ids.try_emplace({block, id}, static_cast<BlockId>(ids.size() + 1)).first->second;
      line.request.blocks.push_back(block);
    }
    trace.requests.push_back(std::move(line.request));
  }
  trace.blocks = static_cast<BlockId>(ids.size());
  return trace;
}

}  // namespace

absl::StatusOr<Trace> ReadTrace(const std::string& path, int block_tokens) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<Trace> trace = ParseTrace(text, block_tokens);
  if (!trace.ok()) return WithContext(trace.status(), path);
  return trace;
}

}  // namespace pando::sim
