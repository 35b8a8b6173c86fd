#ifndef PANDO_BASE_LOG_H_
#define PANDO_BASE_LOG_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

// One line an event on standard error. Values are escaped, so no input can forge a line. Prompts
// and outputs are never logged. Thread-safe.

namespace pando {

enum class LogFormat { kText, kJson };
enum class Severity { kInfo, kWarning, kError };

struct LogField {
  LogField(std::string_view key, const absl::AlphaNum& value) : key(key), value(value.Piece()) {}
  std::string_view key;
  std::string value;
};

void SetLogFormat(LogFormat format);
LogFormat GetLogFormat();

// Log(Severity::kInfo, "request finished", {{"request_id", id}, {"prompt_tokens", 12}});
void Log(Severity severity, std::string_view message, std::initializer_list<LogField> fields = {});

// An error that the process may have to end on. Standard error may be what is stuck, so this
// waits for a second at most.
void LogLastWords(std::string_view message, std::initializer_list<LogField> fields);

// The line that Log writes.
std::string FormatLogLine(LogFormat format, std::string_view time, Severity severity,
                          std::string_view message, std::initializer_list<LogField> fields);

}  // namespace pando

#endif  // PANDO_BASE_LOG_H_
