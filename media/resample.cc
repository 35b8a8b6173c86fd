#include "media/resample.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pando {
namespace {

double Response(ResampleFilter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == ResampleFilter::kBilinear) return std::max(0.0, 1 - x);
  // Keys' cubic, with a = -1/2.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// The weights of the pixels from `first` on, for one output. They sum to 1.
std::pair<int, std::vector<double>> Kernel(ResampleFilter filter, double scale, int length,
                                           int output) {
  const double stretch = std::max(scale, 1.0);
  const double reach = (filter == ResampleFilter::kBilinear ? 1 : 2) * stretch;
  const double centre = scale * (output + 0.5);
  const int first = std::max<int>(0, std::floor(centre - reach + 0.5));
  const int end = std::min<int>(length, std::floor(centre + reach + 0.5));
  std::vector<double> weights(end - first);
  double sum = 0;
  for (int i = first; i < end; ++i) {
    sum += weights[i - first] = Response(filter, (i - centre + 0.5) * (1 / stretch));
  }
  for (double& weight : weights) weight /= sum;
  return {first, std::move(weights)};
}

// What one output takes of one line of the picture, in fixed point.
struct Taps {
  int first = 0;
  std::vector<int16_t> weights;
  int32_t background = 0;  // The weight that falls beside the picture.
};

// The taps of all kept outputs along x or y.
class Axis {
 public:
  Axis(const Extent& picture, const Resampling& resampling, int Extent::* side)
      : background_(resampling.background) {
    const int length = picture.*side;
    const int canvas = resampling.canvas.*side;
    const int scaled = resampling.scaled.*side;
    const int kept = resampling.kept.*side;
    const double scale = static_cast<double>(canvas) / scaled;

    // The fraction has as many bits as the largest weight of any output leaves in an int16.
    double largest = 0;
    for (int output = 0; output < scaled; ++output) {
      const auto weights = Kernel(resampling.filter, scale, canvas, output).second;
      largest = std::max(largest, std::ranges::max(weights));
    }
    while (bits_ < 22 && std::lround(std::ldexp(largest, bits_ + 1)) <= INT16_MAX) ++bits_;

    for (int output = 0; output < kept; ++output) {
      auto [pixel, weights] =
          Kernel(resampling.filter, scale, canvas, output + (scaled - kept) / 2);
      pixel -= (canvas - length) / 2;
      Taps& taps = taps_.emplace_back();
      taps.first = std::clamp(pixel, 0, length);
      for (const double weight : weights) {
        const auto fixed = static_cast<int16_t>(std::lround(std::ldexp(weight, bits_)));
        if (pixel >= 0 && pixel < length) {
          taps.weights.push_back(fixed);
        } else {
          taps.background += fixed;
        }
        ++pixel;
      }
    }
  }

  const std::vector<Taps>& taps() const { return taps_; }
  // The pixels that any output reads.
  int first() const { return taps_.front().first; }
  int end() const { return taps_.back().first + static_cast<int>(taps_.back().weights.size()); }

  int32_t Start(const Taps& taps, int channel) const {
    return (1 << (bits_ - 1)) + taps.background * background_[channel];
  }
  uint8_t Finish(int32_t sum) const { return std::clamp(sum >> bits_, 0, 255); }

 private:
  Rgb background_;
  int bits_ = 0;
  std::vector<Taps> taps_;
};

// Rows [first, end) of the picture, scaled along x.
std::vector<uint8_t> ScaleRows(const PixelView& picture, const Axis& axis, int first, int end) {
  std::vector<uint8_t> rows(axis.taps().size() * kChannels * (end - first));
  std::vector<int16_t> line(picture.size.width);
  for (int y = first; y < end; ++y) {
    for (int channel = 0; channel < kChannels; ++channel) {
      for (int x = axis.first(); x < axis.end(); ++x) line[x] = picture.At(x, y)[channel];
      size_t at = axis.taps().size() * kChannels * (y - first) + channel;
      for (const Taps& taps : axis.taps()) {
        const int16_t* samples = line.data() + taps.first;
        int32_t sum = axis.Start(taps, channel);
        for (size_t i = 0; i < taps.weights.size(); ++i) sum += taps.weights[i] * samples[i];
        rows[at] = axis.Finish(sum);
        at += kChannels;
      }
    }
  }
  return rows;
}

// `rows` starts at axis.first(), and each has `stride` samples.
std::vector<uint8_t> ScaleColumns(const std::vector<uint8_t>& rows, size_t stride,
                                  const Axis& axis) {
  std::vector<uint8_t> result(axis.taps().size() * stride);
  std::vector<int32_t> sums(stride);
  uint8_t* out = result.data();
  for (const Taps& taps : axis.taps()) {
    for (size_t i = 0; i < stride; ++i) sums[i] = axis.Start(taps, i % kChannels);
    const uint8_t* row = rows.data() + (taps.first - axis.first()) * stride;
    for (const int16_t weight : taps.weights) {
      for (size_t i = 0; i < stride; ++i) sums[i] += weight * row[i];
      row += stride;
    }
    for (const int32_t sum : sums) *out++ = axis.Finish(sum);
  }
  return result;
}

}  // namespace

std::vector<uint8_t> Resample(const PixelView& picture, const Resampling& resampling) {
  const Axis across(picture.size, resampling, &Extent::width);
  const Axis down(picture.size, resampling, &Extent::height);
  return ScaleColumns(ScaleRows(picture, across, down.first(), down.end()),
                      across.taps().size() * kChannels, down);
}

}  // namespace pando
