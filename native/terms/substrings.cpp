// Quotations: the runs of consecutive chunks in a text.
//
// A term is a place in the text's suffix automaton: the edges of one state that agree with the characters
// taken since that state. They are sorted, so a derivative narrows them by binary search, as for a word list.
// Where a chunk ends and a longer one goes on, as with "the" and "then", the derivative is a choice of two.
//
// Such choices die out at the next character when the chunks are characters or words. They can add up, one
// for each way to cut the output, only if some chunks can be joined to form others.
#include "terms/substrings.hpp"

#include "terms/building.hpp"

namespace mw {

using Kind = Term::Kind;

const Term* TermStore::substrings(const SuffixAutomaton& source, u32 state) {
  auto edges = source.edges_from(state);
  return edges.empty() ? empty : edge_range(source, edges, 0);
}

// The term for what is left of `edges` after `passed` characters of each, and for all that may follow them.
const Term* TermStore::edge_range(const SuffixAutomaton& source, std::span<const SuffixAutomaton::Edge> edges,
                                  u32 passed) {
  if (edges.empty()) return nothing;
  u32 first_edge = source.index_of(edges[0]), size = u32(edges.size());
  Hash hash = kind_hash(Kind::Substrings).with(source.hash()).with(first_edge, size).with(passed);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Substrings && known->first_edge == first_edge && known->size == size &&
              known->passed_chars == passed);
    return known;
  }
  Term* term = make(Kind::Substrings, hash);
  work_.spend(size / 32);
  term->source = &source;
  term->first_edge = first_edge;
  term->size = size;
  term->passed_chars = passed;
  term->nullable = passed == 0;
  term->chars = term->nullable ? 0 : kNever;
  for (const auto& edge : edges) {
    Text rest = source.text_of(edge).subspan(passed);
    term->first.add(lead_byte(rest[0]));
    term->chars = std::min(term->chars, u32(rest.size()));
  }
  // Adding up the true costs at each step would take quadratic time in a long chunk.
  term->cost = times(term->chars, kWidestChar);
  term->reach = source.longest_chunk();
  return publish(term);
}

const Term* TermStore::derive_substrings(const Term* term, u32 c) {
  const SuffixAutomaton& source = *term->source;
  auto next_char = [&](const auto& edge) { return term->next_char(edge); };
  std::span edges(std::ranges::lower_bound(term->edges(), c, {}, next_char),
                  std::ranges::upper_bound(term->edges(), c, {}, next_char));
  u32 passed = term->passed_chars + 1;
  if (edges.empty() || source.text_of(edges[0]).size() > passed) return edge_range(source, edges, passed);
  return alt(substrings(source, edges[0].target), edge_range(source, edges.subspan(1), passed));
}

// A first mask asks this for thousands of tokens, so it goes depth first along the automaton's own edges, and
// makes no term. It ends at the first run of exactly `least` characters, which is seldom far to seek.
std::optional<u32> shortest_quotation(const Term* term, u32 least, Work& work) {
  auto choices = term->kind == Kind::Alt ? term->items() : std::span<const Term* const>(&term, 1);
  auto is_quotation = [](auto* item) { return item->kind == Kind::Substrings || item->kind == Kind::Empty; };
  if (!std::ranges::all_of(choices, is_quotation)) return {};

  struct Step {
    std::span<const SuffixAutomaton::Edge> untried;
    u64 length;  // from the start of the first chunk
  };
  constexpr u32 kEdgesPerStepOfWork = 8;
  std::vector<Step> path;
  u32 shortest = kNever, tried = 0;
  for (const Term* choice : choices) {
    if (choice->kind == Kind::Empty) continue;
    const SuffixAutomaton& source = *choice->source;
    path.push_back({choice->edges(), 0});
    while (!path.empty()) {
      if (++tried % kEdgesPerStepOfWork == 0) work.spend();
      SuffixAutomaton::Edge edge = path.back().untried.front();
      u64 length = path.back().length + source.text_of(edge).size();
      path.back().untried = path.back().untried.subspan(1);
      if (path.back().untried.empty()) path.pop_back();
      u64 chars = length - choice->passed_chars;
      if (chars == least) return least;
      if (chars > least)
        shortest = u32(std::min<u64>(shortest, chars));
      else if (auto next = source.edges_from(edge.target); !next.empty())
        path.push_back({next, length});
    }
  }
  return shortest;
}

}  // namespace mw
