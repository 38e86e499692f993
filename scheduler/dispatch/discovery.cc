#include "scheduler/dispatch/discovery.h"

#include "absl/strings/str_join.h"
#include "common/base/log.h"

namespace canvass {

std::vector<WorkerAddress> Discovery::Look() {
  std::vector<WorkerAddress> found;
  found.reserve(listed_.size());
  for (const std::string& address : listed_) found.push_back({address, ""});
  for (const std::string& name : names_) {
    Known& known = known_[name];
    const absl::StatusOr<std::vector<std::string>> addresses = resolver_(name);
    if (addresses.ok()) known.addresses = *addresses;
    const std::string news =
        addresses.ok() ? absl::StrCat("resolves to [", absl::StrJoin(*addresses, ", "), "]")
                       : absl::StrCat("cannot be resolved: ", addresses.status().message());
    if (std::exchange(known.news, news) != news) Log(name, " ", news);
    for (const std::string& address : known.addresses)
      found.push_back({address, name.substr(0, name.rfind(':'))});
  }
  return found;
}

}  // namespace canvass
