// Word lists: literals, enums, the names of members, and the keys that an object has had so far.
//
// A fixed list is a sorted array. Its derivative is the range of words that go on with the character, found
// by binary search, so an enum of any size is one term and no word is copied. A list that grows is a trie
// that shares all but one path with the list before it.
#include "terms/building.hpp"

namespace mw {
namespace {

using Kind = Term::Kind;

bool same_words(std::span<const Word> a, std::span<const Word> b) {
  if (a.data() == b.data()) return a.size() == b.size();
  return std::ranges::equal(a, b, [](const Word& x, const Word& y) {
    return x.cost == y.cost && std::ranges::equal(x.text(), y.text());
  });
}

}  // namespace

std::span<const Word> words_going_on(std::span<const Word> words, u32 passed, u32 c) {
  if (!words.empty() && words[0].size == passed) words = words.subspan(1);
  auto next_char = [=](const Word& word) { return word.chars[passed]; };
  return {std::ranges::lower_bound(words, c, {}, next_char),
          std::ranges::upper_bound(words, c, {}, next_char)};
}

const Term* TermStore::words(std::vector<Word> unsorted) {
  std::erase_if(unsorted, [](const Word& word) { return !std::ranges::all_of(word.text(), is_char); });
  std::sort(unsorted.begin(), unsorted.end(), [](const Word& a, const Word& b) {
    return std::ranges::lexicographical_compare(a.text(), b.text());
  });
  auto same = [](const Word& a, const Word& b) { return std::ranges::equal(a.text(), b.text()); };
  unsorted.erase(std::unique(unsorted.begin(), unsorted.end(), same), unsorted.end());
  if (unsorted.size() == 1 && unsorted[0].size == 1) {
    CharRange only{unsorted[0].chars[0], unsorted[0].chars[0]};
    return chars({&only, 1});
  }
  Hash hash;
  for (const Word& word : unsorted) {
    hash = hash.with(word.size);
    for (u32 c : word.text()) hash = hash.with(c);
  }
  return words(arena_.copy(unsorted), hash);
}

const Term* TermStore::words(std::span<const Word> sorted, Hash identity, bool tagged) {
  return word_range(sorted, kind_hash(Kind::Words).with(identity).with(tagged), 0, 0, tagged);
}

// The term for what is left of `sorted`, whose words share their first `passed` characters, of cost `spent`.
const Term* TermStore::word_range(std::span<const Word> sorted, Hash hash, u32 passed, u32 spent,
                                  bool tagged) {
  if (sorted.empty()) return nothing;
  // A tagged list stays a list to the end, since its head has yet to read the tag.
  if (sorted.size() == 1 && sorted[0].size == passed && !tagged) return empty;
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Words && known->tagged == tagged && known->passed_chars == passed &&
              known->passed_cost == spent && same_words(known->words(), sorted));
    return known;
  }
  Term* term = make(Kind::Words, hash);
  work_.spend(sorted.size() / 32);
  term->word_data = sorted.data();
  term->size = u32(sorted.size());
  term->passed_chars = passed;
  term->passed_cost = spent;
  term->tagged = tagged;
  term->nullable = sorted[0].size == passed;
  term->chars = term->cost = kNever;
  for (const Word& word : sorted) {
    u32 left = word.size - passed;
    if (left) term->first.add(lead_byte(word.chars[passed]));
    term->reach = std::max(term->reach, left);
    offer_match(term, tagged ? 0 : left, word.cost - spent);
  }
  return publish(term);
}

const Term* TermStore::trie(const std::vector<Branch>& branches, bool nullable) {
  Hash hash = kind_hash(Kind::Trie).with(nullable);
  for (auto [c, rest] : branches) hash = hash.with(c).with(rest->hash);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Trie && known->nullable == nullable &&
              std::ranges::equal(known->branches(), branches));
    return known;
  }
  Term* term = make(Kind::Trie, hash);
  term->branch_data = arena_.copy(branches).data();
  term->size = u32(branches.size());
  term->nullable = nullable;
  term->chars = term->cost = nullable ? 0 : kNever;
  for (auto [c, rest] : branches) {
    MW_ASSERT(!rest->tagged);
    term->first.add(lead_byte(c));
    term->reach = std::max(term->reach, plus(rest->reach, 1));
    offer_match(term, plus(rest->chars, 1), plus(rest->cost, char_cost(c)));
  }
  return publish(term);
}

// Path copying: follows the word down the trie as far as it goes, makes a term for the rest of it, and then
// makes a new parent at each level on the way back up. The old list is unchanged, since earlier states still
// use it. A leaf is a list of one word, which is opened a character at a time when another word shares it.
const Term* TermStore::with_word(const Term* list, const std::vector<u32>& word) {
  TermList path{list};
  while (path.back() != nothing && path.size() <= word.size())
    path.push_back(derive(path.back(), word[path.size() - 1]));
  auto branches_of = [&](const Term* term) {
    if (term->kind == Kind::Trie) return std::vector(term->branches().begin(), term->branches().end());
    if (term->kind != Kind::Words) return std::vector<Branch>();
    u32 c = term->words()[0].chars[term->passed_chars];
    return std::vector{Branch{c, derive(term, c)}};
  };
  size_t shared = path.size() - 1;
  const Term* result;
  if (path.back() == nothing) {
    Text tail = arena_.copy(Text(word).subspan(shared));
    Hash hash = Hash{}.with(tail.size());
    for (u32 c : tail) hash = hash.with(c);
    result = words(arena_.copy(std::array{Word{tail.data(), u32(tail.size()), text_cost(tail)}}), hash);
  } else {
    result = trie(branches_of(path.back()), true);
  }
  while (shared--) {
    std::vector<Branch> branches = branches_of(path[shared]);
    auto place = std::ranges::lower_bound(branches, word[shared], {}, &Branch::c);
    if (place == branches.end() || place->c != word[shared])
      place = branches.insert(place, {word[shared], result});
    place->rest = result;
    result = trie(branches, path[shared]->nullable);
  }
  return result;
}

}  // namespace mw
