// Sets of bytes, and the facts about UTF-8 (RFC 3629) that go with them.
//
// Most questions in a walk of the vocabulary are "which of these bytes can that state take?". A set is 256
// bits, so the answer is a few word operations. rank() turns a member into an index, so a table needs a slot
// only for each member, as in Bagwell's array mapped tries.
#pragma once

#include <array>
#include <bit>
#include <string_view>

#include "base/support.hpp"

namespace mw {

struct ByteSet {
  std::array<u64, 4> words{};

  static constexpr ByteSet range(u32 first, u32 last) {
    ByteSet set;
    for (u32 i = first >> 6; first <= last && i <= last >> 6; ++i) {
      u64 from = i == first >> 6 ? ~u64(0) << (first & 63) : ~u64(0);
      set.words[i] = from & (i == last >> 6 ? ~u64(0) >> (63 - (last & 63)) : ~u64(0));
    }
    return set;
  }
  static constexpr ByteSet of(std::string_view bytes) {
    ByteSet set;
    for (char byte : bytes) set.add(u8(byte));
    return set;
  }

  constexpr void add(u8 byte) { words[byte >> 6] |= u64(1) << (byte & 63); }
  bool has(u8 byte) const { return words[byte >> 6] >> (byte & 63) & 1; }
  bool any() const { return words[0] | words[1] | words[2] | words[3]; }
  bool meets(const ByteSet& other) const { return (*this & other).any(); }
  bool within(const ByteSet& other) const { return !(*this - other).any(); }
  u32 count() const { return rank(255) + has(255); }

  // The least and the greatest member, of a set that has one.
  u8 first() const {
    int i = 0;
    while (!words[i]) ++i;
    return u8(i * 64 + std::countr_zero(words[i]));
  }
  u8 last() const {
    int i = 3;
    while (!words[i]) --i;
    return u8(i * 64 + 63 - std::countl_zero(words[i]));
  }

  // How many members are smaller than `byte`.
  u32 rank(u8 byte) const {
    u32 below = std::popcount(words[byte >> 6] & ((u64(1) << (byte & 63)) - 1));
    for (int i = 0; i < 3; ++i) below += std::popcount(words[i]) * (i < byte >> 6);
    return below;
  }

  template <class Visit>
  void each(Visit visit) const {
    for (int i = 0; i < 4; ++i)
      for (u64 word = words[i]; word; word &= word - 1) visit(u8(i * 64 + std::countr_zero(word)));
  }

  constexpr ByteSet operator|(ByteSet other) const {
    for (int i = 0; i < 4; ++i) other.words[i] |= words[i];
    return other;
  }
  constexpr ByteSet operator&(ByteSet other) const {
    for (int i = 0; i < 4; ++i) other.words[i] &= words[i];
    return other;
  }
  constexpr ByteSet operator-(ByteSet other) const {
    for (int i = 0; i < 4; ++i) other.words[i] = words[i] & ~other.words[i];
    return other;
  }
  ByteSet& operator|=(const ByteSet& other) { return *this = *this | other; }
  ByteSet& operator-=(const ByteSet& other) { return *this = *this - other; }
  bool operator==(const ByteSet&) const = default;
};

constexpr u32 kMaxChar = 0x10FFFF, kFirstSurrogate = 0xD800, kLastSurrogate = 0xDFFF;
constexpr ByteSet kContinuationBytes = ByteSet::range(0x80, 0xBF);
// The bytes that a character can begin with, ASCII included.
constexpr ByteSet kLeadBytes = ByteSet::range(0, 0x7F) | ByteSet::range(0xC2, 0xF4);
// The first bytes of lower-case and non-ASCII letters, which most of a vocabulary's tokens are made of.
constexpr ByteSet kLetterLeads = ByteSet::range('a', 'z') | ByteSet::range(0xC2, 0xF4);
constexpr ByteSet kQuoteAndBackslash = ByteSet::of("\"\\");
constexpr ByteSet kEscapedInJson = ByteSet::range(0, 0x1F) | kQuoteAndBackslash;
// What may come after a string or a number in JSON.
constexpr ByteSet kJsonMarks = ByteSet::of(",:]}"), kJsonSpaces = ByteSet::of(" \t\n\r");
constexpr ByteSet kLiteralInJson = ByteSet::range(0x20, 0x7E) - kEscapedInJson;

inline bool is_continuation(u8 byte) { return (byte & 0xC0) == 0x80; }
inline bool is_char(u32 c) { return c <= kMaxChar && (c < kFirstSurrogate || c > kLastSurrogate); }
inline u32 utf8_size(u32 c) { return c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4; }

inline u8 lead_byte(u32 c) {
  return u8(c < 0x80 ? c : c < 0x800 ? 0xC0 | c >> 6 : c < 0x10000 ? 0xE0 | c >> 12 : 0xF0 | c >> 18);
}

inline std::string utf8_of(u32 c) {
  std::string bytes(1, char(lead_byte(c)));
  for (u32 i = utf8_size(c) - 1; i--;) bytes += char(0x80 | (c >> 6 * i & 0x3F));
  return bytes;
}

// The bytes that the characters from `first` to `last` begin with.
inline ByteSet lead_bytes(u32 first, u32 last) {
  return ByteSet::range(lead_byte(first), lead_byte(last)) & kLeadBytes;
}

}  // namespace mw
