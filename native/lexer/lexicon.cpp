#include "lexer/lexicon.hpp"

#include <numeric>
#include <queue>

namespace mw {
namespace {

using Boundaries = std::vector<u64>;

// Up to this many boundaries can each be a promise.
constexpr size_t kFewBoundaries = 24;

bool holds(const Boundaries& set, u32 member) { return set[member / 64] >> member % 64 & 1; }
void put(Boundaries& set, u32 member) { set[member / 64] |= u64(1) << member % 64; }

bool overlap(const Boundaries& a, const Boundaries& b) {
  return !std::ranges::equal(a, b, [](u64 x, u64 y) { return !(x & y); });
}

template <class Visit>
void each_member(const Boundaries& set, Visit visit) {
  for (size_t i = 0; i < set.size(); ++i)
    for (u64 word = set[i]; word; word &= word - 1) visit(u32(i * 64 + std::countr_zero(word)));
}

}  // namespace

Lexicon::Lexicon(const Patterns& patterns, ScanGraph graph, std::vector<std::vector<u32>> gaps, bool is_whole,
                 u32 ordinal, Arena& arena, Work& work, TermStore& terms)
    : arena_(arena),
      work_(work),
      terms_(terms),
      graph_(std::move(graph)),
      symbols_(patterns.symbols()),
      segments_(patterns.segments()),
      gaps_(std::move(gaps)) {
  // The hash names splits in the cache that grammars share, so it covers all that a term's meaning rests on.
  hash_ = hash_.with(u32(Term::Kind::Scan), ordinal);
  for (auto [last, symbol] : segments_) hash_ = hash_.with(last, symbol);
  for (const auto& [steps, ending] : graph_.scans) {
    hash_ = hash_.with(u32(steps.size()), ending);
    for (auto [symbol, scan] : steps) hash_ = hash_.with(symbol, scan);
    bytes_ += steps.size() * (sizeof(ScanGraph::Step) + gaps_.size() * sizeof(Arc));
  }
  ByteSet first;
  for (const ScanGraph::Between& between : graph_.boundaries)
    for (u32 start : between.starts)
      for (auto step : graph_.scans[start].steps) first |= symbols_[step.symbol].leads;
  for (const ScanGraph::Between& between : graph_.boundaries) {
    ByteSet next = between.may_end && !is_whole ? ByteSet::range(0, 255) : between.next & first;
    boundaries_.push_back({this, u32(boundaries_.size()), between.may_end, next});
  }
  endings_ = reachable(arcs_into({}));
  for (const std::vector<u32>& lexemes : gaps_)
    reach_.push_back(reachable(arcs_.emplace_back(arcs_into(lexemes))));
  bytes_ += endings_.size() * (gaps_.size() + 1) * (2 * sizeof(Bits) + endings_[0].size() * sizeof(u64));
  std::vector<u32> all(graph_.boundaries[0].starts.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<Bits> onward = reachable(arcs_into(all));
  live_ = free_ = Bits(endings_[0].size());
  for (const Boundary& boundary : boundaries_)
    if (boundary.may_end) put(free_, boundary.number);
  for (const Boundary& boundary : boundaries_)
    if (overlap(onward[vertex_of(boundary.number)], free_)) put(live_, boundary.number);
  separator_ = most_reachable();
}

bool Lexicon::can_follow(u32 boundary, u32 lexeme) const {
  return overlap(endings_[graph_.boundaries[boundary].starts[lexeme]], live_);
}

// A lexeme that can follow nothing is merely dead.
bool Lexicon::is_awkward(u32 lexeme) const {
  auto is_followed = [&](const Boundary& boundary) { return can_follow(boundary.number, lexeme); };
  return !can_follow(separator_, lexeme) && std::ranges::any_of(boundaries_, is_followed);
}

// Among equals, the one that most lexemes can follow. Any choice is right; a poor one makes more promises.
u32 Lexicon::most_reachable() const {
  std::vector<std::pair<u32, u32>> scores(boundaries_.size());
  for (u32 boundary = 0; boundary < boundaries_.size(); ++boundary) {
    work_.spend(boundaries_.size() * gaps_.size() / 16);
    for (const std::vector<Bits>& reach : reach_)
      each_member(reach[vertex_of(boundary)],
                  [&](u32 target) { scores[target].first += boundaries_[target].may_end; });
    for (u32 lexeme = 0; lexeme < graph_.boundaries[boundary].starts.size(); ++lexeme)
      scores[boundary].second += can_follow(boundary, lexeme);
  }
  // A boundary that few lexemes can follow, such as the end of a comment, separates nothing.
  u32 most = std::ranges::max(scores, {}, &std::pair<u32, u32>::second).second;
  for (auto& [sources, followers] : scores) sources *= followers * 2 > most;
  return u32(std::ranges::max_element(scores) - scores.begin());
}

// A boundary leads on only into `lexemes`.
std::vector<std::vector<Lexicon::Arc>> Lexicon::arcs_into(const std::vector<u32>& lexemes) {
  std::vector<std::vector<Arc>> arcs(vertex_of(u32(boundaries_.size())));
  for (u32 from = 0; from < graph_.scans.size(); ++from) {
    const auto& [steps, ending] = graph_.scans[from];
    work_.spend(1 + steps.size() / 8);
    // Symbols come in the order of their length, so the first arc between two scans is the cheapest.
    for (auto [symbol, to] : steps)
      if (arcs[to].empty() || arcs[to].back().from != from)
        arcs[to].push_back({from, utf8_size(symbols_[symbol].sample)});
    if (ending != kNever) arcs[vertex_of(ending)].push_back({from, 0});
  }
  for (u32 boundary = 0; boundary < boundaries_.size(); ++boundary)
    for (u32 lexeme : lexemes)
      arcs[graph_.boundaries[boundary].starts[lexeme]].push_back({vertex_of(boundary), 0});
  return arcs;
}

// A set has a bit to spare after the boundaries', which stands for kFree among promises.
std::vector<Lexicon::Bits> Lexicon::reachable(const std::vector<std::vector<Arc>>& arcs) {
  work_.spend(arcs.size() * (boundaries_.size() / 64 + 1));
  std::vector<Bits> reach(arcs.size(), Bits(boundaries_.size() / 64 + 1));
  for (u32 boundary = 0; boundary < boundaries_.size(); ++boundary) {
    put(reach[vertex_of(boundary)], boundary);
    for (std::vector<u32> pending{vertex_of(boundary)}; !pending.empty();) {
      const std::vector<Arc>& into = arcs[pending.back()];
      pending.pop_back();
      work_.spend(1 + into.size() / 8);
      for (auto [from, bytes] : into)
        if (!holds(reach[from], boundary)) put(reach[from], boundary), pending.push_back(from);
    }
  }
  return reach;
}

void Lexicon::add_promises(Unit unit, u32 boundary, Bits& promises) const {
  const Bits& reach = reach_[unit.gap][graph_.boundaries[boundary].starts[unit.lexeme]];
  work_.spend(reach.size() / 4);
  for (size_t i = 0; i < reach.size(); ++i)
    promises[i] |= reach[i] & (unit.is_exact ? live_ : hard_[unit.gap])[i];
  if (!unit.is_exact && overlap(reach, free_)) put(promises, u32(boundaries_.size()));
}

void Lexicon::find_free(const std::vector<Unit>& units) {
  const Bits none(endings_[0].size());
  // For each gap, the boundaries that can come up in it.
  std::vector<Bits> met(gaps_.size(), none);
  for (Unit unit : units)
    for (const ScanGraph::Between& between : graph_.boundaries)
      for (u32 lexeme : unit.lexeme == kNever ? std::span<const u32>(gaps_[unit.gap])
                                              : std::span<const u32>(&unit.lexeme, 1))
        for (size_t i = 0; i < none.size(); ++i)
          met[unit.gap][i] |= reach_[unit.gap][between.starts[lexeme]][i];
  Bits all = free_;
  shrink_free(units, met, false);
  each_member(free_, [&](u32 boundary) { model_ = boundary; });
  if (holds(free_, separator_) || !boundaries_[separator_].may_end || boundaries_.size() <= kFewBoundaries)
    return;
  free_ = all;
  model_ = separator_;
  shrink_free(units, met, true);
}

// A greatest fixed point: a boundary stops being free if some terminal does less after it than after a soft
// one, or if `narrow`, than after the separator. Even with none left the promises are right.
void Lexicon::shrink_free(const std::vector<Unit>& units, const std::vector<Bits>& met, bool narrow) {
  const Bits none(free_.size());
  for (bool changed = true; changed;) {
    Bits soft = free_;
    hard_.assign(gaps_.size(), none);
    for (u32 gap = 0; gap < gaps_.size(); ++gap)
      each_member(met[gap], [&](u32 boundary) {
        if (holds(live_, boundary))
          put(overlap(reach_[gap][vertex_of(boundary)], free_) ? soft : hard_[gap], boundary);
      });
    Bits kept = free_, needed, own;
    for (Unit unit : units) {
      if (unit.lexeme == kNever || is_awkward(unit.lexeme)) continue;
      work_.spend(1 + boundaries_.size() / 4);
      needed = none;
      each_member(soft, [&](u32 boundary) {
        if (!narrow || boundary == separator_) add_promises(unit, boundary, needed);
      });
      each_member(free_, [&](u32 boundary) {
        add_promises(unit, boundary, own = none);
        if (!std::ranges::equal(needed, own, [](u64 some, u64 all) { return !(some & ~all); }))
          kept[boundary / 64] &= ~(u64(1) << boundary % 64);
      });
    }
    changed = std::exchange(free_, kept) != kept;
  }
}

std::vector<u32> Lexicon::promises(Unit unit, u32 before) const {
  u32 boundary = before == kFresh ? ScanGraph::kStart : before == kFree ? model_ : before - kFree - 1;
  if (before == kFree && is_awkward(unit.lexeme)) return {};
  Bits found(free_.size());
  if (unit.lexeme != kNever) add_promises(unit, boundary, found);
  if (unit.lexeme == kNever)
    for (u32 lexeme : gaps_[unit.gap]) add_promises({lexeme, unit.gap, unit.is_exact}, boundary, found);
  std::vector<u32> promises;
  each_member(found, [&](u32 member) {
    promises.push_back(member == boundaries_.size() ? kFree : kFree + 1 + member);
  });
  return promises;
}

// Dijkstra's search, backwards from the boundaries that keep the promise.
u32 Lexicon::goal_for(u32 gap, u32 promise) {
  u64 key = u64(gap) << 32 | promise;
  if (auto known = goal_numbers_.find(key); known != goal_numbers_.end()) return known->second;
  work_.spend(arcs_[gap].size() / 4);
  Goal goal{hash_, std::vector<u32>(arcs_[gap].size(), kNever), TermList(graph_.scans.size()), gap};
  std::priority_queue<std::pair<u32, u32>, std::vector<std::pair<u32, u32>>, std::greater<>> queue;
  for (u32 boundary = 0; boundary < boundaries_.size(); ++boundary)
    if (promise == kFree ? holds(free_, boundary) : promise == kFree + 1 + boundary)
      queue.emplace(goal.costs[vertex_of(boundary)] = 0, vertex_of(boundary));
  while (!queue.empty()) {
    auto [cost, vertex] = queue.top();
    queue.pop();
    if (cost > goal.costs[vertex]) continue;
    work_.spend(1 + arcs_[gap][vertex].size() / 8);
    for (auto [from, bytes] : arcs_[gap][vertex])
      if (cost + bytes < goal.costs[from]) queue.emplace(goal.costs[from] = cost + bytes, from);
  }
  for (u32 cost : goal.costs) goal.hash = goal.hash.with(cost);
  bytes_ += goal.costs.size() * (sizeof(u32) + sizeof(Term*));
  goal.hash = goal.hash.with(key);
  goals_.push_back(std::move(goal));
  return goal_numbers_[key] = u32(goals_.size() - 1);
}

Term* Lexicon::make_term(const Scan& scan, Hash hash) {
  work_.spend(2);
  Term* term = arena_.make<Term>();
  term->kind = Term::Kind::Scan;
  term->hash = hash;
  term->scan = &(*arena_.make<Scan>() = scan);
  term->chars = 1;
  term->reach = kNever;
  return term;
}

const Term* Lexicon::term_of(u32 number, u32 goal_number) {
  Goal& goal = goals_[goal_number];
  if (goal.costs[number] == kNever) return terms_.nothing;
  if (goal.terms[number]) return goal.terms[number];
  const auto& [steps, ending] = graph_.scans[number];
  Scan scan{this, number, goal_number, false, false, nullptr, kNever, {}};
  u32 endings = 0;
  each_member(endings_[number], [&](u32 boundary) {
    if (goal.costs[vertex_of(boundary)] == kNever) return;
    scan.has_one_boundary = ++endings == 1;
    scan.boundary = scan.has_one_boundary ? &boundaries_[boundary] : nullptr;
    scan.follow |= boundaries_[boundary].next;
  });
  bool may_end = ending != kNever && goal.costs[vertex_of(ending)] != kNever;
  if (may_end) scan.boundary = &boundaries_[ending];
  ByteSet first;
  for (auto [symbol, next] : steps) {
    if (goal.costs[next] == kNever) continue;
    first |= symbols_[symbol].leads;
    scan.onward_cost = std::min(scan.onward_cost, goal.costs[next] + utf8_size(symbols_[symbol].sample));
  }
  Term* term = make_term(scan, goal.hash.with(number));
  term->first = first;
  term->nullable = may_end;
  term->chars = !may_end;
  term->cost = goal.costs[number];
  return goal.terms[number] = term;
}

const Term* Lexicon::term(Unit unit, u32 before, u32 promise) {
  u32 goal = goal_for(unit.gap, promise);
  if (before == kFresh) return term_of(graph_.boundaries[ScanGraph::kStart].starts[unit.lexeme], goal);
  u32 cost = 1;
  ByteSet first;
  for (u32 boundary = 0, last = kNever; boundary < boundaries_.size(); ++boundary) {
    u32 start = graph_.boundaries[boundary].starts[unit.lexeme];
    if (before == kFree ? holds(free_, boundary) : before == kFree + 1 + boundary)
      cost = std::max(cost, goals_[goal].costs[start]);
    if (std::exchange(last, start) != start) first |= term_of(start, goal)->first;
  }
  work_.spend(boundaries_.size() / 8);
  if (cost == kNever || !first.any()) return terms_.nothing;
  Hash hash = goals_[goal].hash.with(unit.lexeme, cost).with(kNever);
  if (const Term* known = stand_ins_.find(hash)) return known;
  Term* term = make_term({this, unit.lexeme, goal, true, false, nullptr, kNever, {}}, hash);
  term->first = first;
  term->cost = cost;
  return stand_ins_.insert(hash, term);
}

const Term* Lexicon::begin(const Scan& stand_in, const Boundary& boundary) {
  return term_of(graph_.boundaries[boundary.number].starts[stand_in.number], stand_in.goal);
}

const Term* Lexicon::adopt(const Term& term) {
  const Scan& scan = *term.scan;
  bool is_ours =
      !scan.is_stand_in && scan.goal < goals_.size() && goals_[scan.goal].hash.with(scan.number) == term.hash;
  return is_ours ? term_of(scan.number, scan.goal) : nullptr;
}

const Term* Lexicon::derive(const Scan& scan, u32 c) {
  if (scan.is_stand_in) return terms_.nothing;
  u32 symbol = std::ranges::lower_bound(segments_, c, {}, &Alphabet::Segment::last)->sample;
  const std::vector<ScanGraph::Step>& steps = graph_.scans[scan.number].steps;
  auto step = std::ranges::lower_bound(steps, symbol, {}, &ScanGraph::Step::symbol);
  return step != steps.end() && step->symbol == symbol ? term_of(step->scan, scan.goal) : terms_.nothing;
}

// Symbols that lead to the same scan share a sample, and neighbouring segments with one sample are joined.
const Alphabet* Lexicon::alphabet(const Scan& scan) {
  work_.spend(1 + segments_.size() / 16);
  std::vector<u32> next(symbols_.size(), ScanGraph::kDead), samples, targets;
  if (!scan.is_stand_in)
    for (auto [symbol, target] : graph_.scans[scan.number].steps) next[symbol] = target;
  std::vector<Alphabet::Segment> segments;
  for (u32 first = 0; auto [last, symbol] : segments_) {
    u32 target = symbol == kNever ? ScanGraph::kDead : next[symbol];
    size_t index = std::ranges::find(targets, target) - targets.begin();
    if (index == targets.size()) targets.push_back(target), samples.push_back(first);
    if (segments.empty() || segments.back().sample != samples[index])
      segments.push_back({last, samples[index]});
    first = (segments.back().last = last) + 1;
  }
  return &(*arena_.make<Alphabet>() = {arena_.copy(segments), arena_.copy(samples)});
}

}  // namespace mw
