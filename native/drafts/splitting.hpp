// Cuts drafted text into the tokens that the model's tokenizer would, from the vocabulary alone.
//
// A draft in other tokens is refused, however right its text. Calling the tokenizer would take longer than
// all the rest, and a host's worker may not have one. But nearly every tokenizer cuts text into words and
// then applies byte-pair encoding (Sennrich, Haddow and Birch, 2016), and numbers its tokens in the order of
// their merges. So the pair to merge first is the one whose token has the lowest id. The cut into words keeps
// to what the common patterns agree on; where they differ, a vocabulary lacks the tokens that would cross.
//
// The time is quadratic in a word's length, which is capped.
#pragma once

#include "drafts/writer.hpp"

namespace mw::drafts {

// Appends the tokens of the writer's word at `start`, and returns its end. That is `start` if there is none.
u32 split_word(const Vocabulary& vocabulary, Writer& writer, u32 start, std::vector<u32>& tokens);

}  // namespace mw::drafts
