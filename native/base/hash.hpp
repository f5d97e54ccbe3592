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
#include <compare>
#include <random>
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

// Open addressing with linear probing, at most three quarters full, so a lookup takes constant time on
// average. A value that tests false marks a free slot. It has no lock of its own.
template <class Value>
class HashMap {
 public:
  // Null if there is none. It is valid until the map changes.
  const Value* entry(Hash key) const {
    const Value* value = slots_.empty() ? nullptr : &slots_[probe(key)].value;
    return value && *value ? value : nullptr;
  }

  const Value& insert(Hash key, Value value) {
    MW_ASSERT(bool(value));
    if (++size_ * 4 > slots_.size() * 3) grow();
    return (slots_[probe(key)] = {key, std::move(value)}).value;
  }

  // The key is there. Each later entry of its run moves back into the hole, unless its own place is past it.
  void erase(Hash key) {
    size_t mask = slots_.size() - 1, hole = probe(key);
    for (size_t i = (hole + 1) & mask; slots_[i].value; i = (i + 1) & mask)
      if (((i - slots_[i].key.a) & mask) >= ((i - hole) & mask))
        slots_[std::exchange(hole, i)] = std::move(slots_[i]);
    slots_[hole] = {};
    --size_;
  }

  size_t bytes() const { return slots_.size() * sizeof(Slot); }

 private:
  struct Slot {
    Hash key;
    Value value{};
  };

  size_t probe(Hash key) const {
    size_t mask = slots_.size() - 1, i = key.a & mask;
    while (slots_[i].value && slots_[i].key != key) i = (i + 1) & mask;
    return i;
  }

  // A small table grows fourfold, which saves rehashing while a grammar compiles and wastes little. A large
  // one doubles.
  void grow() {
    BlockVector<Slot> old(slots_.empty() ? 64 : slots_.size() * (slots_.size() < 1024 ? 4 : 2));
    old.swap(slots_);
    for (Slot& slot : old)
      if (slot.value) slots_[probe(slot.key)] = std::move(slot);
  }

  BlockVector<Slot> slots_;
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
