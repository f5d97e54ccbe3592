#include "budget/moves.hpp"

namespace mw {

Move cheapest_move(States& states, State* state) {
  Move move;
  std::tuple<u32, u32> best{kNever, 0};
  for (const Item& item : state->items) {
    u32 cost = states.cost_through(item);
    if (cost == kNever || cost > state->cost) continue;
    const TokenChoice* tokens = item.head->tokens;
    int byte = tokens ? -1 : states.heads.cheapest_byte(item.head);
    std::tuple key(cost, tokens ? 256 + tokens->example : Heads::preference(u8(byte)));
    if (key >= best) continue;
    best = key;
    move = {byte, tokens ? item.head : nullptr};
  }
  return move;
}

int cheapest_byte_without(const ByteSet& missing, States& states, State* state) {
  std::tuple<u32, u32, int> best{kNever, 0, -1};
  for (auto [head, stack] : state->items)
    (head->first - missing).each([&, head = head, stack = stack](u8 byte) {
      u32 cost = plus(states.heads.step(head, byte)->cost, stack->cost);
      if (cost != kNever && cost <= std::get<0>(best))
        best = std::min(best, {cost, Heads::preference(byte), byte});
    });
  return std::get<2>(best);
}

}  // namespace mw
