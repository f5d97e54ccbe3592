#include "lexer/threads.hpp"

#include <set>

namespace mw {

Threads::Threads(const Patterns& patterns, Work& work)
    : patterns_(patterns), work_(work), visits_(patterns.size()) {
  intern({});
}

u32 Threads::intern(const std::vector<u32>& words) {
  work_.spend(1 + words.size() / 4);
  Hash hash = Hash{}.with(words.size());
  for (u32 word : words) hash = hash.with(word);
  if (const u32* known = numbers_.entry(hash)) return *known;
  lists_.push_back(words);
  return numbers_.insert(hash, u32(lists_.size() - 1));
}

bool Threads::takes(u32 place, u32 symbol) const {
  const Instruction& instruction = patterns_[place];
  return instruction.kind == Instruction::Kind::Take &&
         std::ranges::binary_search(patterns_.symbols_in(instruction.other), symbol);
}

// Appends the threads that `start` leads to without taking a character, best first.
void Threads::follow(u32 start, u32 start_guard, u32 context, List& list, u32 depth) {
  if (depth > kMaxTermDepth) too_deep();
  u32 round = ++round_;
  std::set<std::pair<u32, u32>> guarded_visits;
  for (std::vector<std::pair<u32, u32>> pending{{start, start_guard}}; !pending.empty();) {
    auto [place, guard] = pending.back();
    pending.pop_back();
    work_.spend();
    // A lookahead's own round overwrites marks, so after one the set is needed.
    bool is_plain = guard == start_guard && round == round_;
    if (is_plain ? std::exchange(visits_[place], round) == round
                 : !guarded_visits.emplace(place, guard).second)
      continue;
    auto [kind, next, other, negated] = patterns_[place];
    if (kind == Instruction::Kind::Fork) {
      pending.insert(pending.end(), {{other, guard}, {next, guard}});
    } else if (kind == Instruction::Kind::Ahead) {
      List ahead;
      follow(other, kNone, context, ahead, depth + 1);
      if (guard = with_condition(guard, ahead, negated); guard != kNever) pending.emplace_back(next, guard);
    } else if (kind == Instruction::Kind::Behind) {
      if (other >= lists_[context].size()) malformed("a lookbehind holds itself");
      const List& behind = lists_[lists_[context][other]];
      if ((!behind.empty() && behind[0] == Patterns::kMatch) != negated) pending.emplace_back(next, guard);
    } else if (kind != Instruction::Kind::Fail) {
      list.insert(list.end(), {place, guard});
    }
  }
}

// Drops the threads that repeat a better one, and those that a sure match has beaten.
u32 Threads::finish(List& list, bool ordered) {
  List kept;
  kept.reserve(list.size());
  u32 round = ++round_;
  std::set<std::pair<u32, u32>> guarded;
  for (size_t i = 0; i < list.size(); i += 2) {
    u32 place = list[i], guard = list[i + 1];
    if (visits_[place] == round || (guard != kNone && !guarded.emplace(place, guard).second)) continue;
    if (guard == kNone) visits_[place] = round;
    if (place != Patterns::kMatched || (ordered && guard != kNone)) kept.insert(kept.end(), {place, guard});
    if (ordered && place <= Patterns::kMatched && guard == kNone) break;
  }
  return intern(kept);
}

// `guard`, and also that some thread of `list` matches in time, or if `negated` that none does.
u32 Threads::with_condition(u32 guard, const List& list, bool negated) {
  if (list.empty()) return negated ? guard : kNever;
  std::vector<std::pair<u32, u32>> threads;
  threads.reserve(list.size() / 2);
  for (size_t i = 0; i < list.size(); i += 2)
    threads.emplace_back(std::max(list[i], Patterns::kMatched), list[i + 1]);
  std::ranges::sort(threads);
  threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
  if (threads[0] == std::pair(Patterns::kMatched, kNone)) return negated ? kNever : guard;
  List sorted;
  sorted.reserve(list.size());
  for (auto [place, own] : threads) sorted.insert(sorted.end(), {place, own});
  return both(guard, intern({intern(sorted) * 2 + negated}));
}

u32 Threads::both(u32 guard, u32 other) {
  if (guard == kNever || other == kNever) return kNever;
  if (guard == kNone || other == kNone) return guard + other;
  std::vector<u32> conditions;
  std::ranges::set_union(lists_[guard], lists_[other], std::back_inserter(conditions));
  return intern(conditions);
}

Threads::List Threads::advance(u32 list, u32 symbol, u32 context) {
  List next;
  const List& threads = lists_[list];
  work_.spend(threads.size() / 8);
  for (size_t i = 0; i < threads.size(); i += 2) {
    u32 place = threads[i];
    if (place > Patterns::kMatched && !takes(place, symbol)) continue;
    u32 guard = step_guard(threads[i + 1], symbol, context);
    if (guard == kNever) continue;
    if (place <= Patterns::kMatched)
      next.insert(next.end(), {Patterns::kMatched, guard});
    else
      follow(patterns_[place].next, guard, context, next, 0);
  }
  return next;
}

u32 Threads::start(u32 place, u32 context, bool ordered) {
  List list;
  follow(place, kNone, context, list, 0);
  return finish(list, ordered);
}

u32 Threads::step(u32 list, u32 symbol, u32 context, bool ordered) {
  Hash key = Hash{}.with(list, symbol).with(context, ordered);
  if (const u32* known = list_steps_.entry(key)) return *known;
  List next = advance(list, symbol, context);
  return list_steps_.insert(key, finish(next, ordered));
}

u32 Threads::step_guard(u32 guard, u32 symbol, u32 context) {
  if (guard == kNone) return kNone;
  Hash key = Hash{}.with(guard, symbol).with(context);
  if (const u32* known = guard_steps_.entry(key)) return *known;
  u32 next = kNone;
  for (u32 condition : lists_[guard])
    next = with_condition(next, advance(condition / 2, symbol, context), condition % 2);
  return guard_steps_.insert(key, next);
}

bool Threads::holds_at_end(u32 guard) {
  if (auto known = at_end_.find(guard); known != at_end_.end()) return known->second;
  bool holds = true;
  for (u32 condition : lists_[guard]) {
    const List& list = lists_[condition / 2];
    bool matches = false;
    for (size_t i = 0; i < list.size(); i += 2)
      matches |= list[i] == Patterns::kMatched && holds_at_end(list[i + 1]);
    holds &= matches != bool(condition % 2);
  }
  return at_end_[guard] = holds;
}

u32 Threads::ending(u32 list, bool ordered) {
  const List& threads = lists_[list];
  List options;
  for (size_t i = 0; i < threads.size(); i += 2) {
    if (threads[i] != Patterns::kMatch) continue;
    u32 guard =
        with_condition(threads[i + 1], List(threads.begin(), threads.begin() + (ordered ? i : 0)), true);
    if (guard != kNever) options.insert(options.end(), {Patterns::kMatched, guard});
  }
  return options.size() == 2 ? options[1] : with_condition(kNone, options, false);
}

std::vector<u32> Threads::symbols_of(u32 list) const {
  std::vector<u32> symbols;
  const List& threads = lists_[list];
  for (size_t i = 0; i < threads.size(); i += 2) {
    if (threads[i] <= Patterns::kMatched) continue;
    const std::vector<u32>& more = patterns_.symbols_in(patterns_[threads[i]].other);
    work_.spend(more.size() / 16);
    symbols.insert(symbols.end(), more.begin(), more.end());
  }
  std::ranges::sort(symbols);
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

u32 Threads::step_context(u32 context, u32 symbol) {
  if (context == kNone) return kNone;
  Hash key = Hash{}.with(context, symbol);
  if (const u32* known = context_steps_.entry(key)) return *known;
  u32 next = advance_context(context, symbol);
  return context_steps_.insert(key, next);
}

// A context has a sorted set of places for each lookbehind, whose pattern is begun afresh at every character.
// An inner lookbehind is advanced before the one that asks about it.
u32 Threads::advance_context(u32 context, u32 symbol) {
  std::vector<u32> sets;
  for (u32 first : patterns_.lookbehinds()) {
    u32 inner = intern(sets);
    List list;
    follow(first, kNone, inner, list, 0);
    if (context != kNone)
      for (u32 place : lists_[lists_[context][sets.size()]])
        if (takes(place, symbol)) follow(patterns_[place].next, kNone, inner, list, 0);
    std::set<u32> places;
    for (size_t i = 0; i < list.size(); i += 2) {
      if (list[i + 1] != kNone) malformed("a lookbehind holds a lookahead");
      places.insert(list[i]);
    }
    sets.push_back(intern({places.begin(), places.end()}));
  }
  return intern(sets);
}

}  // namespace mw
