// Cryptographic digests, and ids.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace canvass {

// Hashes bytes that arrive in pieces.
class Digest {
 public:
  enum class Kind { kSha1, kSha256 };

  explicit Digest(Kind kind);

  void Add(std::string_view bytes);
  // Ends the digest and returns it in lowercase hexadecimal.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Sha256(std::string_view bytes);

// 32 hexadecimal digits that no other call gives. They are not secret.
std::string RandomId();

}  // namespace canvass
