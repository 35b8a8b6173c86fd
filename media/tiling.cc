#include "media/tiling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "media/processor.h"
#include "media/resample.h"

namespace pando {
namespace {

double Ratio(int numerator, int denominator) {
  return static_cast<double>(numerator) / denominator;
}

// The grid that keeps the most of the picture's pixels, and of those the first of the smallest.
Extent BestGrid(const Preprocessing& preprocessing, Extent picture) {
  return *std::ranges::max_element(preprocessing.grids, {}, [&](Extent grid) {
    const double scale =
        std::min(Ratio(grid.width, picture.width), Ratio(grid.height, picture.height));
    const Extent fitted = {static_cast<int>(picture.width * scale),
                           static_cast<int>(picture.height * scale)};
    return std::pair(std::min(fitted.area(), picture.area()), -grid.area());
  });
}

Extent FitInto(Extent grid, Extent picture) {
  const double across = Ratio(grid.width, picture.width);
  const double down = Ratio(grid.height, picture.height);
  if (across < down) {
    return {grid.width, std::min<int>(std::ceil(picture.height * across), grid.height)};
  }
  return {std::min<int>(std::ceil(picture.width * down), grid.width), grid.height};
}

// How many patches of padding lie on each side of the picture, across and down.
Extent Margins(Extent patches, Extent picture) {
  const auto margin = [](int all, double covered) {
    return (all - static_cast<int>(std::round(covered * 1e7) / 1e7)) / 2;
  };
  if (Ratio(picture.width, picture.height) > Ratio(patches.width, patches.height)) {
    return {0, margin(patches.height, picture.height * Ratio(patches.width, picture.width))};
  }
  return {margin(patches.width, picture.width * Ratio(patches.height, picture.height)), 0};
}

std::vector<uint8_t> SingleTile(const Preprocessing& preprocessing, const PixelView& picture) {
  Resampling resampling = {.canvas = picture.size,
                           .scaled = preprocessing.stretched,
                           .kept = {preprocessing.tile_size, preprocessing.tile_size},
                           .filter = preprocessing.filter};
  Extent& canvas = resampling.canvas;
  if (preprocessing.square_background) {
    canvas.width = canvas.height = std::max(canvas.width, canvas.height);
    resampling.background = *preprocessing.square_background;
  }
  if (const int64_t edge = preprocessing.shortest_edge; edge > 0) {
    const int shorter = std::min(canvas.width, canvas.height);
    resampling.scaled = {static_cast<int>(edge * canvas.width / shorter),
                         static_cast<int>(edge * canvas.height / shorter)};
  }
  return Resample(picture, resampling);
}

// The square whose corner is at (left, top) of the picture. It is black beside the picture.
std::vector<uint8_t> CutSquare(const PixelView& picture, int left, int top, int side) {
  std::vector<uint8_t> square(Extent{side, side}.area() * kChannels);
  for (int y = std::max(top, 0); y < std::min(top + side, picture.size.height); ++y) {
    for (int x = std::max(left, 0); x < std::min(left + side, picture.size.width); ++x) {
      std::copy_n(picture.At(x, y), kChannels, &square[((y - top) * side + x - left) * kChannels]);
    }
  }
  return square;
}

}  // namespace

int CountTiles(const Preprocessing& preprocessing, Extent picture) {
  if (preprocessing.grids.empty()) return 1;
  const int side = preprocessing.tile_size;
  return 1 + BestGrid(preprocessing, picture).area() / side / side;
}

std::vector<std::vector<uint8_t>> CutTiles(const Preprocessing& preprocessing,
                                           const PixelView& picture) {
  if (preprocessing.grids.empty()) return {SingleTile(preprocessing, picture)};
  const auto scale_to = [&](Extent size) {
    return Resample(
        picture,
        {.canvas = picture.size, .scaled = size, .kept = size, .filter = preprocessing.filter});
  };
  const int side = preprocessing.tile_size;
  std::vector<std::vector<uint8_t>> tiles = {scale_to({side, side})};
  const Extent grid = BestGrid(preprocessing, picture.size);
  const Extent fitted = FitInto(grid, picture.size);
  const std::vector<uint8_t> pixels = scale_to(fitted);
  for (int top = 0; top < grid.height; top += side) {
    for (int left = 0; left < grid.width; left += side) {
      tiles.push_back(CutSquare(PixelView::Packed(pixels.data(), fitted),
                                left - (grid.width - fitted.width) / 2,
                                top - (grid.height - fitted.height) / 2, side));
    }
  }
  return tiles;
}

std::vector<int32_t> ArrangeRows(const Preprocessing& preprocessing, Extent picture) {
  std::vector<int32_t> rows(preprocessing.rows_per_tile);
  std::iota(rows.begin(), rows.end(), 0);
  if (preprocessing.grids.empty()) return rows;

  const Extent grid = BestGrid(preprocessing, picture);
  const int tiles_across = grid.width / preprocessing.tile_size;
  const int side = preprocessing.patches_per_side;
  const Extent patches = {tiles_across * side, grid.height / preprocessing.tile_size * side};
  const Extent margins = Margins(patches, picture);
  for (int y = margins.height; y < patches.height - margins.height; ++y) {
    for (int x = margins.width; x < patches.width - margins.width; ++x) {
      const int tile = 1 + y / side * tiles_across + x / side;
      rows.push_back(tile * preprocessing.rows_per_tile + y % side * side + x % side);
    }
    rows.push_back(DecodedMedia::kNewlineRow);
  }
  return rows;
}

}  // namespace pando
