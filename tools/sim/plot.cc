#include "tools/sim/plot.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/utf8.h"

namespace pando::sim {
namespace {

constexpr int kWidth = 480;
constexpr int kHeight = 280;
constexpr int kLeft = 56;
constexpr int kRight = kWidth - 20;
constexpr int kTop = 12;
constexpr int kBottom = kHeight - 44;
constexpr size_t kMostMarkedPoints = 16;

// From 0 to a round number, in a few round steps.
struct Axis {
  Axis(double most, double from, double to) : from(from), to(to) {
    if (most <= 0) most = 1;
    step = std::pow(10, std::floor(std::log10(most / 5)));
    for (const double factor : {2.0, 2.5, 2.0}) {
      if (most / step > 5) step *= factor;
    }
    steps = static_cast<int>(std::ceil(most / step));
  }
  double Place(double value) const { return std::lerp(from, to, value / (step * steps)); }

  double from;
  double to;
  double step;
  int steps;
};

std::string Grid(const Plot& plot, const Axis& x, const Axis& y) {
  std::string svg;
  for (int i = 0; i <= y.steps; ++i) {
    const double place = y.Place(i * y.step);
    absl::StrAppendFormat(&svg,
                          R"(<path class="grid" d="M%d %.1fH%d"/>)"
                          R"(<text x="%d" y="%.1f" text-anchor="end">%g</text>)",
                          kLeft, place, kRight, kLeft - 6, place + 4, i * y.step);
  }
  for (int i = 0; i <= x.steps; ++i) {
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="%d">%g</text>)", x.Place(i * x.step),
                          kBottom + 16, i * x.step);
  }
  absl::StrAppendFormat(&svg,
                        R"(<text x="%d" y="%d">%s</text>)"
                        R"svg(<text transform="translate(12 %d) rotate(-90)">%s</text>)svg",
                        (kLeft + kRight) / 2, kHeight - 8, EscapeHtml(plot.x_label),
                        (kTop + kBottom) / 2, EscapeHtml(plot.y_label));
  return svg;
}

std::string Polyline(const Series& series, const Axis& x, const Axis& y) {
  std::string points;
  std::string marks;
  for (const auto& [across, up] : series.points) {
    absl::StrAppendFormat(&points, "%.1f,%.1f ", x.Place(across), y.Place(up));
    if (series.points.size() > kMostMarkedPoints) continue;
    absl::StrAppendFormat(&marks,
                          R"(<circle cx="%.1f" cy="%.1f" r="3"><title>%g: %.3g</title></circle>)",
                          x.Place(across), y.Place(up), across, up);
  }
  return absl::StrCat(R"(<polyline points=")", points, R"("/>)", marks);
}

}  // namespace

const std::string_view kPlotStyle = R"(
figure { margin: 0 }
figcaption b { display: block }
figcaption span { margin-right: 1em; font-size: 0.9em }
svg { width: 100%; font-size: 12px; text-anchor: middle; fill: currentColor }
polyline { fill: none; stroke: currentColor; stroke-width: 2 }
.grid { stroke: #8884 }
.series0 { color: #2b7bd0 }
.series1 { color: #c96a12 }
.series2 { color: #2a9160 }
)";

std::string RenderPlot(const Plot& plot) {
  double widest = 0;
  double highest = 0;
  for (const Series& series : plot.series) {
    for (const auto& [across, up] : series.points) {
      widest = std::max(widest, across);
      highest = std::max(highest, up);
    }
  }
  const Axis x(widest, kLeft, kRight);
  const Axis y(highest, kBottom, kTop);
  std::string legend;
  std::string lines;
  for (size_t i = 0; i < plot.series.size(); ++i) {
    absl::StrAppendFormat(&legend, R"(<span class="series%d">● %s</span>)", i,
                          EscapeHtml(plot.series[i].name));
    absl::StrAppendFormat(&lines, R"(<g class="series%d">%s</g>)", i,
                          Polyline(plot.series[i], x, y));
  }
  const std::string title = EscapeHtml(plot.title);
  return absl::StrFormat(
      R"(<figure><figcaption><b>%s</b>%s</figcaption>)"
      R"(<svg viewBox="0 0 %d %d" role="img" aria-label="%s">%s%s</svg></figure>)"
      "\n",
      title, legend, kWidth, kHeight, title, Grid(plot, x, y), lines);
}

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(
      ToValidUtf8(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

}  // namespace pando::sim
