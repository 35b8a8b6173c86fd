#ifndef PANDO_MEDIA_TILING_H_
#define PANDO_MEDIA_TILING_H_

#include <cstdint>
#include <vector>

#include "media/pixel_view.h"
#include "media/processor_config.h"

// The tiles of one picture or frame. With grids, the first shows all of the picture, and the others
// are the grid's, row by row. The arithmetic rounds as transformers' does.

namespace pando {

int CountTiles(const Preprocessing& preprocessing, Extent picture);

// Each is [y][x][channel].
std::vector<std::vector<uint8_t>> CutTiles(const Preprocessing& preprocessing,
                                           const PixelView& picture);

// DecodedMedia::rows. A grid's patches follow the first tile's, in lines across the whole grid.
// Those that show only padding are left out, and a newline row ends each line.
std::vector<int32_t> ArrangeRows(const Preprocessing& preprocessing, Extent picture);

}  // namespace pando

#endif  // PANDO_MEDIA_TILING_H_
