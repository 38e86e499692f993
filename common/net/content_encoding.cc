#include "common/net/content_encoding.h"

#include <zlib.h>
#include <zstd.h>
#include <array>
#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/config/settings.h"

namespace canvass {
namespace {

using Piece = std::array<char, 64 << 10>;
using Sink = absl::FunctionRef<absl::Status(std::string_view)>;

absl::Status Corrupt() { return absl::DataLossError("the body is not in its Content-Encoding"); }

// It reads zlib's wrapping as well as gzip's.
absl::Status Inflate(std::string& in, Sink sink) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(in.data()),
                  .avail_in = static_cast<uInt>(in.size())};
  inflateInit2(&stream, MAX_WBITS + 32);
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  Piece piece;
  int result = Z_OK;
  while (result == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    result = inflate(&stream, Z_NO_FLUSH);
    CANVASS_RETURN_IF_ERROR(sink({piece.data(), piece.size() - stream.avail_out}));
  }
  return result == Z_STREAM_END && stream.avail_in == 0 ? absl::OkStatus() : Corrupt();
}

absl::Status Unzstd(std::string& in, Sink sink) {
  ZSTD_DCtx* context = ZSTD_createDCtx();
  const absl::Cleanup end = [&] { ZSTD_freeDCtx(context); };
  ZSTD_inBuffer input{in.data(), in.size(), 0};
  Piece piece;
  for (size_t wanted = 1; wanted > 0 || input.pos < input.size;) {
    ZSTD_outBuffer output{piece.data(), piece.size(), 0};
    wanted = ZSTD_decompressStream(context, &output, &input);
    const bool starved = wanted > 0 && input.pos == input.size && output.pos < output.size;
    if (ZSTD_isError(wanted) != 0 || starved) return Corrupt();
    CANVASS_RETURN_IF_ERROR(sink({piece.data(), output.pos}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BodyTooLarge() {
  return absl::OutOfRangeError(absl::StrCat("the body is over the limit of ",
                                            kMaxRequestBytes >> 20, " MiB, compressed or not"));
}

absl::StatusOr<std::string> DecodeBody(const std::string& encoding, std::string& body,
                                       size_t most_bytes, const IncomingCall& call) {
  if (encoding.empty() || encoding == "identity") return std::move(body);
  if (encoding != "gzip" && encoding != "zstd")
    return absl::UnimplementedError("Content-Encoding " + Quoted(encoding) +
                                    " is not supported; use one layer of zstd or gzip");
  std::string decoded;
  const auto append = [&](std::string_view piece) {
    if (decoded.size() + piece.size() > most_bytes) return BodyTooLarge();
    CANVASS_RETURN_IF_ERROR(call.TakeMemory(piece.size()));
    decoded.append(piece);
    return absl::OkStatus();
  };
  CANVASS_RETURN_IF_ERROR((encoding == "gzip" ? Inflate : Unzstd)(body, append));
  std::string().swap(body);
  return decoded;
}

}  // namespace canvass
