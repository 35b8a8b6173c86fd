#ifndef PANDO_TOOLS_BENCH_VISION_INPUTS_H_
#define PANDO_TOOLS_BENCH_VISION_INPUTS_H_

#include <string>

#include "absl/status/status.h"

namespace pando::bench {

// A JPEG of 640 by 480, different for each seed.
std::string DrawPicture(int seed);

// The same pixels in other bytes, which no cache takes for the same picture.
std::string WithComment(std::string jpeg, const std::string& comment);

inline constexpr const char* kVisionShape =
    "the shape of SigLIP-base at 384 pixels, joined to SmolLM2-135M's shape and tokenizer";

// Writes a checkpoint of that shape, without weights, into an existing folder.
absl::Status WriteVisionShape(const std::string& folder);

}  // namespace pando::bench

#endif  // PANDO_TOOLS_BENCH_VISION_INPUTS_H_
