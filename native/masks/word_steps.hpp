// Follows a word list (keys, an enum, a literal) down a trie, without making heads or states.
//
// The words are sorted, so those that go on with one character are neighbours, and a step only narrows their
// span. That works while a character is one byte that stands for itself. Masks and budgets both step so, and
// have to agree. It takes a binary search for each different character.
#pragma once

#include "heads/heads.hpp"

namespace mw {

// `words` are those of the head that agree on their first `length` characters from it. Calls visit(byte,
// words that go on with it), and returns the other bytes that may come: those that end a word, or begin an
// escape or a longer character.
template <class Visit>
ByteSet each_word_step(const Head& head, std::span<const Word> words, u32 length, Visit visit) {
  u32 passed = head.term->passed_chars + length;
  bool json = head.spelling != Spelling::Utf8;
  ByteSet others;
  while (!words.empty()) {
    if (words[0].size == passed) {
      if (json) others.add('"');
      words = words.subspan(1);
      continue;
    }
    u32 c = words[0].chars[passed];
    bool is_alone = words.size() == 1 || words[1].chars[passed] != c;
    auto next_char = [=](const Word& word) { return word.chars[passed]; };
    std::span group(words.begin(),
                    is_alone ? words.begin() + 1 : std::ranges::upper_bound(words, c, {}, next_char));
    words = words.subspan(group.size());
    if (c >= 0x80 || (json ? !kLiteralInJson.has(u8(c)) : group[0].size == passed + 1)) {
      others.add(lead_byte(c));
      if (json) others.add('\\');
      continue;
    }
    if (head.spelling == Spelling::Json) others.add('\\');
    visit(u8(c), group);
  }
  return others;
}

}  // namespace mw
