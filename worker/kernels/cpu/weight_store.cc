#include "worker/kernels/cpu/weight_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "absl/strings/str_format.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/status.h"
#include "worker/kernels/cpu/parallel.h"

namespace canvass::cpu {
namespace {

// Raise it whenever weights are rounded or laid out in another way.
constexpr uint64_t kFormatVersion = 1;

// Null if it fails.
std::shared_ptr<std::byte> Map(size_t size, int protection, int flags, int fd) {
  void* address = mmap(nullptr, size, protection, flags, fd, 0);
  if (address == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(address), [size](std::byte* start) { munmap(start, size); }};
}

std::string_view BytesOf(const void* data, size_t size) {
  return {static_cast<const char*>(data), size};
}

uint64_t HashOf(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

uint64_t Checksum(std::string_view bytes) {
  constexpr size_t kPiece = 1 << 18;
  std::vector<uint64_t> hashes((bytes.size() + kPiece - 1) / kPiece);
  ParallelFor(std::ssize(hashes), 1,
              [&](int64_t i) { hashes[i] = HashOf(bytes.substr(i * kPiece, kPiece)); });
  return HashOf(BytesOf(hashes.data(), std::span(hashes).size_bytes()));
}

}  // namespace

std::shared_ptr<Word> WeightArena::Allocate(size_t bytes) {
  if (bytes > free_.size()) {
    // Only the pages that are touched take memory.
    const size_t size = std::max<size_t>(bytes, 256 << 20);
    region_ = Map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (region_ == nullptr) throw std::bad_alloc();
    madvise(region_.get(), size, MADV_HUGEPAGE);
    free_ = {region_.get(), size};
  }
  std::shared_ptr<Word> piece(region_, reinterpret_cast<Word*>(free_.data()));
  free_ = free_.subspan(bytes);
  return piece;
}

WeightFile::WeightFile(const std::string& folder, std::span<const std::string> sources,
                       const std::string& variant) {
  std::string name = variant;
  for (const std::string& source : sources) {
    std::error_code ignored;
    absl::StrAppend(&name, "\n", std::filesystem::canonical(source, ignored).string());
    struct stat file{};
    stat(source.c_str(), &file);
    absl::StrAppend(&identity_, file.st_size, " ", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec,
                    " ", file.st_ctim.tv_sec, ".", file.st_ctim.tv_nsec, "\n");
  }
  path_ = absl::StrFormat("%s/%016x.weights", folder, HashOf(name));
  const absl::StatusOr<Descriptor> file = OpenFile(path_, O_RDONLY);
  if (!file.ok()) return;
  const auto size = static_cast<size_t>(lseek(file->get(), 0, SEEK_END));
  mapping_ = Map(size, PROT_READ, MAP_SHARED, file->get());
  if (mapping_ != nullptr) size_ = size;
}

std::shared_ptr<const Word> WeightFile::Next(
    std::string_view description, size_t bytes,
    absl::FunctionRef<std::shared_ptr<const Word>()> convert) {
  Entry& entry = entries_.emplace_back(
      Header{kFormatVersion, HashOf(absl::StrCat(identity_, description)), bytes});
  Header& header = entry.header;
  const size_t start = std::exchange(offset_, offset_ + sizeof(Header) + bytes);
  if (offset_ <= size_) {
    const auto* stored = reinterpret_cast<const Header*>(mapping_.get() + start);
    if (stored->format == header.format && stored->origin == header.origin &&
        stored->checksum == Checksum(BytesOf(stored + 1, bytes))) {
      header = *stored;
      return entry.words = {mapping_, reinterpret_cast<const Word*>(stored + 1)};
    }
  }
  converted_ = true;
  entry.words = convert();
  header.checksum = Checksum(BytesOf(entry.words.get(), bytes));
  return entry.words;
}

absl::Status WeightFile::Write() const {
  std::vector<std::string_view> pieces;
  for (const Entry& entry : entries_) {
    pieces.push_back(BytesOf(&entry.header, sizeof(Header)));
    pieces.push_back(BytesOf(entry.words.get(), entry.header.bytes));
  }
  return WriteDisposableFile(path_, pieces);
}

void WeightFile::Finish() const {
  if (entries_.empty()) return;
  const std::string amount =
      absl::StrFormat("%.1f MiB of converted weights", static_cast<double>(offset_) / (1 << 20));
  if (!converted_) return Log("read ", amount, " from ", path_);
  const absl::Status written = Write();
  if (written.ok()) return Log("stored ", amount, " in ", path_);
  Log("not storing the converted weights (see --weights-dir): ", written.message());
}

}  // namespace canvass::cpu
