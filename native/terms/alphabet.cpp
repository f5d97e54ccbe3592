// Finds the few characters that are worth trying on a term, out of more than a million.
//
// Only the atoms at the front of a term look at the next character. Characters that all of those atoms treat
// alike have the same derivative. These are the derivative classes of Owens, Reppy and Turon. It takes a
// binary search in each atom for each segment.
#include <unordered_map>

#include "terms/terms.hpp"

namespace mw {

using Kind = Term::Kind;

// The classes and word lists that the next character can be tested against.
TermList TermStore::front_atoms(const Term* start) {
  TermList atoms, pending{start};
  ++round_;
  while (!pending.empty()) {
    const Term* term = pending.back();
    pending.pop_back();
    if (std::exchange(term->visited, round_) == round_) continue;
    work_.spend();
    if (term->is_atom()) {
      atoms.push_back(term);
    } else if (term->kind == Kind::Cat) {
      pending.push_back(term->left);
      if (term->left->nullable) pending.push_back(term->right);
    } else {
      if (term->left) pending.push_back(term->left);
      pending.insert(pending.end(), term->items().begin(), term->items().end());
    }
  }
  std::ranges::sort(atoms);
  return atoms;
}

// Sweeps the characters upwards, cutting wherever some atom may change its answer. The signature of a segment
// says which atoms take it, and segments with one signature share a sample. So a class such as \w, with its
// hundreds of ranges, needs one derivative for all of them.
const Alphabet& TermStore::alphabet(const Term* term) {
  if (term->alphabet) return *term->alphabet;
  if (term->kind == Kind::Scan) return *(term->alphabet = term->scan->scanner->alphabet(*term->scan));
  TermList atoms = front_atoms(term);
  // Terms with the same atoms in front, such as a repeat at each of its counts, share an alphabet. The key is
  // of addresses, and never leaves this store.
  Hash key;
  for (const Term* atom : atoms) key = key.at(atom);
  if ((term->alphabet = alphabets_.find(key))) return *term->alphabet;

  std::vector<Alphabet::Segment> segments;
  std::vector<u32> samples;
  std::unordered_map<Hash, u32, HashHasher> sample_of;
  for (u32 c = 0, cut; c <= kMaxChar; c = cut) {
    work_.spend(1 + atoms.size() / 4);
    Hash signature;
    cut = kMaxChar + 1;
    for (const Term* atom : atoms) {
      auto [holds, end] = locate(atom, c);
      cut = std::min(cut, end);
      // Any character of a class is as good as another; each character of a word goes its own way.
      signature = signature.with(holds, holds && atom->kind != Kind::Chars ? c : 0);
    }
    auto [entry, fresh] = sample_of.try_emplace(signature, c);
    if (fresh) samples.push_back(c);
    segments.push_back({cut - 1, entry->second});
  }
  Alphabet* made = arena_.make<Alphabet>();
  *made = {arena_.copy(segments), arena_.copy(samples)};
  return *(term->alphabet = alphabets_.insert(key, made));
}

std::span<const Symbol> TermStore::symbols(const Term* term) {
  if (term->kind == Kind::Scan) return term->scan->scanner->symbols();
  const Alphabet& known = alphabet(term);
  if (!known.symbols.empty()) return known.symbols;
  work_.spend(known.segments.size() / 4);
  std::span<Symbol> symbols = arena_.array<Symbol>(known.samples.size());
  for (u32 next = 0; auto [last, sample] : known.segments) {
    u32 first = std::exchange(next, last + 1);
    Symbol& symbol = symbols[std::ranges::lower_bound(known.samples, sample) - known.samples.begin()];
    symbol.sample = sample;
    if (first < kFirstSurrogate || last > kLastSurrogate) symbol.leads |= lead_bytes(first, last);
  }
  return known.symbols = symbols;
}

// Whether `atom` can take `c`, and the next character for which that may differ.
std::pair<bool, u32> TermStore::locate(const Term* atom, u32 c) {
  using Place = std::pair<bool, u32>;
  constexpr Place kPastAll{false, kMaxChar + 1};
  auto around = [c](u32 first, u32 last) { return first > c ? Place{false, first} : Place{true, last + 1}; };
  switch (atom->kind) {
    case Kind::Chars: {
      auto range = std::ranges::lower_bound(atom->ranges(), c, {}, &CharRange::last);
      return range == atom->ranges().end() ? kPastAll : around(range->first, range->last);
    }
    case Kind::Words: {
      auto next_char = [=](const Word& word) { return word.chars[atom->passed_chars]; };
      auto words = atom->unfinished_words();
      auto word = std::ranges::lower_bound(words, c, {}, next_char);
      return word == words.end() ? kPastAll : around(next_char(*word), next_char(*word));
    }
    case Kind::Trie: {
      auto branch = std::ranges::lower_bound(atom->branches(), c, {}, &Branch::c);
      return branch == atom->branches().end() ? kPastAll : around(branch->c, branch->c);
    }
    case Kind::Substrings: {
      auto next_char = [=](const auto& edge) { return atom->next_char(edge); };
      auto edges = atom->edges();
      auto edge = std::ranges::lower_bound(edges, c, {}, next_char);
      return edge == edges.end() ? kPastAll : around(next_char(*edge), next_char(*edge));
    }
    default:  // a multiple
      return c > '9' ? kPastAll : around(std::max<u32>(c, '.'), std::max<u32>(c, '.'));
  }
}

}  // namespace mw
