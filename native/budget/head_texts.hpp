// The text that a head is finished with, when a budget is near.
//
// As a rule that is its shortest. But what counts is tokens: of a few words, the one with the fewest is
// taken, and a least length is made up with the vocabulary's longest tokens. The text never takes more tokens
// than the head's cost has bytes, and does not depend on a greatest length that leaves room for it. The
// pricer relies on both.
#pragma once

#include "automaton/states.hpp"
#include "budget/token_counter.hpp"

namespace mw {

class HeadTexts {
 public:
  HeadTexts(States& states, const TokenCounter& counter) : states_(states), counter_(counter) {}

  // Takes at least one symbol if `must_take`, even where the head could end. `head` is not tagged.
  void append(Head* head, bool must_take, Symbols& text);
  // Appends the next part of that text, and returns the head after it, or null if that was all.
  Head* append_step(Head* head, Symbols& text);
  // The head after a text from append().
  Head* after(Head* head, std::span<const u32> text);
  // The first byte of a cheapest text that is not empty, and one that can be written if there is a choice.
  u8 cheapest_byte(Head* head);
  u32 example_token(const TokenChoice& choice) const;

 private:
  void append_word(const Head* head, Symbols& text);
  Head* without_idle_length(Head* head);
  Head* take_filler(Head* head, Symbols& text);
  SharedSplit fillers_of(const ByteSet& bytes) const;

  States& states_;
  const TokenCounter& counter_;
};

// Appends a word from its character `passed` on, and in a JSON string the closing quote.
void append_rest_of_word(const Word& word, u32 passed, Encoding encoding, Symbols& text);

}  // namespace mw
