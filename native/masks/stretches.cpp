#include "masks/stretches.hpp"

#include <unordered_map>

namespace mw {
namespace {

constexpr ByteSet kAnyByte = ByteSet::range(0, 255);

// Few tokens have more characters than this, so looking further would cost more than walking them. A lexer's
// steps are cheap enough to follow to the end of the longest token.
constexpr u32 kMaxLevels = 18;
// Each term that is reached costs its derivatives. This ends the search of a pattern whose terms multiply;
// the stretch is then only shorter. A lexer's are made already, and a name has one for each letter of a
// keyword.
constexpr size_t kMaxTerms = 96, kMaxScans = 1024;

// A class is worth having only if it holds the letters that most tokens are made of. The first of these that
// the term takes stands for them: common Latin letters in both cases, a Chinese character and a Cyrillic
// letter.
constexpr u32 kProbes[] = {'e', 't', 'a', 'E', 'A', 0x5000, 0x430};

u32 letters(const ByteSet& bytes) { return (bytes & ByteSet::range('a', 'z')).count(); }

// The lead bytes all of whose characters are in `chars`.
ByteSet whole_leads(TermStore& terms, const Term* chars) {
  ByteSet leads = chars->first;
  for (const Symbol& symbol : terms.symbols(chars))
    if (terms.derive(chars, symbol.sample) == terms.nothing) leads -= symbol.leads;
  return leads;
}

// The usual case needs no search: a repeated class, alone or before something that cannot begin with it.
bool find_plain_stretch(TermStore& terms, const Term* term, const ByteSet& candidates, Stretch& stretch) {
  bool joined = term->kind == Term::Kind::Cat;
  const Term *loop = joined ? term->left : term, *rest = joined ? term->right : terms.empty;
  if (!loop->is_class_repeat() || (joined && !loop->first.meets(kLetterLeads))) return false;
  stretch.leads = whole_leads(terms, loop->left) & candidates;
  stretch.length = loop->max_count;
  stretch.exact = !stretch.leads.meets(rest->first);
  stretch.beyond = loop->first | rest->first;
  stretch.farthest = term->cost;
  if (rest->nullable) stretch.follow = kAnyByte;
  return stretch.exact;
}

// Starts with every character that the term begins with as the class, and follows the class through the
// term's derivatives, one character further at each level. A character that does worse than the probe is
// dropped from the class; what was shown for the larger class still holds for the smaller. If a level brings
// no new term, the stretch has no end.
//
// If `strict`, the class keeps only the characters that lead to the very term that the probe leads to.
Stretch explore(TermStore& terms, const Term* term, const ByteSet& candidates, bool strict, u32 max_levels) {
  Stretch stretch;
  auto probe = std::ranges::find_if(kProbes, [&](u32 c) { return terms.derive(term, c) != terms.nothing; });
  if (probe == std::end(kProbes)) return stretch;
  stretch.leads = term->first & candidates;
  auto takes_probe = [&](const Term* from) { return terms.derive(from, *probe) != terms.nothing; };

  // Breadth first: `seen[level..]` are the terms first reached after `stretch.length` characters.
  TermList seen{term};
  std::unordered_map<const Term*, size_t> place_of{{term, 0}};
  size_t max_terms = term->kind == Term::Kind::Scan ? kMaxScans : kMaxTerms;
  bool looped = false;
  for (size_t level = 0;; ++stretch.length) {
    size_t end = seen.size();
    if (level == end) {
      stretch.length = kUnbounded;
      stretch.exact = true;
      break;
    }
    size_t takers = std::count_if(seen.begin() + level, seen.end(), takes_probe);
    // The probe goes no further from any term. Without the characters that do, no longer text of the class
    // lives.
    if (takers == 0 && !looped) {
      for (size_t i = level; i < end; ++i) stretch.leads -= seen[i]->first;
      stretch.exact = true;
    }
    if (takers < end - level || stretch.length == max_levels || end > max_terms) break;
    for (; level < end; ++level) {
      const Term *from = seen[level], *model = terms.derive(from, *probe);
      const Term* last_kept = nullptr;
      for (const auto& [sample, leads] : terms.symbols(from)) {
        if (!leads.meets(stretch.leads)) continue;
        const Term* next = terms.derive(from, sample);
        if (next == last_kept) continue;
        // A character that leads somewhere narrower than the probe does would cut the stretch short.
        if (next == terms.nothing || (strict && next != model) ||
            !(model->first & stretch.leads).within(next->first) || takes_probe(next) != takes_probe(model)) {
          stretch.leads -= leads;
        } else if (auto [known, is_new] = place_of.try_emplace(last_kept = next, seen.size()); is_new) {
          seen.push_back(next);
        } else {
          looped |= known->second < end;
        }
      }
    }
  }
  for (const Term* reached : seen) {
    stretch.beyond |= reached->first;
    stretch.farthest = std::max(stretch.farthest, reached->cost);
    if (reached->nullable)
      stretch.follow |= reached->kind == Term::Kind::Scan ? reached->scan->boundary->next : kAnyByte;
  }
  return stretch;
}

Stretch search_stretch(TermStore& terms, const Term* term, const ByteSet& candidates, u32 max_levels) {
  if (Stretch stretch; find_plain_stretch(terms, term, candidates, stretch)) return stretch;
  if (u32 cost = terms.cost_from_anywhere(term); cost != kNever && term->kind == Term::Kind::Meet)
    return {candidates, kLeadBytes, kUnbounded, cost, true, kAnyByte};
  if (term->universal && term->reach != kNever)
    return {candidates, kLeadBytes, kUnbounded, times(term->reach, kWidestChar), true, kAnyByte};
  // Where a pattern matches all along a stretch, a length limit beside it only cuts the stretch off.
  if (const Term* length = terms.length_in(term); length && length->max_count != kUnbounded) {
    const Term* pattern = terms.without(term, length);
    if (u32 cost = terms.cost_from_anywhere(pattern); pattern->inexact && cost < length->max_count)
      return {candidates, kLeadBytes, length->max_count - cost, plus(cost, length->min_count),
              false,      kAnyByte};
    Stretch stretch = explore(terms, pattern, candidates, true, max_levels);
    if (stretch.length == kUnbounded && stretch.farthest == 0 &&
        letters(stretch.leads) == letters(term->first)) {
      stretch.length = length->max_count;
      stretch.farthest = times(length->min_count, kWidestChar);
      return stretch;
    }
  }
  // In text without "<tag", it is better to give up the bracket than the letter that would complete it.
  Stretch loose = explore(terms, term, candidates, false, max_levels);
  if (letters(loose.leads) == letters(term->first)) return loose;
  Stretch strict = explore(terms, term, candidates, true, max_levels);
  return letters(strict.leads) > letters(loose.leads) ? strict : loose;
}

}  // namespace

// A name is split again after each mark that a token can begin with, so a lexer's stretches are kept.
Stretch find_stretch(TermStore& terms, const Term* term, const ByteSet& candidates, u32 longest_token) {
  if (term->kind != Term::Kind::Scan) return search_stretch(terms, term, candidates, kMaxLevels);
  MW_ASSERT(candidates == kLeadBytes);
  if (!term->scan->stretch)
    term->scan->stretch = terms.keep(search_stretch(terms, term, candidates, longest_token));
  return *term->scan->stretch;
}

}  // namespace mw
