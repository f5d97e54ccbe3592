#include "budget/planner.hpp"

namespace mw {
namespace {

constexpr size_t kMaxNarrowed = 32;
// A search saves a few tokens at best, so it is not tried for a plan that is longer than this.
constexpr size_t kMaxImprovedPlan = 64;

}  // namespace

Planner::Planner(States& states, MaskBuilder& masks, const Vocabulary& vocabulary, const u32* permitted,
                 bool costs_hold, const ByteSet& avoided)
    : states_(states),
      masks_(masks),
      costs_hold_(costs_hold),
      counter_(vocabulary, permitted, states.work),
      endings_(states, counter_),
      pricer_(states, counter_, endings_, costs_hold),
      search_(states, counter_, endings_, costs_hold, avoided) {}

size_t Planner::bytes() const {
  return endings_.bytes() + pricer_.bytes() + search_.bytes() +
         narrowed_.size() * counter_.vocabulary.words() * sizeof(u32);
}

void Planner::note_enough(State* state, u32 tokens) {
  if (counter_.permitted)
    enough_[state] = tokens;
  else
    state->enough.store(tokens, std::memory_order_relaxed);
}

const Pricing* Planner::affordable(State* state, const Mask& mask, u32 room) {
  room = std::min(room, kAnyTokens);
  if (auto known = enough_.find(state); known != enough_.end() && known->second <= room) return nullptr;
  for (const Narrowed& known : narrowed_)
    if (known.state == state && known.room == room) return &known.pricing;
  std::optional<Pricing> pricing;
  if (states_.graph.is_context_free) {
    if (auto enough = pricer_.enough_for_all(state, room)) return note_enough(state, *enough), nullptr;
    pricing = pricer_.price(state, mask, room);
  }
  if (!pricing)
    pricing =
        search_.price(state, mask, room, costs_hold_ ? masks_.tokens_within(*state, room) : TokenBits());

  TokenBits kept(pricing->kept.size());
  mask.write(kept.data(), kept.size());
  if (counter_.permitted) keep_bits(kept.data(), counter_.permitted, kept.size());
  if (bits_within(kept.data(), pricing->kept.data(), kept.size()))
    return note_enough(state, pricing->most), nullptr;
  keep_bits(pricing->kept.data(), kept.data(), kept.size());
  if (narrowed_.size() == kMaxNarrowed) narrowed_.pop_back();
  return &narrowed_.emplace_front(Narrowed{state, room, *std::move(pricing)}).pricing;
}

// The items after a token, without merging their stacks, which is how the pricer sees them. A merged stack
// has an ending only for its branch with the fewest bytes, and another branch may need fewer tokens.
std::vector<Item> Planner::items_after(Arrival arrival) {
  std::vector<Item> items(arrival.before->items.begin(), arrival.before->items.end()), taken;
  for (char byte : counter_.vocabulary.texts()[arrival.token]) {
    for (const Item& item : taken) {
      items.push_back(item);
      if (!item.head->accepting) continue;
      auto after = states_.resume(item.stack, item.head)->items;
      items.insert(items.end(), after.begin(), after.end());
    }
    taken.clear();
    states_.work.spend(items.size());
    for (auto [head, stack] : std::exchange(items, {}))
      if (Head* next = states_.heads.step(head, u8(byte)); next != states_.heads.dead)
        taken.push_back({next, stack});
    std::ranges::sort(taken, {},
                      [](const Item& item) { return std::pair(item.head->number, item.stack->number); });
    taken.erase(std::unique(taken.begin(), taken.end()), taken.end());
  }
  for (const Item& item : arrival.before->items)
    if (item.head->tokens && item.head->tokens->has(arrival.token))
      taken.push_back({states_.heads.start(states_.terms.empty, Encoding::Utf8), item.stack});
  return taken;
}

Outcome Planner::plan(State* state, u32 tokens, std::optional<Arrival> arrival) {
  if (endings_.is_hopeless(state->cost, kNever)) return {};
  tokens = std::min(tokens, kAnyTokens);
  const Ending* best = search_.ending_of(state, tokens);
  if (best->tokens > tokens && arrival && states_.graph.is_context_free)
    for (const Item& item : items_after(*arrival)) best = better(best, endings_.of_item(item, tokens));
  if (best->tokens > tokens) best = better(best, search_.shortest_ending(state));
  std::optional<Plan> plan;
  if (best->tokens != kNever) plan = counter_.plan_of(best);
  if (best->tokens <= tokens) return {plan};

  if (arrival) {
    State* forgotten = search_.after_forgetting(arrival->before, arrival->token);
    for (State* from : {forgotten->capped ? state : forgotten, state})
      if (const Outcome& found = search_.around_bans(from); found.plan && found.plan->size() <= tokens)
        return found;
  }
  if (plan && plan->size() > kMaxImprovedPlan) return {plan};
  return search_.improve(state, tokens, std::move(plan));
}

}  // namespace mw
