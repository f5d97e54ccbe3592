// Finds the shortest match of an intersection or a scope, or that it has none.
//
// For other terms that follows from the operands. But [a-z]+ and [0-9]+ each match something while their
// intersection does not, and a mask that allowed a way into it would lead the output into a dead end.
#include <map>
#include <queue>
#include <unordered_map>

#include "terms/substrings.hpp"
#include "terms/terms.hpp"

namespace mw {
namespace {

// Records the result of a search. The cost is that of the widest characters, not of the match that was found.
// Which match is found depends on earlier searches, and the splits that grammars share must agree on costs.
void settle(const Term* term, u32 chars) {
  MW_ASSERT(!term->searched || term->chars == chars);
  term->chars = chars;
  term->cost = times(chars, kWidestChar);
  term->searched = true;
}

constexpr u32 kNotEvident = kNever - 1;

// There are 1,112,064 texts of one character, and more of any greater length. This many lists of this many
// words cannot hold them all.
constexpr u32 kFewLists = 8, kShortList = 100'000;

}  // namespace

const Term* TermStore::searched(const Term* term) {
  if (term->open) return term;
  if (!term->searched) {
    Nested nested(*this);
    if (!settle_if_evident(term)) search(term);
  }
  return term->chars == kNever ? nothing : term;
}

bool TermStore::settle_if_evident(const Term* term) {
  if (!term->nullable && settle_with_room(term)) return true;
  u32 chars = evident_chars(term);
  if (chars != kNotEvident) settle(term, chars);
  return chars != kNotEvident;
}

std::optional<u32> TermStore::known_distance(const Term* term) const {
  if (!term->inexact) return term->searched ? std::optional(term->chars) : std::nullopt;
  if (term->nullable) return 0;
  auto known = distances_.find(term);
  return known == distances_.end() ? std::nullopt : std::optional(known->second);
}

u32 TermStore::shortest(const Term* term) {
  if (!known_distance(term)) {
    Nested nested(*this);
    search(term);
  }
  return *known_distance(term);
}

// The length of the shortest match if it can be had without a search of this term, or else kNotEvident.
//
// An intersection with a length limit is a new term after every character, since the count changes. Its
// pattern alone comes back to the same few terms, which are searched once. If the pattern's shortest match is
// within the limit it is the answer, and if it is too long there is none.
u32 TermStore::evident_chars(const Term* term) {
  if (term->nullable) return 0;
  const Term* length = length_in(term);
  if (!length) return kNotEvident;
  if (term->positives == 1) {
    // The length is all that must match. A few short lists cannot rule out every text of the least length.
    auto is_short_list = [](auto* item) { return item->is_word_list() && item->size < kShortList; };
    if (term->size < kFewLists && std::ranges::all_of(term->none_of(), is_short_list))
      return std::max<u32>(length->min_count, 1);
    if (length == any_text) return kNotEvident;
  }
  const Term* pattern = without(term, length);
  if (pattern->chars > length->max_count) return kNever;
  u32 chars = shortest(pattern);
  if (chars < length->min_count)
    chars = shortest_quotation(pattern, length->min_count, work_).value_or(chars);
  return chars == kNever || chars > length->max_count ? kNever
         : chars >= length->min_count                 ? chars
                                                      : kNotEvident;
}

// A* (Hart, Nilsson and Raphael, 1968) on the graph whose nodes are terms and whose edges are derivatives.
// The estimate for an unsearched term is the lower bound in its `chars`. A searched term knows its exact
// distance, so the first live one to leave the queue ends the search.
//
// Every term on the path to it then has its shortest match too, and is settled, so the next characters along
// that path need no search. If the queue runs out, all the terms that were visited match nothing.
void TermStore::search(const Term* start) {
  struct Visit {
    u32 steps;
    const Term* from;
  };
  struct Candidate {
    u32 estimate, steps;
    const Term* term;
    // The queue gives the least estimate first and, among equals, the term that is furthest along.
    bool operator<(const Candidate& other) const {
      if (estimate == other.estimate && steps == other.steps) return comes_before(other.term, term);
      return std::pair(other.estimate, steps) < std::pair(estimate, other.steps);
    }
  };
  std::unordered_map<const Term*, Visit> visits{{start, {0, nullptr}}};
  std::priority_queue<Candidate> queue;
  queue.push({start->chars, 0, start});
  auto note_size = [&] { largest_search = std::max(largest_search, visits.size()); };
  while (!queue.empty()) {
    auto [estimate, steps, term] = queue.top();
    queue.pop();
    if (steps > visits[term].steps) continue;
    if (std::optional<u32> distance = known_distance(term)) {
      if (*distance == kNever) continue;
      for (u32 chars = *distance; (term = visits[term].from);) {
        chars = plus(chars, 1);
        if (term->inexact)
          distances_[term] = chars;
        else
          settle(term, chars);
      }
      return note_size();
    }
    if (visits.size() > max_states_) note_size(), throw LimitError("max_states", max_states_);
    for (u32 c : alphabet(term).samples) {
      if (!term->first.has(lead_byte(c))) continue;
      work_.spend();
      const Term* next = term->searched ? derive(term, c) : derive_unsearched(term, c);
      if (!next->searched) settle_if_evident(next);
      if (next->chars == kNever) continue;
      auto [visit, fresh] = visits.try_emplace(next, Visit{kNever, nullptr});
      if (steps + 1 >= visit->second.steps) continue;
      visit->second = {steps + 1, term};
      queue.push(
          {plus(steps + 1, known_distance(next).value_or(std::max<u32>(next->chars, 1))), steps + 1, next});
    }
  }
  for (auto& [term, visit] : visits) settle(term, kNever);
  note_size();
}

// Goes one length at a time. `ways` says how many texts of the current length lead to each derivative.
std::pair<u32, u32> TermStore::count_matches(const Term* term, u32 wanted) {
  using Ways = std::map<const Term*, u64, decltype([](auto* a, auto* b) { return comes_before(a, b); })>;
  Ways ways{{term, 1}};
  u64 found = 0;
  u32 longest = 0;
  for (u32 length = 0; !ways.empty(); ++length) {
    for (auto [rest, count] : ways)
      if (rest->nullable) found += count, longest = length;
    if (found >= wanted) break;
    Ways next_ways;
    for (auto& way : ways) {
      each_derivative(way.first, 0, kMaxChar, [&](u32 first, u32 last, const Term* next) {
        work_.spend();
        if (next == nothing) return;
        next_ways[next] = std::min<u64>(next_ways[next] + way.second * (last - first + 1), wanted);
      });
    }
    ways.swap(next_ways);
  }
  return {longest, u32(std::min<u64>(found, wanted))};
}

}  // namespace mw
