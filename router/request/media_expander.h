#ifndef PANDO_ROUTER_REQUEST_MEDIA_EXPANDER_H_
#define PANDO_ROUTER_REQUEST_MEDIA_EXPANDER_H_

#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "base/cache_keys.h"
#include "media/processor.h"
#include "text/chat.h"
#include "text/placeholders.h"
#include "text/tokenizer.h"

namespace pando::router {

// Gives the pictures and clips of one request their tokens. It hashes each file once, so the files
// must outlive it. Errors are InvalidArgument.
class MediaExpander {
 public:
  // `processor` is null for a text model, whose prompts must have no media.
  MediaExpander(const Processor* processor, const Placeholders& placeholders,
                const Tokenizer& tokenizer)
      : processor_(processor), placeholders_(placeholders), tokenizer_(tokenizer) {}

  // `given`, in the order of a raw prompt's placeholders: the pictures take those of their kind in
  // turn, and so do the clips.
  absl::StatusOr<std::vector<Media>> Match(std::span<const int32_t> tokens,
                                           std::span<const Media> given) const;

  // Repeats each placeholder for all the tokens of its file, and moves the spans to suit.
  absl::StatusOr<std::vector<MediaSpan>> Expand(RenderedChat& prompt);

 private:
  absl::StatusOr<MediaDescription> Describe(std::span<const Media> all, size_t index);

  const Processor* processor_;
  const Placeholders& placeholders_;
  const Tokenizer& tokenizer_;
  std::map<std::tuple<const std::string*, Media::Kind, int>, MediaDescription> described_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_REQUEST_MEDIA_EXPANDER_H_
