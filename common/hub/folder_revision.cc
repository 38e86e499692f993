#include "common/hub/folder_revision.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "absl/crc/crc32c.h"
#include "absl/functional/function_ref.h"
#include "common/base/digest.h"
#include "common/base/file.h"
#include "common/base/status.h"

namespace canvass {
namespace {

constexpr off_t kSampleBytes = 4096;
constexpr off_t kBlockBytes = 1 << 20;

}  // namespace

absl::StatusOr<std::string> FolderRevision(std::string_view small_files,
                                           std::span<const std::string> weight_paths) {
  Digest samples(Digest::Kind::kSha256);
  Digest whole(Digest::Kind::kSha256);
  samples.Add(small_files);
  const auto add_sample = [&](std::string_view block) { samples.Add(block); };
  // A checksum of each block is as quick as reading it, where SHA-256 would take seconds.
  const auto add_block = [&](std::string_view block) {
    whole.Add(absl::StrCat(static_cast<uint32_t>(absl::ComputeCrc32c(block)), " "));
  };
  for (const std::string& path : weight_paths) {
    CANVASS_ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_RDONLY));
    const off_t stride =
        std::clamp<off_t>(lseek(file.get(), 0, SEEK_END) / 4096, kSampleBytes, kBlockBytes);
    if (!ReadBlocks(file.get(), add_sample, kSampleBytes, stride) ||
        !ReadBlocks(file.get(), add_block, kBlockBytes, kBlockBytes))
      return absl::ErrnoToStatus(errno, "cannot read " + path);
  }
  return absl::StrCat(samples.Finish().substr(0, 12), "-", whole.Finish().substr(0, 12));
}

}  // namespace canvass
