// The memory of the emulated GPU.
#pragma once

#include <c10/core/Allocator.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

namespace canvass {

// New blocks hold NaNs, and a write past the end of one aborts when it is freed. While it is
// sealed, any access from outside an Access faults, as it would on the host of a real GPU.
class EmulatedMemory final : public c10::Allocator {
 public:
  static constexpr size_t kArenaBytes = size_t{1} << 32;

  class Access {
   public:
    Access() {
      if (Get().accesses_++ == 0 && Get().sealed_) Get().Protect(PROT_READ | PROT_WRITE);
    }
    ~Access() {
      if (--Get().accesses_ == 0 && Get().sealed_) Get().Protect(PROT_NONE);
    }
  };

  static EmulatedMemory& Get() {
    static auto* memory = new EmulatedMemory();
    return *memory;
  }

  // Slows every operator down, by the pages in use. So those of free blocks are given back.
  void Seal(bool sealed) {
    for (const auto& [key, blocks] : unused_) {
      for (void* block : blocks) {
        size_t room = key.second;
        if (std::align(kPageBytes, kPageBytes, block, room))
          madvise(block, room / kPageBytes * kPageBytes, MADV_DONTNEED);
      }
    }
    sealed_ = sealed;
    Protect(sealed ? PROT_NONE : PROT_READ | PROT_WRITE);
  }

  c10::DataPtr allocate(size_t bytes) override {
    const auto size = static_cast<int64_t>(bytes);
    TORCH_CHECK_WITH(OutOfMemoryError, allocated + size <= capacity, "out of emulated memory");
    peak = std::max(peak, allocated += size);
    const size_t room = std::bit_ceil(bytes + kGuardBytes);
    std::vector<char*>& unused = unused_[{capturing, room}];
    if (unused.empty()) {
      TORCH_CHECK(used_ + room <= kArenaBytes);
      unused.push_back(arena_ + std::exchange(used_, used_ + room));
    }
    char* data = unused.back();
    unused.pop_back();
    const Access access;
    std::memset(data, kFill, bytes + kGuardBytes);
    // A replay writes over the guards of a graph's blocks, as their earlier tenants did.
    auto* block = new Block(data, [this, bytes, &unused, guarded = !capturing](char* start) {
      const Access checking;
      if (guarded && std::count(start + bytes, start + bytes + kGuardBytes, kFill) != kGuardBytes)
        abort();
      allocated -= static_cast<int64_t>(bytes);
      unused.push_back(start);
    });
    return {data, block, [](void* owner) { delete static_cast<Block*>(owner); },
            c10::Device(c10::kPrivateUse1, 0)};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    const Access access;
    std::memcpy(to, from, bytes);
  }

  using Block = std::shared_ptr<char>;

  int64_t capacity = 0;
  int64_t allocated = 0;
  int64_t peak = 0;
  bool zeroed = false;     // Whether new blocks hold zeros instead.
  bool capturing = false;  // Graphs share their blocks with each other, and with nothing else.

 private:
  static constexpr size_t kPageBytes = 4096;
  static constexpr int kGuardBytes = 256;
  static constexpr char kFill = '\xFF';

  void Protect(int protection) { mprotect(arena_, kArenaBytes, protection); }

  char* arena_ = static_cast<char*>(mmap(nullptr, kArenaBytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t used_ = 0;
  std::map<std::pair<bool, size_t>, std::vector<char*>> unused_;  // By `capturing` and size.
  bool sealed_ = false;
  int accesses_ = 0;
};

}  // namespace canvass
