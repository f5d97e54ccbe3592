// Sets of tokens as bits: token t is bit t % 32 of word t / 32.
//
// That is the layout of the bitmasks that servers apply, so a set is copied or merged into a row as it is.
// Each operation on whole sets is one pass, written so that the compiler can vectorise it.
#pragma once

#include <span>
#include <vector>

#include "base/blocks.hpp"

namespace mw {

using TokenBits = BlockVector<u32>;

inline void set_bit(u32* bits, u32 token) { bits[token / 32] |= 1u << token % 32; }
inline void clear_bit(u32* bits, u32 token) { bits[token / 32] &= ~(1u << token % 32); }
inline bool test_bit(const u32* bits, u32 token) { return bits[token / 32] >> token % 32 & 1; }

inline void add_bits(u32* __restrict into, const u32* __restrict bits, size_t words) {
  for (size_t i = 0; i < words; ++i) into[i] |= bits[i];
}

inline void keep_bits(u32* __restrict into, const u32* __restrict bits, size_t words) {
  for (size_t i = 0; i < words; ++i) into[i] &= bits[i];
}

inline void remove_bits(u32* __restrict from, const u32* __restrict bits, size_t words) {
  for (size_t i = 0; i < words; ++i) from[i] &= ~bits[i];
}

inline bool bits_within(const u32* some, const u32* all, size_t words) {
  u32 outside = 0;
  for (size_t i = 0; i < words; ++i) outside |= some[i] & ~all[i];
  return !outside;
}

inline bool any_bit(const TokenBits& bits) {
  return std::ranges::any_of(bits, [](u32 word) { return word != 0; });
}

}  // namespace mw
