#ifndef PANDO_NET_METRICS_H_
#define PANDO_NET_METRICS_H_

#include <string>
#include <vector>

#include "net/http_server.h"
#include "prometheus/metric_family.h"

namespace pando {

// Upper bounds in seconds for a latency histogram: 1, 2.5 and 5 times each power of ten, from
// `lowest` to `highest`.
std::vector<double> LatencyBuckets(double lowest = 0.001, double highest = 250);

// `families`, such as Registry::Collect gives, in Prometheus's text format. Adds
// pando_build_info{version}, pando_certificate_* and the standard process_* metrics.
std::string MetricsText(std::vector<prometheus::MetricFamily> families);

// Answers a scrape with MetricsText.
void SendMetrics(std::vector<prometheus::MetricFamily> families, HttpResponder& responder);

}  // namespace pando

#endif  // PANDO_NET_METRICS_H_
