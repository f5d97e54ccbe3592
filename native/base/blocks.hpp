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
// These see to it that a few megabytes are ready, since clearing a huge page can take milliseconds in a
// virtual machine. The first is for when a request is waiting. It leaves the work to a thread of its own, and
// takes it on only if hardly anything is left: servers compile beside their loop, but fill masks in it.
void prepare_blocks();
// With one core there is no such thread, so this does the work between two requests.
void prepare_blocks_at_leisure();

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
