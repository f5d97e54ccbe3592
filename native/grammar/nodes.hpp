// The grammar as the automaton follows it: a graph whose leaves are heads, and whose inner nodes are the
// structure that needs a stack.
//
// This is like the division between a lexer and a parser, with two differences. The cut is chosen for speed
// (pieces.hpp), not by the grammar's author. And a head may end wherever it accepts, so the cut never changes
// the language; a grammar that asks for longest match gets heads that see to it themselves (lexer/). Objects
// and distinct arrays are nodes of their own, since "each key at most once, in any order" would take
// exponentially many rules.
//
// The graph has a few nodes for each record. It is built once for each automaton and then only read, but for
// `waiting`, which needs the automaton's lock.
#pragma once

#include "heads/heads.hpp"

namespace mw {

class Vocabulary;
struct GrammarNode;

// The tokens that a token reference stands for.
struct TokenChoice {
  std::span<const u32> bits;
  u32 example = 0;

  bool has(u32 token) const { return token / 32 < bits.size() && bits[token / 32] >> token % 32 & 1; }
};

// A declared key of an object. `implies` lists the members that must be present if this one is.
struct Member {
  Word name;
  GrammarNode* value;
  bool required, ordered;
  std::span<const u32> implies;
};

// Undeclared keys of one kind, or the items of a distinct array, which have no value.
struct Region {
  const Term* keys;
  GrammarNode* value;
  Encoding encoding;
  u32 capacity;  // how many keys there are, up to the collection's least size
  u32 key_cost;  // an upper bound on the bytes of the cheapest unused key, until that size is reached
  // Set if items are compared as JSON values. It is the part of `keys` that has one text for each value.
  const Term* compact = nullptr;
};

// How many items of a distinct array may come from one pair of regions: its strings and its other items.
struct Quota {
  u32 low, high;
};

// An object or a distinct array.
struct Collection {
  GrammarNode *empty, *open, *separator, *close, *colon;
  std::span<Member> members;
  std::span<u32> by_name;  // indices of the members, sorted by name
  std::span<Region> regions;
  std::span<Quota> quotas;  // one for each pair of regions, or none at all
  u32 min_size, max_size;
  bool has_bare_keys;  // keys are plain text with no quotes, and the colon and the closing mark may be empty
  bool extras_anywhere;  // an undeclared key may come before an ordered member
  bool has_implications;
  bool tracks_members;   // a position does not tell which members are present, so frames list them
  bool has_scarce_keys;  // some region's keys may all get used
};

struct GrammarNode {
  enum class Kind : u8 {
    Head,
    Seq,
    Alt,  // also a rule, with one child; with none, it matches nothing
    Repeat,
    NonEmpty,  // its child, without the empty text
    Label,     // its child, with a tag that explanations can ask for
    Cap,       // a head that ends after so many tokens
    Collection,
  };

  Kind kind = Kind::Alt;
  std::span<GrammarNode*> children;
  std::span<u32> suffix_costs;  // Seq: the cost from each child on
  Head* head = nullptr;         // Head, Cap
  Collection* collection = nullptr;
  union {
    u32 min_count = 0;  // Repeat
    u32 tag;            // Label
  };
  union {
    u32 max_count = 0;  // Repeat; may be kUnbounded
    u32 max_tokens;     // Cap
  };
  u32 cost = kNever;                // bounds the bytes of its shortest text; 0 exactly if it is nullable
  u32 solid_cost = kNever;          // the same, without the empty text
  u32 rank = 0;                     // greater than that of every node that it can begin with
  struct Stack* waiting = nullptr;  // during a closure, the stack that waits to enter this node

  bool nullable() const { return cost == 0; }
  bool matches_something() const { return cost != kNever; }
};

struct NodeGraph {
  GrammarNode* root;
  bool has_non_empty;  // so an accepting head may still have to take a byte
  // Any texts of its nodes can follow one another, and what follows a head depends on its stack alone. A
  // budget is then planned without making states (budget/endings.hpp).
  bool is_context_free = true;
  std::vector<u32> example_tokens;  // one for each token reference
  // One for each Lexed record. With any, a head also depends on the one before it.
  std::vector<std::shared_ptr<Scanner>> scanners;
  // It has a lexer or recursion, and no head depends on its stack, so its masks come from masks/descent.hpp.
  bool suits_descent;
};

// Without a vocabulary, token references are assumed to exist, and no token is special.
NodeGraph build_nodes(const Table& table, const Vocabulary* vocabulary, Arena& arena, Work& work,
                      TermStore& terms, Heads& heads);

// Gives each node its costs and rank, and returns whether they have a cycle. Throws on left recursion.
bool analyse_nodes(const std::vector<GrammarNode*>& nodes, bool needs_solid_costs, Work& work, Heads& heads);

}  // namespace mw
