#include "common/base/digest.h"

#include <openssl/evp.h>
#include <unistd.h>

#include <stdexcept>

#include <array>

#include "absl/strings/escaping.h"

namespace canvass {

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  EVP_DigestInit_ex(context_.get(), kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256(), nullptr);
}

void Digest::Add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Digest::Finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), bytes.data(), &size);
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), size});
}

std::string Sha256(std::string_view bytes) {
  Digest digest(Digest::Kind::kSha256);
  digest.Add(bytes);
  return digest.Finish();
}

std::string RandomId() {
  std::array<char, 16> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0)
    throw std::runtime_error("no source of randomness");
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

}  // namespace canvass
