// Matches the names of columns and labels as people type them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace canvass {

// "Top Ups", "top-ups" and "top_ups" all give "top ups". A hyphen at either end stays, since "-1"
// is not "1" and "A-" is not "A".
std::string LooseName(std::string_view name);

class NameIndex {
 public:
  explicit NameIndex(std::vector<std::string> names);

  // The places of `name`. Its exact spelling counts only where that tells two apart.
  std::vector<size_t> Find(const std::string& name) const;

 private:
  std::vector<std::string> names_;
  std::multimap<std::string, size_t> places_;  // By loose name.
};

}  // namespace canvass
