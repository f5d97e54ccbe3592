// The shortest keys of a region, with which an ending brings a collection up to its least size.
//
// They are found by A* over the region's derivatives, in the order of their bytes, so the list is the same
// whatever an output has written. An ending takes the first ones that the output has not used.
#pragma once

#include "budget/token_counter.hpp"
#include "grammar/nodes.hpp"

namespace mw {

struct MadeUpKey {
  std::vector<u32> chars;
  Symbols text;  // with its quotes, if it has any
};

class MadeUpKeys {
 public:
  std::span<const MadeUpKey> known() const { return keys_; }
  bool are_all_known() const { return keys_.size() < asked_; }
  void find_more(const Region& region, TermStore& terms, Work& work);

 private:
  std::vector<MadeUpKey> keys_;
  size_t asked_ = 0;
};

}  // namespace mw
