#include "matcher/natural_spelling.hpp"

#include "vocabulary/token_bits.hpp"

namespace mw {

void NaturalSpelling::narrow(const State& state, u32* row, size_t words) const {
  std::vector<u32> kept;
  for (const Item& item : state.items) {
    const Head& head = *item.head;
    if (!head.is_word_list() || head.term->tagged) return;
    for (const Word& word : head.term->words()) {
      auto label = labels_.find(word.text());
      if (label == labels_.end()) return;
      auto next = label->second.find(head.term->passed_chars);
      // A ban or the budget may have taken the token, and the label must then stay open in other tokens.
      if (next == label->second.end() || !test_bit(row, next->second)) return;
      kept.push_back(next->second);
    }
  }
  if (kept.empty()) return;
  std::fill_n(row, words, 0);
  for (u32 token : kept) set_bit(row, token);
}

}  // namespace mw
