// How far a collection (an object or a distinct array) has come, and which keys may follow.
//
// A context-free grammar cannot say "no key twice" of an endless set of keys, and needs 2^n rules for n keys
// in any order. So a collection's edge on the stack carries a frame: which declared keys (members) are past,
// how many entries there are, and the text of the undeclared keys so far. It plays the part of an inherited
// attribute (Knuth, "Semantics of Context-Free Languages", 1968), made only for the combinations that a text
// reaches. The items of a distinct array are keys without values.
//
// A frame notes only what can matter later, so that different outputs reach the same frame, and share states
// and masks. It offers only the keys after which the collection can still be finished, which keeps out dead
// ends.
//
// A new frame takes time linear in the members, or quadratic where members imply one another or the least
// size is unmet. At worst each key of an output makes a new one.
#pragma once

#include "grammar/nodes.hpp"

namespace mw {

// All that the entries so far mean for those to come.
struct Progress {
  u32 position = 0;              // ordered members before this are past
  u32 count = 0;                 // of entries; it stops growing once no size limit depends on it
  bool keys_unknown = false;     // a mask's walk has passed a key without reading it
  u32 unknown_regions = 0;       // where quotas apply, the region_bit() of each such key
  std::span<const u32> present;  // a bit for each member whose presence matters later
  std::span<const u32> used;     // keys taken from each region, while the least size is unmet or quotas apply
  std::span<const Term* const> seen;  // the undeclared keys so far, as a word list for each region
};

// Regions may share a bit, which only makes a budget's planner more careful.
constexpr u32 region_bit(u32 region) { return 1u << region % 32; }

// An interned Progress, with what follows from it.
struct Frame : Progress {
  // A head that reads the next key: one for all the members, and one for each region of undeclared keys.
  // With bare keys each member has its own, whose `region` is the number of regions plus its index.
  struct Key {
    Head* head;
    u32 region;      // its index; the members' head has the number of regions
    u32 cost_after;  // from the key to the collection's end; 0 for tagged words, which include it
  };

  const Collection* collection;
  u32 number;              // in the order of making
  u32 cost;                // from the end of an entry to the end of the collection
  bool closable;           // the collection may end here
  bool has_keys = false;   // the two below are computed; see Frames::keys
  u32 keys_cost = kNever;  // from the start of the cheapest key to the collection's end
  std::span<const Key> keys;
};

// At least the bytes of the shortest whole collection, or kNever.
u32 collection_cost(const Collection& collection);
// The bytes from the end of a key to the end of its value, which is null in an array.
u32 value_cost(const Collection& collection, const GrammarNode* value);

// The members that have yet to come, in their declared order.
std::vector<u32> needed_members(const Frame& frame);
// The others that may still come, and imply no more.
std::vector<u32> spare_members(const Frame& frame);
// Whether writing this member, which may come next, leaves the rest of the collection as long as it is.
bool is_incidental(const Frame& frame, u32 member);

class Frames {
 public:
  Frames(Arena& arena, Work& work, TermStore& terms, Heads& heads)
      : arena_(arena), work_(work), terms_(terms), heads_(heads) {}

  Frame* intern(const Collection& collection, const Progress& progress);
  Frame* start(const Collection& collection);
  Frame* after_member(const Frame& frame, u32 member);
  // After an undeclared key. `key` is its text, or Heads::unknown_text if a mask's walk has skipped that.
  Frame* after_extra(const Frame& frame, u32 region, const Capture* key);
  // The heads that can come next, each leaving a way to finish. Also sets `keys_cost`.
  std::span<const Frame::Key> keys(Frame& frame);

  size_t bytes() const { return table_.bytes(); }

 private:
  size_t weigh_members(const Frame& frame, bool& ordered_needed);
  Head* members_head(const Frame& frame, size_t count);

  Arena& arena_;
  Work& work_;
  TermStore& terms_;
  Heads& heads_;
  HashTable<Frame> table_;
  u32 made_ = 0;
  std::vector<u32> weights_;  // scratch: for each member, the cost from its key to the collection's end
};

}  // namespace mw
