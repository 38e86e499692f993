#include "common/base/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/file.h"

namespace canvass {
namespace {

// The folders whose limits bind this process: its own cgroup and all above, in versions 1 and 2.
std::vector<std::string> CgroupFolders(const std::string& root) {
  std::vector<std::string> folders;
  const std::string groups = ReadFile(root + "/proc/self/cgroup").value_or("");
  for (const std::string_view line : absl::StrSplit(groups, '\n')) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::string folder = absl::StrCat(root, "/sys/fs/cgroup/", fields[1]);
    folders.push_back(folder);
    for (const std::string_view part : absl::StrSplit(fields[2], '/', absl::SkipEmpty())) {
      absl::StrAppend(&folder, "/", part);
      folders.push_back(folder);
    }
  }
  return folders;
}

// The file's word number `index`, or 0 if that is no positive number (as "max" and "-1" are not).
int64_t Limit(const std::string& path, size_t index = 0) {
  const std::vector<std::string> words = absl::StrSplit(ReadFile(path).value_or(""), ' ');
  int64_t limit = 0;
  return index < words.size() && absl::SimpleAtoi(words[index], &limit) && limit > 0 ? limit : 0;
}

}  // namespace

int UsableCpus(const std::string& root) {
  cpu_set_t affinity;
  int64_t cpus = sched_getaffinity(0, sizeof(affinity), &affinity) == 0
                     ? CPU_COUNT(&affinity)
                     : sysconf(_SC_NPROCESSORS_ONLN);
  const auto apply = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cpus = std::min(cpus, quota / period);
  };
  for (const std::string& folder : CgroupFolders(root)) {
    apply(Limit(folder + "/cpu.max"), Limit(folder + "/cpu.max", 1));
    apply(Limit(folder + "/cpu.cfs_quota_us"), Limit(folder + "/cpu.cfs_period_us"));
  }
  return std::max(1, static_cast<int>(cpus));
}

int64_t UsableMemoryBytes(const std::string& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : CgroupFolders(root)) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (const int64_t limit = Limit(folder + file); limit > 0) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int64_t AvailableMemoryBytes(const std::string& root) {
  const std::vector<std::string> words = absl::StrSplit(
      ReadFile(root + "/proc/meminfo").value_or(""), absl::ByAnyChar(" \n"), absl::SkipEmpty());
  const auto name = std::ranges::find(words, "MemAvailable:");
  int64_t kibibytes = 0;
  if (words.end() - name < 2 || !absl::SimpleAtoi(name[1], &kibibytes)) return 0;
  return std::min(kibibytes << 10, UsableMemoryBytes(root));
}

int RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 1 << 20);
  setrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(limit.rlim_cur);
}

int64_t ResidentBytes() { return Limit("/proc/self/statm", 1) * sysconf(_SC_PAGESIZE); }

std::string CpuName(const std::string& root) {
  std::map<std::string, std::string> facts;
  for (const std::string_view line :
       absl::StrSplit(ReadFile(root + "/proc/cpuinfo").value_or(""), '\n')) {
    const std::pair<std::string_view, std::string_view> fact =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    facts.emplace(absl::StripAsciiWhitespace(fact.first), absl::StripAsciiWhitespace(fact.second));
  }
  if (!facts.contains("cpu family")) return absl::StrCat("CPU part ", facts["CPU part"]);
  return absl::StrCat(facts["model name"], " (family ", facts["cpu family"], ", model ",
                      facts["model"], ")");
}

int DefaultThreads(int num_workers) {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  int threads = 0;
  if (setting != nullptr && absl::SimpleAtoi(setting, &threads) && threads > 0) return threads;
  return std::max(1, UsableCpus() / num_workers);
}

int64_t DefaultCacheBytes(int num_workers) {
  return std::min(int64_t{4} << 30, UsableMemoryBytes() / 4 / num_workers);
}

}  // namespace canvass
