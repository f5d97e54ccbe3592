// What only some operating systems can tell. The rest of the core is standard C++ and POSIX.
#pragma once

#include "base/support.hpp"

namespace mw {

// In a container the machine's count of cores is too high, and threads beyond the quota get the whole process
// throttled. So on Linux this is the least of that count, the affinity mask and the cgroups' quotas.
u32 usable_cores();

constexpr size_t kHugePage = 2 << 20;

// New memory that begins at a multiple of kHugePage. Linux is asked to back it with huge pages, all but a
// last part that fills none. Throws std::bad_alloc.
void* map_huge_pages(size_t bytes);
void unmap_pages(void* start, size_t bytes) noexcept;

// Gives the system the free pages of malloc's heap. By itself, glibc returns only those at the heap's end.
void trim_heap();

}  // namespace mw
