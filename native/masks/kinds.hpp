// Sorts the vocabulary's characters into kinds, such that a head and all that it leads to treat the
// characters of one kind alike.
//
// An alphabet (terms/term.hpp) does that for the next character only. Kinds hold for a whole token, so one
// small table of transitions serves a sweep of the vocabulary (sweep.hpp). They depend only on the classes
// and words in the term, and are cached for all grammars.
#pragma once

#include "masks/splitter.hpp"

namespace mw {

// All that a head asks of a character: which of its classes hold it, and whether it is one of its words'.
class CharTests {
 public:
  // Nothing if the head asks too much.
  static std::optional<CharTests> of(const Head* head);

  Hash key() const { return key_; }
  bool has_count() const { return has_count_; }
  // The smallest of the vocabulary's trees that tells the kinds apart.
  const CharTree& tree(const Vocabulary& vocabulary) const { return vocabulary.char_tree(folds_); }
  bool folds() const { return folds_; }
  // A split whose `inside` has the kind of each label of that tree, and whose `forks` have a label of each
  // kind. Kind 0 is what a JSON string would escape.
  SharedSplit kinds(const Vocabulary& vocabulary) const;

 private:
  bool gather(const Term* term);
  bool keeps_scripts_whole() const;
  std::vector<std::pair<u32, Hash>> changes() const;

  TermList classes_;
  std::vector<u32> chars_;
  std::span<const Alphabet::Segment> symbols_;  // of a lexer, in place of the two above
  bool in_json_ = false, has_count_ = false, folds_ = false;
  Hash key_;
};

}  // namespace mw
