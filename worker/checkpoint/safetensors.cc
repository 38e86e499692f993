#include "worker/checkpoint/safetensors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/status.h"

namespace canvass {
namespace {

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

absl::Status Truncated(uint64_t size, uint64_t needed) {
  return absl::DataLossError(absl::StrCat("the file is truncated: it has ", size,
                                          " bytes and needs at least ", needed,
                                          "; delete it and download it again"));
}

absl::Status MapFile(const std::string& path, StoredTensors& tensors) try {
  CANVASS_ASSIGN_OR_RETURN(const StoredTensor whole, MapWholeFile(path));
  const uint64_t size = whole.num_bytes;
  const std::string_view bytes(reinterpret_cast<const char*>(whole.data.get()), size);
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, bytes.data(), kLengthBytes);
  if (header_bytes > kMaxHeaderBytes) return Invalid("not a safetensors file");
  const uint64_t data_start = kLengthBytes + header_bytes;
  if (size < data_start) return Truncated(size, data_start);
  CANVASS_ASSIGN_OR_RETURN(const Json header, ParseJson(bytes.substr(kLengthBytes, header_bytes)));

  uint64_t data_bytes = 0;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") continue;
    const auto [begin, end] = entry.at("data_offsets").get<std::pair<int64_t, int64_t>>();
    if (begin < 0 || end < begin) return Invalid("tensor ", name, " has impossible offsets");
    data_bytes = std::max<uint64_t>(data_bytes, end);
    if (data_bytes > size - data_start) continue;
    tensors[name] = {.dtype = entry.at("dtype").get<std::string>(),
                     .shape = entry.at("shape").get<std::vector<int64_t>>(),
                     .data = {whole.data, whole.data.get() + data_start + begin},
                     .num_bytes = static_cast<size_t>(end - begin),
                     .file = whole.file};
  }
  if (data_bytes > size - data_start) return Truncated(size, data_start + data_bytes);
  return absl::OkStatus();
} catch (const Json::exception& error) {
  return Invalid("malformed safetensors header: ", error.what());
}

}  // namespace

absl::StatusOr<StoredTensor> MapWholeFile(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_RDONLY));
  const auto size = static_cast<uint64_t>(lseek(file.get(), 0, SEEK_END));
  if (size < kLengthBytes) return Truncated(size, kLengthBytes);
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the file");
  const std::shared_ptr<std::byte> mapping(static_cast<std::byte*>(address),
                                           [size](std::byte* start) { munmap(start, size); });
  if (std::string_view(static_cast<const char*>(address), size)
          .starts_with("version https://git-lfs"))
    return Invalid("this is a Git LFS pointer, not the weights; run `git lfs pull`");
  return StoredTensor{.data = mapping, .num_bytes = size, .file = {mapping.get(), size}};
}

void StoredTensor::Release() const {
  if (file.empty()) return;
  // A fault also maps cached pages around its own, as far as the ends of its page table.
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t reach = page / sizeof(void*) * page;
  const size_t offset = data.get() - file.data();
  const size_t begin = (offset - std::min(offset, reach)) / page * page;
  const size_t end = std::min(offset + num_bytes + reach, file.size());
  madvise(const_cast<std::byte*>(file.data()) + begin, end - begin, MADV_DONTNEED);
}

absl::StatusOr<StoredTensors> MapSafetensors(std::span<const std::string> paths) {
  StoredTensors tensors;
  for (const std::string& path : paths) {
    CANVASS_RETURN_IF_ERROR(Within(path, MapFile(path, tensors)));
  }
  return tensors;
}

}  // namespace canvass
