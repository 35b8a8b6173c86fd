#ifndef PANDO_MEDIA_ORIENTATION_H_
#define PANDO_MEDIA_ORIENTATION_H_

#include <string_view>

#include "media/pixel_view.h"

namespace pando {

// How a picture is stored, by EXIF's numbers from 1 (upright) to 8. As in Pillow, XMP counts only
// if EXIF does not say. Metadata that cannot be read says nothing.
int ReadOrientation(std::string_view exif, std::string_view xmp);

Extent Upright(Extent stored, int orientation);
PixelView Upright(PixelView stored, int orientation);

}  // namespace pando

#endif  // PANDO_MEDIA_ORIENTATION_H_
