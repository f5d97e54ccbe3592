#include "base/blocks.hpp"

#include <array>
#include <bit>
#include <mutex>
#include <new>
#include <thread>

#include "base/platform.hpp"
#include "base/pool.hpp"

namespace mw {
namespace {

// Sizes and places within a chunk are counted in units. A block of order n has 2^n of them.
constexpr size_t kUnit = 1024, kChunkUnits = kHugePage / kUnit;
constexpr size_t kOrders = std::countr_zero(kChunkUnits), kLargestCutBlock = kHugePage / 2;
// About what a first output takes in the grammar of a programming language.
constexpr size_t kReadyUnits = 3 * kChunkUnits;

// The address sanitizer can only watch the edges of blocks that it has handed out itself.
#ifdef __has_feature
constexpr bool kUsesChunks = !__has_feature(address_sanitizer);
#else
constexpr bool kUsesChunks = true;
#endif

struct FreeBlock {
  FreeBlock *before, *after;
};

// It stands at the start of its own memory.
struct Chunk {
  // One more than the order of the free block that begins at each unit, or 0 if none does.
  std::array<u8, kChunkUnits> free_orders{};
  size_t used_units = 0;

  static Chunk& of(void* block) {
    return *reinterpret_cast<Chunk*>(reinterpret_cast<std::uintptr_t>(block) & ~(kHugePage - 1));
  }
  size_t unit_of(void* block) {
    return (static_cast<std::byte*>(block) - reinterpret_cast<std::byte*>(this)) / kUnit;
  }
  FreeBlock* at(size_t unit) {
    return reinterpret_cast<FreeBlock*>(reinterpret_cast<std::byte*>(this) + unit * kUnit);
  }
};

constexpr size_t units_in(size_t bytes) { return (bytes + kUnit - 1) / kUnit; }
constexpr size_t kFirstUnit = units_in(sizeof(Chunk));

class Chunks {
 public:
  void* allocate(size_t units) {
    std::lock_guard lock(mutex_);
    size_t order = std::bit_width(units - 1);
    while (order < kOrders && !free_[order]) ++order;
    if (order == kOrders) {
      add(new_chunk());
      order = kOrders - 1;
    }
    FreeBlock* block = free_[order];
    Chunk& chunk = Chunk::of(block);
    size_t unit = chunk.unit_of(block);
    unlist(chunk, unit);
    release(chunk, unit + units, unit + (size_t(1) << order));
    chunk.used_units += units;
    free_units_ -= units;
    return block;
  }

  void prepare(bool has_other_core) {
    std::unique_lock lock(mutex_);
    if (!free_[kOrders - 1]) return add_new(lock);
    if (free_units_ >= kReadyUnits || !has_other_core || std::exchange(is_preparing_, true)) return;
    lock.unlock();
    try {
      std::thread([this] { prepare_aside(); }).detach();
    } catch (const std::system_error&) {
      // Without threads, callers add each chunk once no large block is left.
    }
  }

  void prepare_here() {
    try {
      for (std::unique_lock lock(mutex_); !free_[kOrders - 1] || free_units_ < kReadyUnits;) add_new(lock);
    } catch (const std::bad_alloc&) {
      // Nobody needs the memory yet.
    }
  }

  void free(void* block, size_t units) {
    std::lock_guard lock(mutex_);
    Chunk& chunk = Chunk::of(block);
    release(chunk, chunk.unit_of(block), chunk.unit_of(block) + units);
    free_units_ += units;
    // More is kept than prepare() asks for, or a block that came and went would map and clear a chunk each
    // time.
    if ((chunk.used_units -= units) > 0 || free_units_ < kReadyUnits + 2 * kChunkUnits) return;
    free_units_ -= kChunkUnits - kFirstUnit;
    for (size_t unit = kFirstUnit; unit < kChunkUnits;) unit += unlist(chunk, unit);
    unmap_pages(&chunk, kHugePage);
  }

 private:
  static Chunk& new_chunk() { return *new (map_huge_pages(kHugePage)) Chunk; }

  void add_new(std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    Chunk& chunk = new_chunk();
    lock.lock();
    add(chunk);
  }

  void prepare_aside() {
    try {
      for (bool is_short = true; is_short;) {
        Chunk& chunk = new_chunk();
        ForkGuard guard;
        std::lock_guard lock(mutex_);
        add(chunk);
        is_short = is_preparing_ = free_units_ < kReadyUnits;
      }
    } catch (const std::bad_alloc&) {
      // Whoever needs the memory will meet the error too.
    }
  }

  void add(Chunk& chunk) {
    release(chunk, kFirstUnit, kChunkUnits);
    free_units_ += kChunkUnits - kFirstUnit;
  }

  // Frees a range, as the largest blocks that it holds.
  void release(Chunk& chunk, size_t unit, size_t end) {
    while (unit < end) {
      size_t order = std::min<size_t>(std::countr_zero(unit), std::bit_width(end - unit) - 1), first = unit;
      unit += size_t(1) << order;
      for (size_t twin; chunk.free_orders[twin = first ^ (size_t(1) << order)] == order + 1; ++order) {
        unlist(chunk, twin);
        first = std::min(first, twin);
      }
      FreeBlock* block = new (chunk.at(first)) FreeBlock{nullptr, free_[order]};
      if (block->after) block->after->before = block;
      free_[order] = block;
      chunk.free_orders[first] = u8(order + 1);
    }
  }

  // Takes a free block off its list, and returns its size.
  size_t unlist(Chunk& chunk, size_t unit) {
    MW_ASSERT(chunk.free_orders[unit]);
    size_t order = std::exchange(chunk.free_orders[unit], 0) - 1;
    auto [before, after] = *chunk.at(unit);
    (before ? before->after : free_[order]) = after;
    if (after) after->before = before;
    return size_t(1) << order;
  }

  std::mutex mutex_;
  std::array<FreeBlock*, kOrders> free_{};
  size_t free_units_ = 0;
  bool is_preparing_ = false;
};

// Never freed, since workers outlive static destructors.
Chunks& chunks() {
  static Chunks* all = new Chunks;
  return *all;
}

}  // namespace

void* allocate_block(size_t bytes) {
  if (!kUsesChunks || bytes < kUnit) return operator new(bytes);
  return bytes > kLargestCutBlock ? map_huge_pages(bytes) : chunks().allocate(units_in(bytes));
}

void prepare_blocks() {
  if (kUsesChunks) chunks().prepare(thread_count() > 1);
}

void prepare_blocks_at_leisure() {
  if (kUsesChunks && thread_count() == 1) chunks().prepare_here();
}

void free_block(void* block, size_t bytes) noexcept {
  if (!kUsesChunks || bytes < kUnit) return operator delete(block);
  bytes > kLargestCutBlock ? unmap_pages(block, bytes) : chunks().free(block, units_in(bytes));
}

}  // namespace mw
