#include "net/metrics.h"

#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/version.h"
#include "net/tls.h"
#include "prometheus/text_serializer.h"

namespace pando {
namespace {

using prometheus::MetricType;

const std::time_t kStartTime = std::time(nullptr);

prometheus::MetricFamily OneValue(std::string name, std::string help, MetricType type, double value,
                                  std::vector<prometheus::ClientMetric::Label> labels = {}) {
  prometheus::ClientMetric metric;
  metric.label = std::move(labels);
  (type == MetricType::Counter ? metric.counter.value : metric.gauge.value) = value;
  return {std::move(name), std::move(help), type, {std::move(metric)}};
}

double ResidentBytes() {
  const std::string sizes = ReadFile("/proc/self/statm").value_or("");
  const std::vector<std::string_view> fields = absl::StrSplit(sizes, ' ');
  double pages = 0;
  if (fields.size() < 2 || !absl::SimpleAtod(fields[1], &pages)) return std::nan("");
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double OpenFiles() {
  std::error_code error;
  const std::filesystem::directory_iterator files("/proc/self/fd", error);
  return error ? std::nan("") : static_cast<double>(std::distance(begin(files), end(files)) - 1);
}

void AddCertificates(std::vector<prometheus::MetricFamily>& families) {
  prometheus::MetricFamily expiry = {"pando_certificate_expiry_timestamp_seconds",
                                     "When the certificate in use expires.", MetricType::Gauge};
  prometheus::MetricFamily stale = {"pando_certificate_reload_failing",
                                    "1 while the certificate's files cannot be used.",
                                    MetricType::Gauge};
  for (const TlsState& state : TlsStates()) {
    prometheus::ClientMetric metric;
    metric.label = {{"use", state.role == TlsOptions::Role::kCluster ? "cluster" : "clients"}};
    metric.gauge.value = static_cast<double>(absl::ToUnixSeconds(state.expiry));
    expiry.metric.push_back(metric);
    metric.gauge.value = state.stale ? 1 : 0;
    stale.metric.push_back(metric);
  }
  if (!expiry.metric.empty()) families.insert(families.end(), {expiry, stale});
}

}  // namespace

std::vector<double> LatencyBuckets(double lowest, double highest) {
  std::vector<double> bounds;
  // Dividing whole numbers gives the double nearest to each decimal, which prints short.
  for (int64_t nanoseconds = 10; nanoseconds / 1e9 <= highest; nanoseconds *= 10) {
    for (const double factor : {1.0, 2.5, 5.0}) {
      const double bound = nanoseconds * factor / 1e9;
      if (bound >= lowest && bound <= highest) bounds.push_back(bound);
    }
  }
  return bounds;
}

std::string MetricsText(std::vector<prometheus::MetricFamily> families) {
  families.push_back(OneValue("pando_build_info", "Always 1; the label gives the version.",
                              MetricType::Gauge, 1, {{"version", std::string(kVersion)}}));
  families.push_back(OneValue("process_resident_memory_bytes", "Resident memory.",
                              MetricType::Gauge, ResidentBytes()));
  families.push_back(OneValue("process_cpu_seconds_total", "User and system processor time.",
                              MetricType::Counter,
                              static_cast<double>(std::clock()) / CLOCKS_PER_SEC));
  families.push_back(OneValue("process_start_time_seconds", "Start time since the Unix epoch.",
                              MetricType::Gauge, static_cast<double>(kStartTime)));
  families.push_back(
      OneValue("process_open_fds", "Open files and sockets.", MetricType::Gauge, OpenFiles()));
  families.push_back(OneValue("process_max_fds", "The most that may be open.", MetricType::Gauge,
                              static_cast<double>(sysconf(_SC_OPEN_MAX))));
  AddCertificates(families);
  return prometheus::TextSerializer().Serialize(families);
}

void SendMetrics(std::vector<prometheus::MetricFamily> families, HttpResponder& responder) {
  responder.Send({.content_type = "text/plain; version=0.0.4; charset=utf-8"},
                 MetricsText(std::move(families)));
}

}  // namespace pando
