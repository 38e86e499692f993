#include "common/net/access.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/net/address.h"

namespace canvass {
namespace {

bool IsLoopbackNumber(std::string_view host) {
  return host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

// "HOST" from "HOST" or "HOST:PORT", in lower case and without brackets.
std::string HostOf(std::string_view authority) {
  const char end = absl::ConsumePrefix(&authority, "[") ? ']' : ':';
  return absl::AsciiStrToLower(authority.substr(0, authority.find(end)));
}

std::string_view WithoutScheme(std::string_view origin) {
  const size_t end = origin.find("://");
  return end == std::string::npos ? "" : origin.substr(end + 3);
}

// An address that cannot be looked up cannot be listened on either, and that error says more.
bool IsLocal(const std::string& address) {
  return address.starts_with("unix:") ||
         std::ranges::all_of(Resolve(address).value_or(std::vector<std::string>()),
                             IsLoopbackNumber, HostOf);
}

}  // namespace

absl::Status PrepareAccess(const ServerSettings& settings, const std::string& address) {
  if (settings.make_key) return MakeKeyFile(settings.api_keys_file);
  if (!settings.api_keys_file.empty() || !settings.tls.ca.empty() || settings.no_auth ||
      IsLocal(address))
    return absl::OkStatus();
  return Invalid(
      "other machines can reach ", address,
      ", so callers must be checked. Make a key with `openssl rand -hex 24 > keys` and "
      "add --api-keys keys, or else give --tls-client-ca, or --no-auth to let anyone in");
}

WatchedFile WatchKeys(const ServerSettings& settings, ApiKeys& keys) {
  return {settings.api_keys_file, [&keys](const std::string& text) { return keys.Replace(text); },
          "only the keys that are in it now work"};
}

BrowserPolicy::BrowserPolicy(const ServerSettings& settings, const std::string& address)
    : keyless_(settings.api_keys_file.empty()),
      checks_host_(keyless_ && settings.tls.ca.empty() && !settings.no_auth && IsLocal(address)),
      own_host_(HostOf(address)) {
  for (const std::string& origin : settings.allowed_origins)
    origins_.push_back(absl::AsciiStrToLower(absl::StripSuffix(origin, "/")));
}

bool BrowserPolicy::AllowsOrigin(std::string_view origin) const {
  return !origin.empty() && std::ranges::any_of(origins_, [&](const std::string& allowed) {
    return allowed == "*" || absl::EqualsIgnoreCase(allowed, origin);
  });
}

bool BrowserPolicy::IsOwnHost(std::string_view host) const {
  return host.empty() || host == own_host_ || host == "localhost" || IsLoopbackNumber(host) ||
         std::ranges::any_of(origins_, [&](const std::string& origin) {
           return HostOf(WithoutScheme(origin)) == host;
         });
}

absl::Status BrowserPolicy::Check(const Request& request) const {
  if (checks_host_ && !IsOwnHost(HostOf(request.host))) {
    return absl::PermissionDeniedError(absl::StrCat(
        "this server has no keys, and does not answer to the name ", Quoted(request.host),
        "; start it with --api-keys, or name that site with --allow-origin"));
  }
  // A browser sends no origin for an image or a script. A link to the playground does no harm.
  const bool foreign =
      request.origin.empty()
          ? request.fetch_site.ends_with("-site") && request.fetch_mode != "navigate"
          : !absl::EqualsIgnoreCase(WithoutScheme(request.origin), request.host);
  if (!keyless_ || !foreign || AllowsOrigin(request.origin)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "pages from another origin may not call this server; name theirs with --allow-origin");
}

}  // namespace canvass
