// Follows a word list (keys, an enum, a literal) down a trie, without making heads or states.
//
// The words are sorted, so those that go on with one character are neighbours, and a step only narrows their
// span. That works while a character is one byte that stands for itself. It takes a binary search for each
// different character. Masks and budgets both use this walk, since they have to agree.
#pragma once

#include "heads/heads.hpp"
#include "vocabulary/trie.hpp"

namespace mw {

// `words` are those of the head that agree on their first `length` characters from it. Calls visit(byte,
// words that go on with it), and returns the other bytes that may come: those that end a word, or begin an
// escape or a longer character.
template <class Visit>
ByteSet each_word_step(const Head& head, std::span<const Word> words, u32 length, Visit visit) {
  u32 passed = head.term->passed_chars + length;
  bool json = head.encoding != Encoding::Utf8;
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
    if (head.encoding == Encoding::Json) others.add('\\');
    visit(u8(c), group);
  }
  return others;
}

// Which of the tokens below a node a walk still has to report.
enum class WantedTokens { All, WithQuote, None };

// Walks the trie below `start` along the words of `head`, and returns how many nodes it stepped to. In each
// callback, `words` are those that agree with the `length` characters that lead from `start` to the node.
//
// - wanted(words, length) gives the WantedTokens below a node.
// - inside(node, words, length) is called for a node whose own tokens end inside those words.
// - step_head(node, head, bytes) has to take `bytes` from the node, with the head that is reached there. They
//   are the bytes that each_word_step() leaves.
template <class Wanted, class Inside, class StepHead>
u32 walk_words(const Trie& trie, u32 start, Head* head, Heads& heads, Wanted wanted, Inside inside,
               StepHead step_head) {
  std::string path;
  u32 visited = 0;
  auto walk = [&](auto& self, u32 index, std::span<const Word> words) -> void {
    const TrieNode& node = trie[index];
    u32 length = u32(path.size());
    WantedTokens tokens = wanted(words, length);
    bool needs_quote = tokens == WantedTokens::WithQuote;
    if (tokens == WantedTokens::None || (needs_quote && !node.quote_below())) return;
    ByteSet others = each_word_step(*head, words, length, [&](u8 byte, std::span<const Word> group) {
      u32 child = trie.child(node, byte);
      if (child == Trie::kRoot || (needs_quote && !trie[child].quote_below())) return;
      ++visited;
      if (trie[child].own && !needs_quote) inside(child, group, length + 1);
      if (!trie[child].child_count) return;
      path += char(byte);
      self(self, child, group);
      path.pop_back();
    });
    if (others.any() && others.meets(trie.labels(node)))
      step_head(index, path.empty() ? head : heads.leap(head, path), others);
  };
  walk(walk, start, head->term->words());
  return visited;
}

}  // namespace mw
