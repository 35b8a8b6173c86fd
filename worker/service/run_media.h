#ifndef PANDO_WORKER_SERVICE_RUN_MEDIA_H_
#define PANDO_WORKER_SERVICE_RUN_MEDIA_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/cache_keys.h"
#include "media/processor.h"
#include "worker/vision/encoder.h"

// The pictures and clips of worker.proto. Errors are InvalidArgument, and name the cause.

namespace pando {
namespace v1 {
class FindPrefixRequest;
class RunRequest;
}  // namespace v1

// They are in order and within the prompt, as base/cache_keys.h needs.
absl::StatusOr<std::vector<MediaSpan>> ReadSpans(const v1::FindPrefixRequest& request);
absl::StatusOr<std::vector<MediaSpan>> ReadSpans(const v1::RunRequest& request);

// Moves the files out of `request`, and checks that each has the digest and the length of its span.
absl::StatusOr<std::vector<DescribedMedia>> TakeMedia(v1::RunRequest& request,
                                                      std::span<const MediaSpan> spans,
                                                      const Processor& processor);

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_RUN_MEDIA_H_
