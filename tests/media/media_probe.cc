// Answers one JSON request a line about media/, for the tests beside it. Pixels go to the file that
// a request names as "out".

#include <fstream>
#include <iostream>
#include <string>

#include "absl/strings/escaping.h"
#include "base/files.h"
#include "base/json.h"
#include "base/status_macros.h"
#include "media/clip.h"
#include "media/picture.h"
#include "media/processor.h"

namespace pando {
namespace {

template <typename Sample>
void Write(std::ofstream& out, const std::vector<Sample>& samples) {
  out.write(reinterpret_cast<const char*>(samples.data()), samples.size() * sizeof(Sample));
}

std::vector<uint8_t> Pack(const PixelView& view) {
  std::vector<uint8_t> bytes(view.size.area() * kChannels);
  uint8_t* out = bytes.data();
  for (int y = 0; y < view.size.height; ++y) {
    for (int x = 0; x < view.size.width; ++x) out = std::copy_n(view.At(x, y), kChannels, out);
  }
  return bytes;
}

absl::StatusOr<Json> AskProcessor(const Json& request, const Media& media,
                                  const std::atomic<bool>& cancelled, std::ofstream& out) {
  ASSIGN_OR_RETURN(const ProcessorFiles files, Processor::ReadFiles(request["folder"]));
  ASSIGN_OR_RETURN(const auto processor, Processor::Parse(files));
  if (processor == nullptr) return Json::object();
  Json answer = {{"image_token", processor->image_token()},
                 {"video_token", processor->video_token().value_or(-1)},
                 {"tile_size", processor->tile_size()}};
  if (request["do"] == "parse") return answer;

  ASSIGN_OR_RETURN(const MediaDescription description, processor->Describe(media));
  answer["tokens"] = description.tokens;
  answer["tiles"] = description.tiles;
  answer["digest"] =
      absl::BytesToHexString(std::string(description.digest.begin(), description.digest.end()));
  if (request["do"] == "describe") return answer;

  ASSIGN_OR_RETURN(const DecodedMedia decoded, processor->Decode(media, cancelled));
  for (size_t tile = 0; tile < decoded.tiles.size(); ++tile) Write(out, decoded.Pixels(tile));
  answer["rows"] = decoded.rows;
  answer["rows_per_tile"] = decoded.rows_per_tile;
  return answer;
}

absl::StatusOr<Json> Answer(const Json& request) {
  ASSIGN_OR_RETURN(const std::string file, ReadFile(request["file"]));
  std::ofstream out(request["out"].get<std::string>(), std::ios::binary);
  const std::atomic<bool> cancelled = request.value("cancelled", false);
  const int frames = request.value("frames", 0);
  Extent size;
  const auto pack = [&](const PixelView& view) {
    size = view.size;
    return Pack(view);
  };
  if (request["do"] == "picture") {
    ASSIGN_OR_RETURN(const Picture picture, DecodePicture(file, cancelled));
    Write(out, pack(picture.upright));
  } else if (request["do"] == "clip") {
    const absl::Duration limit = absl::Seconds(request.value("seconds", 60.0));
    ASSIGN_OR_RETURN(const auto sampled, SampleFrames(file, frames, pack, cancelled, limit));
    for (const auto& frame : sampled) Write(out, frame);
  } else {
    const Media media = {
        .kind = request.value("video", false) ? Media::Kind::kVideo : Media::Kind::kImage,
        .bytes = std::make_shared<const std::string>(file),
        .frames = frames};
    return AskProcessor(request, media, cancelled, out);
  }
  return Json{{"width", size.width}, {"height", size.height}};
}

}  // namespace
}  // namespace pando

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const absl::StatusOr<pando::Json> answer = pando::Answer(pando::ParseJson(line).value());
    const pando::Json error = {{"error", std::string(answer.status().message())},
                               {"code", absl::StatusCodeToString(answer.status().code())}};
    std::cout << pando::DumpJson(answer.value_or(error)) << '\n' << std::flush;
  }
}
