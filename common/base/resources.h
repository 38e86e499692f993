// How much CPU and memory this process may really use.
#pragma once

#include <cstdint>
#include <string>

namespace canvass {

// The CPUs in the affinity mask, or the cgroup quota rounded down if that is less. At least 1.
// `root` stands for "/" when reading /proc and /sys.
int UsableCpus(const std::string& root = "");

// The machine's memory, or the cgroup limit if that is less.
int64_t UsableMemoryBytes(const std::string& root = "");

// What could be taken now, counting the page cache as free, and at most the above.
int64_t AvailableMemoryBytes(const std::string& root = "");

// Raises the limit on open files as far as is allowed, and returns it.
int RaiseFileLimit();

// What this process has in memory now, mapped files included.
int64_t ResidentBytes();

// The processor's name, such as "AMD EPYC (family 25, model 1)".
std::string CpuName(const std::string& root = "");

// The threads for each of `num_workers` workers on this machine: OMP_NUM_THREADS if that is set,
// otherwise an even share of UsableCpus().
int DefaultThreads(int num_workers);

// The prefix cache budget for each of them: a share of a quarter of the memory, at most 4 GiB.
int64_t DefaultCacheBytes(int num_workers);

}  // namespace canvass
