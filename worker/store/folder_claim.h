#ifndef PANDO_WORKER_STORE_FOLDER_CLAIM_H_
#define PANDO_WORKER_STORE_FOLDER_CLAIM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace pando {

// A folder of segments that one group has to itself, under a root that any number may share. It is
// named for the format's version and the origin, so other versions and models never meet in it.
struct FolderClaim {
  // False once the folder has been deleted or replaced.
  bool Holds() const;

  std::string path;
  FileDescriptor lock;
};

// Takes the first such folder that no live process holds, or makes one. Also deletes folders of
// this version that nobody holds or has changed for 30 days, and logs any of a newer version.
absl::StatusOr<FolderClaim> ClaimFolder(const std::string& root, uint64_t origin);

// The paths of what is in it.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder);

}  // namespace pando

#endif  // PANDO_WORKER_STORE_FOLDER_CLAIM_H_
