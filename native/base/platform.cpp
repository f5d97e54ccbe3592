#include "base/platform.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <new>
#include <thread>

#ifdef __linux__
#include <sched.h>

#include <fstream>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace mw {

#ifdef __linux__
namespace {

// The cores that a cgroup's quota pays for, or 0 if it sets none.
u32 quota_in(const std::string& quota_file, const std::string& period_file) {
  std::ifstream quotas(quota_file), periods(period_file);
  long long quota = 0, period = 0;
  quotas >> quota;
  (period_file.empty() ? quotas : periods) >> period;
  return quota > 0 && period > 0 ? u32((quota + period - 1) / period) : 0;
}

}  // namespace
#endif

u32 usable_cores() {
  u32 cores = std::max(1u, std::thread::hardware_concurrency());
#ifdef __linux__
  auto cap = [&](u32 limit) { cores = limit ? std::min(cores, limit) : cores; };
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) cap(CPU_COUNT(&set));
  cap(quota_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  cap(quota_in("/sys/fs/cgroup/cpu.max", ""));
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3); !path.empty(); path.resize(path.rfind('/')))
      cap(quota_in("/sys/fs/cgroup" + path + "/cpu.max", ""));
  }
#endif
  return cores;
}

// The system aligns only to its small pages, so more is mapped, and both ends are given back.
void* map_huge_pages(size_t bytes) {
  size_t page = size_t(sysconf(_SC_PAGESIZE));
  bytes = (bytes + page - 1) / page * page;
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  size_t skipped = -reinterpret_cast<std::uintptr_t>(mapped) % kHugePage;
  std::byte* start = static_cast<std::byte*>(mapped) + skipped;
  if (skipped) munmap(mapped, skipped);
  munmap(start + bytes, kHugePage - skipped);
#ifdef __linux__
  madvise(start, bytes, MADV_HUGEPAGE);  // If it refuses, small pages do as well, only more slowly.
#endif
  return start;
}

void unmap_pages(void* start, size_t bytes) noexcept { munmap(start, bytes); }

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace mw
