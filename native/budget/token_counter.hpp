// Endings: texts that finish an output, each with the fewest tokens that can write it.
//
// An ending is a linked list, built from its end backwards, and each of its places knows the fewest tokens
// from there on. So putting a byte in front takes one short walk down the trie (a step of the usual dynamic
// programme for a shortest path), and the many endings that finish the same open brackets share that part.
#pragma once

#include "base/arena.hpp"
#include "heads/heads.hpp"
#include "vocabulary/vocabulary.hpp"

namespace mw {

using Plan = std::vector<u32>;

// A symbol is a byte, or kFirstToken plus the id of a token that has to be written as it is.
using Symbols = std::vector<u32>;
constexpr u32 kFirstToken = 256;

struct Ending {
  u32 tokens = 0;                // kNever if the permitted tokens cannot write it
  u32 symbol = 0;                // the first
  const Ending* next = nullptr;  // null at the end
  // The list is incomplete, and `tokens` is only an upper bound for each of several possible texts.
  bool is_bound = false;
};

// As a limit, it admits every ending that can be written.
constexpr u32 kAnyTokens = kNever - 2;

inline constexpr Ending kFinished{}, kNoEnding{kNever};
// The ending depends on the text of a key that was not noted. Ask again with the true state.
inline constexpr Ending kUnsure{kNever, 0, nullptr, true};

// The ending with fewer tokens. Ties are broken by the text, so that a mask never depends on a memory
// address.
const Ending* better(const Ending* a, const Ending* b);

// Appends a character as a head of that encoding takes it, in the fewest bytes.
void append_char(u32 c, Encoding encoding, Symbols& text);

class TokenCounter {
 public:
  // `permitted` outlives the counter; null permits every token.
  TokenCounter(const Vocabulary& vocabulary, const u32* permitted, Work& work)
      : vocabulary(vocabulary), permitted(permitted), work_(work) {}

  const Vocabulary& vocabulary;
  const u32* const permitted;

  bool permits(u32 token) const { return !permitted || test_bit(permitted, token); }
  const Ending* prepend(std::span<const u32> text, const Ending* next, Arena& arena) const;
  // The tokens of an ending that can be written and is not just a bound.
  Plan plan_of(const Ending* ending) const;
  // For each of the first `length` places of an ending, the fewest tokens for all the text before it.
  std::vector<u32> tokens_up_to(const Ending* ending, size_t length) const;

 private:
  template <class Visit>
  void each_first_token(const Ending* ending, Visit visit) const;

  Work& work_;
};

// Whether a state's cost, which counts bytes, is also a number of tokens that surely finishes it.
bool costs_hold(const Table& table, const struct NodeGraph& graph, const Vocabulary& vocabulary,
                const u32* permitted);

}  // namespace mw
