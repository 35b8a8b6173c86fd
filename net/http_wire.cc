#include "net/http_wire.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/utf8.h"

namespace pando {
namespace {

void AppendHeader(std::string_view name, std::string_view value, std::string& out) {
  for (const char c : absl::StrCat(name, ": ", value)) {
    if (absl::ascii_isprint(c)) {
      out += c;
    } else {
      absl::StrAppendFormat(&out, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  out += "\r\n";
}

}  // namespace

std::string FormatHead(const HttpHead& head, std::string_view reason, const HttpFraming& framing,
                       std::optional<size_t> length) {
  std::string out = absl::StrCat("HTTP/1.1 ", head.status, " ", reason, "\r\n");
  AppendHeader("date", absl::FormatTime("%a, %d %b %Y %T GMT", absl::Now(), absl::UTCTimeZone()),
               out);
  AppendHeader("content-type", head.content_type, out);
  AppendHeader("x-content-type-options", "nosniff", out);
  for (const auto& [name, value] : head.headers) AppendHeader(name, value, out);
  AppendHeader("connection", framing.keep_alive ? "keep-alive" : "close", out);
  if (length) {
    AppendHeader("content-length", absl::StrCat(*length), out);
  } else if (framing.chunked) {
    AppendHeader("transfer-encoding", "chunked", out);
  }
  return out + "\r\n";
}

std::string FormatChunk(std::string_view chunk, const HttpFraming& framing) {
  if (framing.head_only || chunk.empty()) return "";  // An empty chunk would end the stream.
  if (!framing.chunked) return std::string(chunk);
  return absl::StrCat(absl::Hex(chunk.size()), "\r\n", chunk, "\r\n");
}

std::string FormatLastChunk(const HttpFraming& framing) {
  return framing.chunked && !framing.head_only ? "0\r\n\r\n" : "";
}

HttpError MakeHttpError(const HttpServerOptions& options, int status, std::string_view message,
                        std::string_view path) {
  const std::string text = ToValidUtf8(message);
  HttpHead head = {.status = status};
  if (status == 429) head.headers.emplace_back("retry-after", "1");
  if (!options.json_error) return {head, text + "\n"};
  head.content_type = "application/json";
  return {head, options.json_error(status, text, path)};
}

}  // namespace pando
