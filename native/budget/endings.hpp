// The ending of an item: the rest of its head, and then of each node that is open on its stack.
//
// It is pasted together from the grammar, without making a state, and is remembered for each stack. So a new
// stack costs only the text of its top edge, and an object's endings share the members that are still to
// come. Of several ways to go on, the one with the fewest bytes is taken; only the item's own words are all
// tried.
//
// A walk of the vocabulary does not note the text of a key. Where an ending has to make up keys of its own,
// which must differ from that one, it is a bound: one key more is made up, and the bound holds whichever of
// them has to be left out.
//
// At worst an ending is as long as the shortest output, and each key that a collection still lacks is looked
// at again for each new frame.
#pragma once

#include <unordered_map>

#include "budget/head_texts.hpp"
#include "budget/made_up_keys.hpp"

namespace mw {

class Endings {
 public:
  Endings(States& states, const TokenCounter& counter)
      : states_(states), counter_(counter), head_texts_(states, counter) {}

  // The best ending of the state's items, or any that takes at most `tokens`.
  const Ending* of_state(const State* state, u32 tokens);
  // The same for one item. Its head has taken a byte, so it may end here if it accepts.
  const Ending* of_item(const Item& item, u32 tokens);
  // By way of one of the words of the item's word list, from its character `passed` on.
  const Ending* of_word(const Item& item, const Word& word, u32 passed);
  // An upper bound on the tokens of of_word(), without tokenizing the word. It needs costs_hold().
  u32 bound_of_word(const Item& item, const Word& word, u32 spent);
  // From the end of the item's head, which is not tagged. A key counts as unknown.
  const Ending* after_head(const Item& item);

  // Whether a text of this cost surely takes more tokens, or is too long to be worth tokenizing.
  bool is_hopeless(u32 cost, u32 tokens) const;
  size_t bytes() const { return arena_.bytes() + known_.bytes() + bounds_.bytes(); }

 private:
  // One key of a collection's ending, with its value.
  struct Entry {
    const Member* member;  // null for a made-up key
    const MadeUpKey* key;  // null for a member
    const GrammarNode* value;
    u32 cost;
    u32 region = 0;       // of a made-up key
    bool may_go = false;  // it is the one that is left out, for some text of the unknown key
  };
  // What is left to be written: a text, or else a node, which must not be empty if it is `solid`.
  struct Part {
    const GrammarNode* node;
    bool solid = false;
    Symbols text = {};
  };

  // endings.cpp
  template <class Make>
  const Ending* remembered(Hash key, Make make);
  const Ending* of_stack(Stack* stack);
  const Ending* of_edge(const Edge& edge, const Ending* next);
  const Ending* of_node(const GrammarNode* node, const Ending* next);
  const Ending* of_head(Head* head, const Ending* next);
  const Ending* of_words(const Item& item, u32 tokens);
  const Ending* of_key(const Item& item);
  const Ending* after_member(Stack* stack, u32 member);
  const Ending* after_member(const Edge& edge, u32 member, const Ending* next);
  const Ending* after_key(const Edge& edge, const Capture* key);
  bool append_node(const GrammarNode* node, Symbols& text);
  bool open_node(const Part& part, std::vector<Part>& pending, Symbols& text);

  // collection_endings.cpp
  const Ending* of_entries(const Frame& frame, bool at_key, const Ending* next);
  u32 bound_without(const Frame& frame, u32 member, const Ending* next);
  std::optional<std::vector<Entry>> missing_entries(const Frame& frame, bool at_key);
  std::optional<std::vector<Entry>> padding(const Frame& frame, size_t missing);
  void offer_keys(const Frame& frame, u32 region, size_t count, std::vector<Entry>& offers);
  const Ending* of_entry(const Collection& collection, const Entry& entry, const Ending* next);
  const Ending* without_any_one(const Collection& collection, const std::vector<Entry>& entries,
                                const Ending* next);
  static Entry member_entry(const Collection& collection, u32 index);
  static Symbols key_text(const Collection& collection, const Entry& entry);

  States& states_;
  const TokenCounter& counter_;
  HeadTexts head_texts_;
  Arena arena_;
  HashTable<const Ending> known_;
  HashTable<const u32> bounds_;  // see bound_without()
  std::unordered_map<const Region*, MadeUpKeys> made_up_;
};

// Keeps the kinds of thing that Endings remembers apart in one table.
enum class EndingKind : u32 { Stack, Node, Head, Word, Entries, Member };

inline Hash ending_key(EndingKind kind, u32 detail, const void* what, const void* next) {
  return Hash{}.with(u32(kind), detail).at(what).at(next);
}

template <class Make>
const Ending* Endings::remembered(Hash key, Make make) {
  const Ending* known = known_.find(key);
  return known ? known : known_.insert(key, make());
}

// The ending without its first symbols, which it has.
inline const Ending* skip_symbols(const Ending* ending, size_t count) {
  while (count-- && ending->next) ending = ending->next;
  return ending;
}

}  // namespace mw
