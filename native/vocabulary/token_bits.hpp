// Sets of tokens as bits: token t is bit t % 32 of word t / 32.
//
// That is the layout of the bitmasks that servers apply, so a set is copied or merged into a row as it is.
// Each operation on whole sets is one pass, written so that the compiler can vectorise it.
#pragma once

#include <bit>
#include <optional>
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

// The tokens of a set, unless there are more than `most`.
inline std::optional<std::vector<u32>> list_if_few(const TokenBits& bits, size_t most) {
  std::vector<u32> tokens;
  for (u32 i = 0; i < bits.size(); ++i) {
    for (u32 word = bits[i]; word; word &= word - 1) tokens.push_back(i * 32 + std::countr_zero(word));
    if (tokens.size() > most) return {};
  }
  return tokens;
}

inline bool any_bit(const TokenBits& bits) {
  return std::ranges::any_of(bits, [](u32 word) { return word != 0; });
}

}  // namespace mw
