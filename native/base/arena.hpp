// Bump allocation for objects that live as long as their automaton.
//
// Terms, heads and states are small, many, and point at each other in cycles. So none is freed alone: an
// automaton that grows too large is dropped whole. This is region-based allocation (Hanson, "Fast allocation
// and deallocation of memory based on object lifetimes", 1990). Objects never move, which lets other threads
// read them without a lock, and no destructor is called.
//
// An allocation takes constant time. At worst it abandons the end of a block, which is smaller than itself.
// Allocating needs the automaton's lock.
#pragma once

#include <bit>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "base/blocks.hpp"

namespace mw {

class Arena {
 public:
  template <class T>
  std::span<T> array(size_t count) {
    T* first = allocate<T>(count);
    std::uninitialized_value_construct_n(first, count);
    return {first, count};
  }

  template <class T>
  T* make() {
    return new (allocate<T>(1)) T;
  }

  template <class Range>
  auto copy(const Range& items) {
    using T = std::remove_cvref_t<decltype(*items.data())>;
    T* first = allocate<T>(items.size());
    std::uninitialized_copy(items.begin(), items.end(), first);
    return std::span<T>(first, items.size());
  }

  size_t bytes() const { return bytes_; }

 private:
  struct Release {
    size_t bytes;
    void operator()(std::byte* block) const { free_block(block, bytes); }
  };
  using Block = std::unique_ptr<std::byte, Release>;

  // Blocks start small, since a server keeps many small grammars, and grow with the arena, so that a large
  // one seldom calls the allocator. The cap bounds the space that is held and not yet used.
  static constexpr size_t kSmallestBlock = 4 << 10, kLargestBlock = 64 << 10;

  template <class T>
  T* allocate(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 8);
    size_t size = (count * sizeof(T) + 7) & ~size_t(7);
    if (size > left_) {
      size_t bytes =
          std::max(size, std::bit_floor(std::clamp<size_t>(bytes_ / 2, kSmallestBlock, kLargestBlock)));
      next_ = blocks_.emplace_back(Block(static_cast<std::byte*>(allocate_block(bytes)), {bytes})).get();
      bytes_ += left_ = bytes;
    }
    left_ -= size;
    next_ += size;
    // New memory is in no cache, and the next few objects will come soon.
    __builtin_prefetch(next_ + 256, 1);
    __builtin_prefetch(next_ + 320, 1);
    return reinterpret_cast<T*>(next_ - size);
  }

  std::vector<Block> blocks_;
  std::byte* next_ = nullptr;
  size_t left_ = 0, bytes_ = 0;
};

}  // namespace mw
