#include "base/log.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/utf8.h"

namespace pando {
namespace {

std::atomic<LogFormat> log_format = LogFormat::kText;

std::string Escape(std::string_view text, bool quotes) {
  std::string escaped;
  while (!text.empty()) {
    const Utf8Character next = DecodeUtf8(text);
    text.remove_prefix(next.size);
    const char32_t c = next.code_point;
    if (c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0x2028 || c == 0x2029) {
      absl::StrAppendFormat(&escaped, "\\u%04x", static_cast<int>(c));
      continue;
    }
    if (quotes && (c == '"' || c == '\\')) escaped += '\\';
    AppendUtf8(c, escaped);
  }
  return escaped;
}

std::string Quote(std::string_view text) { return absl::StrCat("\"", Escape(text, true), "\""); }

std::string Timestamp() {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
}

}  // namespace

void SetLogFormat(LogFormat format) { log_format = format; }
LogFormat GetLogFormat() { return log_format; }

std::string FormatLogLine(LogFormat format, std::string_view time, Severity severity,
                          std::string_view message, std::initializer_list<LogField> fields) {
  constexpr std::array kLevels = {"info", "warning", "error"};
  const char* level = kLevels[static_cast<int>(severity)];
  if (format == LogFormat::kJson) {
    std::string line =
        absl::StrFormat(R"({"time":"%s","level":"%s","message":%s)", time, level, Quote(message));
    for (const auto& [key, value] : fields) {
      absl::StrAppend(&line, ",", Quote(key), ":", Quote(value));
    }
    return line + "}\n";
  }
  std::string line = absl::StrCat(time, " ", level, " ", Escape(message, false));
  for (const auto& [key, value] : fields) {
    const bool plain = !value.empty() && value.find_first_of(" =") == std::string::npos &&
                       Escape(value, true) == value;
    absl::StrAppend(&line, " ", key, "=", plain ? value : Quote(value));
  }
  return line + "\n";
}

void Log(Severity severity, std::string_view message, std::initializer_list<LogField> fields) {
  std::fputs(FormatLogLine(log_format, Timestamp(), severity, message, fields).c_str(), stderr);
}

void LogLastWords(std::string_view message, std::initializer_list<LogField> fields) {
  const auto written = std::make_shared<absl::Notification>();
  std::string line = FormatLogLine(log_format, Timestamp(), Severity::kError, message, fields);
  std::thread([written, line = std::move(line)] {
    std::fputs(line.c_str(), stderr);
    written->Notify();
  }).detach();
  written->WaitForNotificationWithTimeout(absl::Seconds(1));
}

}  // namespace pando
