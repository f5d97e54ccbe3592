#include "masks/descent.hpp"

#include <queue>

#include "masks/masks.hpp"

namespace mw {
namespace {

// A fill sets a list's tokens one by one, and a list is not shared as a row of bits is.
constexpr size_t kMaxListedTokens = 512;

}  // namespace

// Calls visit(reading, the cost of what follows it). Returns false if the grammar nests too deeply.
template <class Visit>
bool Descent::each_reading(const State& state, Visit visit) {
  if (is_too_deep_) return false;
  arrivals_.clear();
  auto take = [&](const Reading& reading, const Stack* stack) {
    if (reading.has_tokens()) visit(reading, stack->cost);
    if (reading.exits.empty()) return;
    arrivals_.push_back({stack, reading.exits});
    std::push_heap(arrivals_.begin(), arrivals_.end());
  };
  try {
    for (const Item& item : state.items) take(readings_.of(item), item.stack);
    while (!arrivals_.empty()) {
      const Stack* stack = arrivals_.front().stack;
      for (positions_.clear(); !arrivals_.empty() && arrivals_.front().stack == stack; arrivals_.pop_back()) {
        positions_.insert(positions_.end(), arrivals_.front().positions.begin(),
                          arrivals_.front().positions.end());
        std::pop_heap(arrivals_.begin(), arrivals_.end());
      }
      states_.work.spend(stack->edges.size() * (1 + positions_.size() / 32));
      readings_.remove_repeats(positions_);
      for (const Edge& edge : stack->edges) take(readings_.of(edge, positions_), edge.rest);
    }
  } catch (const Readings::TooDeep&) {
    is_too_deep_ = true;
  }
  return !is_too_deep_;
}

const Mask* Descent::build(const State& state) {
  found_.clear();
  farthest_ = 0;
  auto note = [&](const Reading& reading, u32 cost_after) {
    found_.push_back(&reading);
    farthest_ = std::max(farthest_, plus(reading.farthest, cost_after));
  };
  if (!each_reading(state, note)) return nullptr;
  for (auto [head, stack] : state.items)
    if (head->tokens) farthest_ = std::max(farthest_, stack->cost);
  Mask* mask = &(*states_.arena.make<Mask>() = *gather(state));
  mask->farthest = farthest_;
  return mask;
}

// The readings are taken cheapest first, so each is taken once.
TokenBits Descent::tokens_within(const State& state, u32 room) {
  struct Entry {
    u32 cost_after;
    const Reading* reading;
    bool operator<(const Entry& other) const { return cost_after > other.cost_after; }
  };
  std::priority_queue<Entry> pending;
  auto offer = [&](const Reading& reading, u32 cost_after) {
    if (cost_after <= room) pending.push({cost_after, &reading});
  };
  each_reading(state, offer);
  TokenBits bits(vocabulary_.words());
  for (u64 stamp = readings_.new_stamp(); !pending.empty();) {
    auto [cost_after, reading] = pending.top();
    pending.pop();
    if (std::exchange(reading->stamp, stamp) == stamp) continue;
    states_.work.note(1 + reading->tokens.size() / 64);
    if (reading->bits) add_bits(bits.data(), reading->bits, bits.size());
    const u32* cost = reading->costs;
    for (u32 token : reading->tokens)
      if (!cost || *cost++ <= room - cost_after) set_bit(bits.data(), token);
    for (const Reading* part : reading->parts) offer(*part, plus(*cost++, cost_after));
  }
  return bits;
}

// The tokens of the readings that were found, and those that the state names.
const Mask* Descent::gather(const State& state) {
  u64 stamp = readings_.new_stamp();
  auto is_repeat = [&](const Reading* reading) { return std::exchange(reading->stamp, stamp) == stamp; };
  std::erase_if(found_, is_repeat);
  Hash key;
  auto add_to_key = [&](const void* part) { key = key + Hash{}.at(part); };
  std::ranges::for_each(found_, add_to_key);
  std::vector<const u32*> bit_sets;
  for (const Item& item : state.items)
    if (item.head->tokens) add_to_key(bit_sets.emplace_back(item.head->tokens->bits.data()));
  if (const Mask* known = masks_.find(key)) return known;

  tokens_.clear();
  for (size_t i = 0; i < found_.size(); ++i) {
    const Reading& reading = *found_[i];
    if (reading.bits) bit_sets.push_back(reading.bits);
    tokens_.insert(tokens_.end(), reading.tokens.begin(), reading.tokens.end());
    for (const Reading* part : reading.parts)
      if (!is_repeat(part)) found_.push_back(part);
  }
  Arena& arena = states_.arena;
  if (bit_sets.size() > 1) bit_sets.assign(1, union_of(bit_sets));
  std::vector<std::span<const u32>> lists{tokens_};
  if (tokens_.size() > kMaxListedTokens) {
    bit_sets.assign(1, row_of({bit_sets, lists, {}}));
    lists.clear();
  } else {
    lists[0] = arena.copy(tokens_);
  }
  return masks_.insert(key, &(*arena.make<Mask>() = {arena.copy(bit_sets), arena.copy(lists), {}}));
}

// The same few sets, such as the names that begin a token and those that follow a space, meet in many masks.
const u32* Descent::union_of(std::vector<const u32*>& bit_sets) {
  std::ranges::sort(bit_sets);
  Hash key;
  for (const u32* bits : bit_sets) key = key.at(bits);
  if (const u32* known = rows_.find(key)) return known;
  return rows_.insert(key, row_of({bit_sets, {}, {}}));
}

// Different readings often come to the same tokens, as in one statement at each column, and share a row.
const u32* Descent::row_of(const Mask& parts) {
  row_.resize(vocabulary_.words());
  parts.write(row_.data(), row_.size());
  Hash key = hash_of_words(row_);
  const u32* known = rows_.find(key);
  return known ? known : rows_.insert(key, states_.arena.copy(row_).data());
}

}  // namespace mw
