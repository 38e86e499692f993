#include "common/net/content_encoding.h"

#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>
#include <memory>
#include <span>
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/config/settings.h"

namespace canvass {
namespace {

// Each decoder fills `out` as far as it can, and gives the length if the stream is whole.
std::optional<size_t> Gunzip(std::string& in, std::span<char> out) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(in.data()),
                  .avail_in = static_cast<uInt>(in.size()),
                  .next_out = reinterpret_cast<Bytef*>(out.data()),
                  .avail_out = static_cast<uInt>(out.size())};
  inflateInit2(&stream, MAX_WBITS + 16);
  const bool ended = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_in == 0;
  inflateEnd(&stream);
  return ended || stream.avail_out == 0 ? std::optional(out.size() - stream.avail_out)
                                        : std::nullopt;
}

std::optional<size_t> Unzstd(std::string& in, std::span<char> out) {
  const size_t size = ZSTD_decompress(out.data(), out.size(), in.data(), in.size());
  if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall) return out.size();
  return ZSTD_isError(size) != 0 ? std::nullopt : std::optional(size);
}

}  // namespace

absl::Status BodyTooLarge() {
  return absl::OutOfRangeError(absl::StrCat("the body is over the limit of ",
                                            kMaxRequestBytes >> 20, " MiB, compressed or not"));
}

absl::StatusOr<std::string> DecodeBody(const std::string& encoding, std::string body) {
  if (encoding.empty() || encoding == "identity") return body;
  if (encoding != "gzip" && encoding != "zstd")
    return absl::UnimplementedError("Content-Encoding " + Quoted(encoding) +
                                    " is not supported; use one layer of zstd or gzip");
  // Only the pages that are written take memory.
  constexpr size_t kRoom = kMaxRequestBytes + 1;
  const auto buffer = std::make_unique_for_overwrite<std::array<char, kRoom>>();
  const std::optional<size_t> size = (encoding == "gzip" ? Gunzip : Unzstd)(body, *buffer);
  if (!size) return absl::DataLossError("the body is not in its Content-Encoding");
  if (size == kRoom) return BodyTooLarge();
  return std::string(buffer->data(), *size);
}

}  // namespace canvass
