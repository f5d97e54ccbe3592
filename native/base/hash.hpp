// Keyed 128-bit hashes, and the table that interns by them.
//
// A hash is an identity: two things with the same hash are taken to be the same, and are never compared. So
// interning (hash-consing) takes one probe whatever the size of the thing, and a cache that outlives a
// grammar can name one of its heads without holding on to it. If hashes behave as random numbers, a collision
// among n things has odds of about n^2 / 2^129. The sanitizer build compares the structures at each hit of an
// interning table.
//
// Each half is mixed by a folded multiplication, as in wyhash. That is not a cryptographic hash: the defence
// against crafted collisions is the secret key. So a hash means nothing in another process, and is never
// saved.
#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstring>
#include <random>
#include <span>
#include <vector>

#include "base/blocks.hpp"

namespace mw {

// The key is drawn for each process, so a client cannot make two heads share a cached mask.
inline const std::array<u64, 4> kHashKey = [] {
  std::random_device device;
  std::array<u64, 4> key;
  for (u64& word : key) word = u64(device()) << 32 | device();
  return key;
}();

struct Hash {
  u64 a = 0, b = 0;

  Hash with(Hash other) const {
    return {fold(a ^ kHashKey[0], other.a ^ kHashKey[1]), fold(b ^ kHashKey[2], other.b ^ kHashKey[3])};
  }
  Hash with(u64 value) const { return with(Hash{value, value}); }
  Hash with(u32 high, u32 low) const { return with(u64(high) << 32 | low); }
  // Mixes in an address. The result is an identity only while that object lives, so it must stay within the
  // object's automaton, and never be part of a key of the vocabulary's cache.
  Hash at(const void* address) const { return with(u64(reinterpret_cast<std::uintptr_t>(address))); }
  // For a set, whose order does not matter.
  Hash operator+(Hash other) const { return {a + other.a, b + other.b}; }
  auto operator<=>(const Hash&) const = default;

 private:
  static u64 fold(u64 x, u64 y) {
    u128 product = u128(x) * y;
    return u64(product) ^ u64(product >> 64);
  }
};

struct HashHasher {
  size_t operator()(Hash hash) const { return hash.a; }
};

// In several strands, since each multiplication of one strand has to wait for the last.
inline Hash hash_of_words(std::span<const u32> words) {
  constexpr size_t kStrands = 4;
  std::array<Hash, kStrands> strands{};
  for (; words.size() >= 2 * kStrands; words = words.subspan(2 * kStrands))
    for (size_t i = 0; i < kStrands; ++i) strands[i] = strands[i].with(words[2 * i], words[2 * i + 1]);
  Hash hash;
  for (Hash strand : strands) hash = hash.with(strand);
  for (u32 word : words) hash = hash.with(word);
  return hash;
}

// Open addressing with linear probing, at most three quarters full, so a lookup takes constant time on
// average. It has no lock of its own.
//
// Most lookups here are for something new, and would read several slots to learn that. So each slot also has
// a tag of one byte, apart from the slots, and eight tags are tested at once, as in Abseil's Swiss tables.
template <class Value>
class HashMap {
 public:
  // Null if there is none. It is valid until the map changes.
  const Value* entry(Hash key) const {
    const Slot* slot = slots_.empty() ? nullptr : slot_of(key);
    return slot ? &slot->value : nullptr;
  }

  // The key is not there yet.
  const Value& insert(Hash key, Value value) {
    MW_ASSERT(!entry(key));
    if (++size_ * 4 > slots_.size() * 3) grow();
    return place({key, std::move(value)});
  }

  // The key is there. Each later entry of its run moves back into the hole, unless its own place is past it.
  void erase(Hash key) {
    size_t hole = slot_of(key) - slots_.data();
    for (size_t i = wrap(hole + 1); tags_[i]; i = wrap(i + 1)) {
      if (wrap(i - slots_[i].key.a) < wrap(i - hole)) continue;
      set_tag(hole, tags_[i]);
      slots_[std::exchange(hole, i)] = std::move(slots_[i]);
    }
    set_tag(hole, 0);
    slots_[hole] = {};
    --size_;
  }

  size_t bytes() const { return slots_.size() * sizeof(Slot) + tags_.size(); }

 private:
  struct Slot {
    Hash key;
    Value value{};
  };

  static_assert(std::endian::native == std::endian::little);
  static constexpr size_t kTagsAtOnce = 8;
  static constexpr u64 kLowBits = 0x0101010101010101, kHighBits = kLowBits << 7;

  // A free slot's is 0.
  static u8 tag_of(Hash key) { return u8(key.a >> 57 | 0x80); }
  size_t wrap(size_t index) const { return index & (slots_.size() - 1); }
  // The slot of the lowest byte that is marked, among the tags from `first` on.
  size_t marked(size_t first, u64 marks) const { return wrap(first + std::countr_zero(marks) / 8); }

  u64 tags_from(size_t first) const {
    u64 tags;
    std::memcpy(&tags, tags_.data() + first, sizeof tags);
    return tags;
  }
  // The first tags stand again after the last, so that any eight can be read in one piece.
  void set_tag(size_t index, u8 tag) { tags_[index] = tags_[wrap(index - kTagsAtOnce) + kTagsAtOnce] = tag; }

  const Slot* slot_of(Hash key) const {
    for (size_t i = wrap(key.a);; i = wrap(i + kTagsAtOnce)) {
      u64 tags = tags_from(i), differences = tags ^ tag_of(key) * kLowBits;
      // This marks each byte that is zero, and now and then another slot in use, whose key then differs.
      for (u64 alike = (differences - kLowBits) & ~differences & kHighBits; alike; alike &= alike - 1)
        if (const Slot& slot = slots_[marked(i, alike)]; slot.key == key) return &slot;
      if (~tags & kHighBits) return nullptr;
    }
  }

  const Value& place(Slot&& slot) {
    size_t i = wrap(slot.key.a);
    while (!(~tags_from(i) & kHighBits)) i = wrap(i + kTagsAtOnce);
    i = marked(i, ~tags_from(i) & kHighBits);
    set_tag(i, tag_of(slot.key));
    return (slots_[i] = std::move(slot)).value;
  }

  // A small table grows fourfold, which saves rehashing while a grammar compiles and wastes little. A large
  // one doubles.
  void grow() {
    BlockVector<Slot> slots(slots_.empty() ? 64 : slots_.size() * (slots_.size() < 1024 ? 4 : 2));
    BlockVector<u8> tags(slots.size() + kTagsAtOnce);
    slots.swap(slots_);
    tags.swap(tags_);
    for (size_t i = 0; i < slots.size(); ++i)
      if (tags[i]) place(std::move(slots[i]));
  }

  BlockVector<Slot> slots_;
  BlockVector<u8> tags_;
  size_t size_ = 0;
};

// Names things that it does not own.
template <class T>
class HashTable : public HashMap<T*> {
 public:
  T* find(Hash key) const {
    T* const* found = this->entry(key);
    return found ? *found : nullptr;
  }
};

}  // namespace mw
