#include "common/net/tls.h"

#include <openssl/pem.h>

#include <memory>

#include "common/base/file.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// Null if `text` holds no such object, or only one that needs a passphrase.
template <typename T>
std::unique_ptr<T, void (*)(T*)> ParsePem(const std::string& text,
                                          T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                          void (*release)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> source(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  std::string no_passphrase;
  return {read(source.get(), nullptr, nullptr, no_passphrase.data()), release};
}

}  // namespace

absl::StatusOr<TlsPem> ReadTlsFiles(const TlsFiles& files) {
  TlsPem pem;
  if (!files.ca.empty()) {
    CANVASS_ASSIGN_OR_RETURN(pem.ca, ReadFile(files.ca));
    if (!ParsePem(pem.ca, PEM_read_bio_X509, X509_free))
      return Invalid(files.ca, " holds no PEM certificate");
  }
  if (files.cert.empty()) return pem;
  CANVASS_ASSIGN_OR_RETURN(pem.cert, ReadFile(files.cert));
  CANVASS_ASSIGN_OR_RETURN(pem.key, ReadFile(files.key));
  const auto cert = ParsePem(pem.cert, PEM_read_bio_X509, X509_free);
  const auto key = ParsePem(pem.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!cert) return Invalid(files.cert, " holds no PEM certificate");
  if (!key) return Invalid(files.key, " holds no unencrypted PEM private key");
  if (X509_check_private_key(cert.get(), key.get()) != 1) {
    return Invalid(files.key, " is not the key of ", files.cert);
  }
  return pem;
}

}  // namespace canvass
