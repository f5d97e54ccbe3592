// Holds labels, such as choices and enum values, to the tokens in which the tokenizer itself writes them.
//
// An exact mask allows every tokenization, and that can undercut the model. Asked for `positive` or
// `negative`, a model that would rather begin "no, ..." gives the token `n` more weight than either word, and
// is then walked through `eg` and `ative`. With only the words' own first tokens allowed, it compares the
// words. llguidance narrows masks likewise, but only where the text is forced.
//
// Nothing is remembered between steps: a head inside a list of words knows which are left, and how far into
// them the output is. No label is ever lost, since the mask is narrowed only if each of those words has a
// token that starts just there. The cost is a look-up for each word, and the caller keeps the labels few.
#pragma once

#include <map>

#include "automaton/states.hpp"

namespace mw {

class NaturalSpelling {
 public:
  // The token that starts after each number of characters.
  using TokenAt = std::map<u32, u32>;

  void add(std::vector<u32> label, TokenAt tokens) { labels_.emplace(std::move(label), std::move(tokens)); }
  // Narrows a mask of `state`, unless it lacks one of the tokens that would be kept.
  void narrow(const State& state, u32* row, size_t words) const;

 private:
  struct ByText {
    using is_transparent = void;
    bool operator()(Text a, Text b) const { return std::ranges::lexicographical_compare(a, b); }
  };
  std::map<std::vector<u32>, TokenAt, ByText> labels_;
};

}  // namespace mw
