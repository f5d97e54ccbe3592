// The memory of arenas, tables and rows of bits: blocks that are cut from huge pages.
//
// A new grammar's masks touch memory that the process has never used, and then jump about in it. With pages
// of 4 KB, faults and misses of the processor's address cache are a good part of a cold mask's time. So
// blocks come from chunks of 2 MB, which Linux can back with one page each.
//
// A chunk is divided by the buddy system (Knowlton, "A Fast Storage Allocator", 1965): a free block is halved
// until it fits, and joined to its twin when both are free. What a request does not need of its power of two
// is freed at once, so less than a kilobyte is wasted. A chunk that is wholly free goes back to the system,
// unless little else is free.
//
// Any thread may call these. They take a lock of their own, under which no other is taken.
#pragma once

#include <vector>

#include "base/support.hpp"

namespace mw {

void* allocate_block(size_t bytes);
// `bytes` is what was asked for.
void free_block(void* block, size_t bytes) noexcept;
// Sees to it that a few megabytes are ready. Clearing a huge page can take milliseconds in a virtual machine,
// so a thread of its own does that. With one core, or if that thread falls behind, the caller does: servers
// compile beside their loop, but fill masks in it.
void prepare_blocks();

template <class T>
struct BlockAllocator {
  using value_type = T;

  BlockAllocator() = default;
  template <class Other>
  BlockAllocator(const BlockAllocator<Other>&) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, size_t count) noexcept { free_block(block, count * sizeof(T)); }
  bool operator==(const BlockAllocator&) const = default;
};

template <class T>
using BlockVector = std::vector<T, BlockAllocator<T>>;

}  // namespace mw
