#ifndef PANDO_WORKER_SERVICE_RUN_REQUEST_H_
#define PANDO_WORKER_SERVICE_RUN_REQUEST_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/constraint/constraint_spec.h"
#include "worker/scheduler/request.h"
#include "worker/service/generation.h"
#include "worker/service/layouts.h"
#include "worker/service/served_model.h"
#include "worker/store/fetcher.h"
#include "worker/vision/encoder.h"

namespace pando {
namespace v1 {
class AddLayoutRequest;
class RunRequest;
}  // namespace v1

inline constexpr int kMaxNamespaceBytes = 4096;

struct ParsedRun {
  RequestSpec spec;
  TextSpec text;
  std::optional<ConstraintSpec> constraint;
  PullSource pull;
  std::vector<DescribedMedia> media;  // For RequestSpec::pictures, which is not yet set.
};

// Trusts nothing in `request`: whatever it accepts is safe for the kernels. InvalidArgument names
// the field. Unavailable if the request is for another fingerprint. It moves the files of pictures
// out of `request`.
absl::StatusOr<ParsedRun> ParseRunRequest(v1::RunRequest& request, const ServedModel& model,
                                          Layouts& layouts);
absl::Status AddLayout(const v1::AddLayoutRequest& request, const ServedModel& model,
                       Layouts& layouts);

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_RUN_REQUEST_H_
