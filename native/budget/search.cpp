#include "budget/search.hpp"

#include <queue>
#include <unordered_set>

#include "budget/moves.hpp"

namespace mw {
namespace {

constexpr size_t kMaxExpansions = 256, kMaxImprovingExpansions = 24;
// In nodes of the trie. Past the second, a mask leaves out the tokens that would need another search.
constexpr u64 kEffortPerSearch = 2'000'000, kEffortPerMask = 4'000'000;
// What a search counts for, however few tokens there are.
constexpr u64 kEffortPerExpansion = 200;

// The tokens of the mask that are not `known`, unless they are so many that a walk of the trie is quicker.
std::optional<std::vector<u32>> few_other_tokens(const Mask& mask, const TokenBits& known) {
  if (known.empty()) return {};
  TokenBits bits(known.size());
  mask.write(bits.data(), bits.size());
  remove_bits(bits.data(), known.data(), bits.size());
  return list_if_few(bits, 2 * bits.size());
}

}  // namespace

const Ending* Search::ending_of(State* state, u32 tokens) {
  return states_.graph.is_context_free ? endings_.of_state(state, tokens) : shortest_ending(state);
}

// Ways to the end soon join, so most of one is known from another.
const Ending* Search::shortest_ending(State* state) {
  if (endings_.is_hopeless(state->cost, kNever)) return &kNoEnding;
  std::vector<std::pair<State*, u32>> way;
  const Ending* ending = nullptr;
  while (!(ending = state->doubtful    ? &kUnsure
                    : state->accepting ? &kFinished
                                       : shortest_.find(Hash{}.at(state)))) {
    states_.work.spend();
    Move move = cheapest_move(states_, state);
    if (move.byte >= 0 && avoided_.has(u8(move.byte))) {
      // After a text that no token could have written, a detour may lead round in a circle.
      if (std::ranges::count(way, state, &std::pair<State*, u32>::first)) return &kNoEnding;
      move.byte = cheapest_byte_without(avoided_, states_, state);
    }
    if (move.byte < 0 && !move.token_head) return &kNoEnding;
    u32 symbol = move.byte >= 0 ? u32(move.byte) : kFirstToken + move.token_head->tokens->example;
    way.emplace_back(state, symbol);
    state = move.byte >= 0 ? states_.step(state, u8(symbol)) : exactly_after(state, symbol - kFirstToken);
  }
  for (size_t i = way.size(); i--;)
    ending = shortest_.insert(Hash{}.at(way[i].first), counter_.prepend({&way[i].second, 1}, ending, arena_));
  return ending;
}

State* Search::after_forgetting(State* state, u32 token) {
  state = states_.without_captures(state);
  for (char byte : counter_.vocabulary.texts()[token])
    state = states_.without_captures(states_.step(state, u8(byte)));
  return state;
}

// A summary of the bytes that do not lead from `state` back to itself.
u64 Search::leaving_bytes(State* state) {
  if (auto known = leaving_.find(state); known != leaving_.end()) return known->second;
  ByteSet leaving = ByteSet::range(0, 255);
  for (u8 byte = 0; byte < 0x80; ++byte)
    if (states_.step(state, byte) == state) leaving -= ByteSet::range(byte, byte);
  return leaving_[state] = summary_of(leaving);
}

// Calls visit(tokens, state after each of them). `leaving` is leaving_bytes(state), or all ones.
template <class Visit>
void Search::walk(u32 node, State* state, u64 leaving, Visit& visit) {
  const Trie& trie = counter_.vocabulary.trie();
  trie.each_child(trie[node], state->first, [&](u32 index, u8 byte) {
    ++effort_;
    State* next = states_.step(state, byte);
    if (next != state) next = states_.without_captures(next);
    if (next == states_.dead) return;
    const TrieNode& child = trie[index];
    if (next == state && leaving == ~u64(0) && child.weight > 1) leaving = leaving_bytes(state);
    if (next->doubtful || (next == state && !(child.below & leaving)))
      return visit(trie.subtree(child), next);
    if (child.own) visit(trie.own(child), next);
    if (child.child_count) walk(index, next, next == state ? leaving : ~u64(0), visit);
  });
}

// Calls visit(token, state after it) for the permitted tokens. The state has forgotten the text of its keys,
// and takes no account of caps. It is null for a token that has to be stepped exactly.
template <class Visit>
void Search::each_successor(State* state, Visit visit) {
  auto is_named = [&](u32 token) {
    return state->wants_token && std::ranges::any_of(state->items, [&](const Item& item) {
             return item.head->tokens && item.head->tokens->has(token);
           });
  };
  auto by_text = [&](std::span<const Tail> tokens, State* next) {
    for (Tail tail : tokens)
      if (counter_.permits(tail.token) && !is_named(tail.token))
        visit(tail.token, next->doubtful ? nullptr : next);
  };
  u64 effort_before = effort_;
  walk(Trie::kRoot, states_.without_captures(state), ~u64(0), by_text);
  counter_.vocabulary.count_walk(effort_ - effort_before);
  states_.work.note((effort_ - effort_before) / kNodesPerStep);
  for (u32 token = 0; state->wants_token && token < counter_.vocabulary.size(); ++token)
    if (counter_.permits(token) && is_named(token)) visit(token, nullptr);
}

// Best first over whole tokens. From a state that has forgotten a key, it finds only plans that are right
// whatever that key is.
Outcome Search::improve(State* start, u32 tokens, std::optional<Plan> best) {
  struct Arrival {
    State* from;
    u32 token;
  };
  struct Candidate {
    u32 cost, steps, order, token;
    State* from;
    bool operator<(const Candidate& other) const {
      return std::tie(other.cost, other.steps, other.order) < std::tie(cost, steps, order);
    }
  };
  std::unordered_map<State*, Arrival> arrivals;
  std::priority_queue<Candidate> queue;
  queue.push({0, 0, 0, 0, nullptr});
  bool exhaustive = true;
  size_t expansions_left = best ? kMaxImprovingExpansions : kMaxExpansions;
  u64 effort_before = effort_;
  for (u32 order = 0; !queue.empty();) {
    auto [cost, steps, unused, token, from] = queue.top();
    queue.pop();
    if (best && steps >= best->size()) continue;
    State* state = from ? exactly_after(from, token) : start;
    if (state == states_.dead || state->doubtful || !arrivals.try_emplace(state, Arrival{from, token}).second)
      continue;
    const Ending* ending = ending_of(state, tokens - std::min(tokens, steps));
    if (!ending->is_bound && plus(ending->tokens, steps) < (best ? best->size() : kNever)) {
      best = counter_.plan_of(ending);
      for (State* at = state; at != start; at = arrivals[at].from)
        best->insert(best->begin(), arrivals[at].token);
      if (best->size() <= tokens) break;
    }
    if (expansions_left-- == 0 || effort_ - effort_before > kEffortPerSearch) return {std::move(best)};
    effort_ += kEffortPerExpansion;
    exhaustive &= !state->keyed;
    std::unordered_set<State*> offered;
    State* last = nullptr;
    each_successor(state, [&, steps = steps](u32 next_token, State* next) {
      if (!next) next = exactly_after(state, next_token);
      if (std::exchange(last, next) != next && offered.insert(next).second)
        queue.push({next->cost, steps + 1, ++order, next_token, state});
    });
  }
  return {best, exhaustive && !best};
}

const Search::Searched& Search::searched(State* state) {
  if (auto known = searched_.find(state); known != searched_.end()) return known->second;
  u64 effort_before = effort_;
  Outcome outcome = improve(state, kAnyTokens, {});
  return searched_[state] = {std::move(outcome), effort_ - effort_before};
}

Pricing Search::price(State* state, const Mask& mask, u32 room, TokenBits affordable) {
  Pricing pricing{TokenBits(counter_.vocabulary.words())};
  std::unordered_map<State*, std::optional<u32>> needs;
  u64 effort = 0;
  // In place of a number of tokens: bans, or gaps in the vocabulary, leave no ending that a search finds.
  constexpr u32 kDeadEnd = kNever - 1;
  // Nothing if the state's ending depends on a key or a cap that the walk has not followed.
  auto need = [&](State* next, bool is_exact) -> std::optional<u32> {
    auto has_unsure_key = [](const Item& item) { return item.head->capture && item.stack->keys_unknown; };
    if (costs_hold_ && next->cost <= room && std::ranges::none_of(next->items, has_unsure_key))
      return next->cost;
    if (next == states_.dead || endings_.is_hopeless(next->cost, room)) return kNever;
    const Ending* ending = ending_of(next, room);
    if (ending->tokens != kNever) return ending->tokens;
    if (!is_exact && (is_unsure(ending) || next->capped)) return {};
    if (effort > kEffortPerMask) return kDeadEnd;
    const Searched& found = searched(next);
    effort += found.effort;
    return found.outcome.plan ? u32(found.outcome.plan->size()) : kDeadEnd;
  };
  auto known_need = [&](State* next, bool is_exact) {
    auto known = needs.find(next);
    if (known != needs.end() && (known->second || !is_exact)) return known->second;
    return needs[next] = need(next, is_exact);
  };
  State* last = nullptr;
  std::optional<u32> last_need;
  auto offer = [&](u32 token, State* next) {
    if (std::exchange(last, next) != next) last_need = next ? known_need(next, false) : std::nullopt;
    u32 tokens = last_need ? *last_need : *known_need(exactly_after(state, token), true);
    if (tokens == kDeadEnd && !costs_hold_) {
      pricing.dead_ends.resize(pricing.kept.size());
      set_bit(pricing.dead_ends.data(), token);
    }
    if (tokens > room) return;
    set_bit(pricing.kept.data(), token);
    pricing.most = std::max(pricing.most, tokens);
  };
  std::optional<std::vector<u32>> others = few_other_tokens(mask, affordable);
  if (!others) return each_successor(state, offer), pricing;
  pricing = {std::move(affordable), room};
  for (u32 token : *others)
    if (counter_.permits(token)) offer(token, nullptr);
  return pricing;
}

}  // namespace mw
