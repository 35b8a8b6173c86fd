#ifndef PANDO_NET_HUB_CACHE_H_
#define PANDO_NET_HUB_CACHE_H_

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "net/hub_client.h"

namespace pando {

// Whether `name` is a relative path that stays inside the folder that it is joined to.
bool IsContainedPath(std::string_view name);

// One model's part of the Hugging Face cache, laid out and locked as huggingface_hub does it:
//
//   models--OWNER--NAME/blobs/HASH               a file's contents
//                       snapshots/COMMIT/FILE    a link to a blob
//                       .no_exist/COMMIT/FILE    the commit has no such file
//                       .pando_404/COMMIT/FILE   a mirror did not find it, which may pass
//                       refs/REVISION            a commit
//
// The model, revisions and file names must be contained paths. Reading writes nothing.
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, std::string_view model);

  // Empty if it is not known.
  std::string CommitOf(const std::string& revision) const;
  std::filesystem::path Snapshot(const std::string& commit) const;
  bool Has(const std::string& commit, const std::string& name) const;
  bool IsKnownAbsent(const std::string& commit, const std::string& name) const;
  bool WasNotFound(const std::string& commit, const std::string& name) const;
  bool IsWritable() const;

  // How much more disk `file` will take.
  int64_t MissingBytes(const HubFile& file) const;
  absl::Status CheckRoom(int64_t bytes) const;

  absl::Status SetCommit(const std::string& revision, const std::string& commit) const;
  absl::Status MarkAbsent(const std::string& commit, const std::string& name, bool surely) const;

  // Puts `file` in its snapshot. If its blob is missing, `download` must complete the given path,
  // while other processes wait.
  absl::Status Add(const HubFile& file,
                   const std::function<absl::Status(const std::filesystem::path&)>& download) const;

 private:
  std::filesystem::path Blob(const HubFile& file) const { return folder_ / "blobs" / file.hash; }
  std::filesystem::path Partial(const HubFile& file) const { return Blob(file) += ".incomplete"; }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace pando

#endif  // PANDO_NET_HUB_CACHE_H_
