#include "masks/masks.hpp"

#include <cstring>

#include "masks/relaxed_split.hpp"
#include "masks/word_walk.hpp"

namespace mw {
namespace {

// These constants choose between ways to the same mask, so they affect only time and memory.

// A subtree with fewer tokens is quicker to walk than its split is to look up.
constexpr u32 kMinSplitWeight = 12;
// Following each item on its own can be exponential in an ambiguous grammar. After this many splits, and
// this many of the other ways, the rest of the mask is a walk of states, which merges items and so never is.
constexpr u32 kSplitsPerMask = 400, kFollowsPerMask = 800;
// Every fill reads each of a mask's bit sets and sets each listed token. A mask with more than this is merged
// into bits of its own, which takes a row of memory but makes a fill one copy.
constexpr size_t kMaxBitSets = 4, kMaxListed = 1024;

}  // namespace

void Mask::write(u32* row, size_t words) const {
  if (bit_sets.empty())
    std::memset(row, 0, words * sizeof(u32));
  else if (bit_sets.size() == 1)
    std::memcpy(row, bit_sets[0], words * sizeof(u32));
  else
    std::transform(bit_sets[0], bit_sets[0] + words, bit_sets[1], row, std::bit_or());
  for (size_t i = 2; i < bit_sets.size(); ++i) add_bits(row, bit_sets[i], words);
  for (auto list : lists)
    for (u32 token : list) set_bit(row, token);
  for (u32 token : removed) clear_bit(row, token);
}

bool Mask::has(u32 token) const {
  auto holds = [&](std::span<const u32> list) { return std::ranges::find(list, token) != list.end(); };
  auto has_bit = [&](const u32* bits) { return test_bit(bits, token); };
  return !holds(removed) && (std::ranges::any_of(bit_sets, has_bit) || std::ranges::any_of(lists, holds));
}

const Mask* MaskBuilder::mask_of(State* state) {
  const Mask* mask = state->mask.load(std::memory_order_relaxed);
  if (mask || state->mask_needs_key) return mask;
  if (!state->keyed || !(mask = mask_for_any_key(state))) mask = build(state);
  state->mask_needs_key = !mask;
  state->mask.store(mask, std::memory_order_release);
  return mask;
}

// Each token of a key leads to a new state, but as a rule to the same mask. It differs only if one token can
// close this key and hold all of another, and even then it is the same for all keys that are longer than
// that.
const Mask* MaskBuilder::mask_for_any_key(State* state) {
  auto is_name = [](const Item& item) { return item.head->keyed && !item.head->capture; };
  if (std::ranges::any_of(state->items, is_name)) return nullptr;
  State* forgotten = states_.without_captures(state);
  if (forgotten == state) return nullptr;
  if (const Mask* mask = mask_of(forgotten)) return mask;
  std::vector<Item> items(state->items.begin(), state->items.end());
  std::vector<u32> long_key(vocabulary_.longest_token() + 1, kMaxChar);
  // A long JSON item may have the value of a short one, as 1.000 has.
  auto needs_text = [](const Edge& edge) {
    const Collection& collection = *edge.frame->collection;
    return collection.has_scarce_keys ||
           (edge.index() < collection.regions.size() && collection.regions[edge.index()].compact);
  };
  for (Item& item : items) {
    if (!item.head->capture) continue;
    if (item.head->capture->length <= long_key.size() || std::ranges::any_of(item.stack->edges, needs_text))
      return nullptr;
    item.head = states_.heads.with_capture(item.head, long_key);
  }
  return mask_of(states_.intern(items, state->accepting));
}

const Mask* MaskBuilder::build(State* state) {
  MW_ASSERT(locked_states == &states_);
  // Doubted tokens are judged from this state, so it must know the text of all its finished keys.
  MW_ASSERT(!state->doubtful && std::ranges::none_of(state->items, &Stack::keys_unknown, &Item::stack));
  if (states_.graph.suits_descent) {
    if (!descent_) descent_ = std::make_unique<Descent>(states_, vocabulary_);
    if (const Mask* mask = descent_->build(*state)) return mask;
  }
  bit_sets_.clear();
  lists_.clear();
  reached_.clear();
  doubted_.clear();
  farthest_ = 0;
  visited_ = 0;
  splits_left_ = kSplitsPerMask;
  follows_left_ = kFollowsPerMask;
  walk(vocabulary_.trie(), Trie::kRoot, state);
  vocabulary_.count_walk(visited_);
  states_.work.note(visited_ / kNodesPerStep);
  for (auto [head, stack] : state->items) {
    if (!head->tokens) continue;
    bit_sets_.push_back(head->tokens->bits.data());
    farthest_ = std::max(farthest_, stack->cost);
  }
  return finish(state);
}

// Adds the tokens below a node that `state` takes, where `state` is the one after the bytes that lead to the
// node.
void MaskBuilder::walk(const Trie& trie, u32 index, State* state) {
  if (follows_left_ || (trie[index].weight >= kMinSplitWeight && state->has_shortcut))
    state = take_items(trie, index, state);
  if (state != states_.dead) step_children(trie, index, state);
}

void MaskBuilder::step_children(const Trie& trie, u32 index, State* state) {
  trie.each_child(trie[index], state->first,
                  [&](u32 child, u8 byte) { visit(trie, child, states_.step(state, byte)); });
}

// Like walk(), but for the tokens that end at the node too.
void MaskBuilder::visit(const Trie& trie, u32 index, State* state) {
  ++visited_;
  if (state == states_.dead) return;
  if (state->doubtful) return doubt(trie, index);
  add_own(trie, index, state->cost);
  if (trie[index].child_count) walk(trie, index, state);
}

// The tokens' ids are seldom in the processor's cache, so the walk goes on while they are fetched.
void MaskBuilder::add_own(const Trie& trie, u32 index, u32 cost_after) {
  if (!trie[index].own) return;
  __builtin_prefetch(reached_.emplace_back(trie.own(trie[index])).data());
  farthest_ = std::max(farthest_, cost_after);
}

// Deals with the items that have a quicker way than a walk of states, and returns the state of the others.
State* MaskBuilder::take_items(const Trie& trie, u32 node, State* state) {
  std::vector<Item> left;
  bool has_any_string = false, changed = false;
  ByteSet labels = trie.labels(trie[node]);
  // Word lists come last: if a split takes any string, a list in a string has little left to add.
  for (bool of_word_lists : {false, true}) {
    for (const Item& item : state->items) {
      if (!item.head->first.meets(labels) || item.head->is_word_list() != of_word_lists) continue;
      if (take_item(trie, node, item, has_any_string)) continue;
      // Noting a key's text would make a new state for every node of the trie.
      left.push_back({states_.heads.without_capture(item.head), item.stack});
      changed |= left.back().head != item.head;
    }
  }
  return changed || left.size() < state->items.size() ? states_.intern(left, false) : state;
}

// Returns false if the item still has to be walked with states. `has_any_string` is whether the mask has
// every token below the node that stays inside a JSON string.
bool MaskBuilder::take_item(const Trie& trie, u32 node, const Item& item, bool& has_any_string) {
  // The vocabulary's root is taken to be heavy, which saves counting its tokens.
  bool is_root = node == Trie::kRoot && &trie == &vocabulary_.trie();
  u32 reachable = is_root ? kMinSplitWeight : trie.weight_by(trie[node], item.head->first, kMinSplitWeight);
  if (reachable == 0) return true;
  if (reachable >= kMinSplitWeight && item.head->shareable)
    return add_split(trie, node, item, has_any_string);
  // What it costs to end a lexer's terminal is known only to a state.
  if (follows_left_ == 0 || item.head->scan()) return false;
  --follows_left_;
  if (reachable >= kMinSplitWeight && item.head->is_word_list())
    add_words(trie, node, item, has_any_string);
  else
    step_item(trie, node, item, item.head->first);
  return true;
}

// Takes one of `bytes` with the head alone. That makes no state, and what follows the head is worked out only
// where a token goes on.
void MaskBuilder::step_item(const Trie& trie, u32 node, const Item& item, const ByteSet& bytes) {
  trie.each_child(trie[node], bytes, [&](u32 child, u8 byte) {
    ++visited_;
    Item next{states_.heads.step(states_.heads.without_capture(item.head), byte), item.stack};
    if (next.head == states_.heads.dead) return;
    // A key's cost leaves out its value, once the key has ended.
    if (next.head->accepting && (next.head->keyed || trie[child].child_count))
      visit(trie, child, states_.resume(next.stack, next.head));
    else
      add_own(trie, child, plus(next.head->cost, next.stack->cost));
    bool has_any_string = false;
    if (!trie[child].child_count || !next.head->first.any() || take_item(trie, child, next, has_any_string))
      return;
    std::vector<Item> items{next};
    step_children(trie, child, states_.intern(items, false));
  });
}

// Adds the tokens below `node` that an item with a word list takes.
void MaskBuilder::add_words(const Trie& trie, u32 node, const Item& item, bool has_any_string) {
  auto wanted = has_any_string && item.head->in_string() ? WantedTokens::WithQuote : WantedTokens::All;
  auto add_inside = [&](u32 at, std::span<const Word> words, u32 length) {
    // The last character is left in the cost, to stand for a string's closing quote.
    u32 dearest = std::ranges::max(words, {}, &Word::cost).cost - item.head->term->passed_cost - (length - 1);
    add_own(trie, at, plus(dearest, item.stack->cost));
  };
  auto step_head = [&](u32 at, Head* head, const ByteSet& bytes) {
    step_item(trie, at, {head, item.stack}, bytes);
  };
  visited_ += walk_words(
      trie, node, item.head, states_.heads, [=](auto, u32) { return wanted; }, add_inside, step_head);
}

// Adds an item's tokens below `node` from a split (relaxed_split.hpp), and doubts those that relaxing may
// have let in. Returns false if the item still has to be walked.
bool MaskBuilder::add_split(const Trie& trie, u32 node, const Item& item, bool& has_any_string) {
  if (splits_left_ == 0) return false;
  // This key might repeat one whose text was skipped, so tokens that close it have to be doubted. A walk does
  // that at the closing quote. A split would count them as inside.
  auto skipped_a_key = [](const Edge& edge) { return edge.frame->keys_unknown; };
  if (item.head->capture && std::ranges::any_of(item.stack->edges, skipped_a_key)) return false;
  --splits_left_;

  State* after = nullptr;
  RelaxedSplit found = take_split(splits_, trie, node, item.head, [&](const Head* relaxed) {
    after = states_.resume(item.stack, relaxed);
    return shared_follow(after->first, item.head);
  });
  const Relaxed& relaxed = found.relaxed;
  const Split& split = found.split;
  // A tangled split has the tokens inside but not all the tails, so the item is walked as well. That can only
  // add tokens, so it is no use where some would have to be taken away.
  if (split.tangled && relaxed.excludes_words) return false;
  if (split.inside_bits) bit_sets_.push_back(split.inside_bits->data());
  if (!split.inside.empty()) lists_.push_back(split.inside);
  farthest_ = std::max(farthest_, plus(found.farthest(), item.stack->cost));
  if (split.tangled) return false;

  has_any_string |= relaxed.head->in_string() && relaxed.head->term->universal &&
                    (relaxed.endless || !relaxed.excludes_words);
  if (relaxed.excludes_words) {
    auto refused = [&](u32 at, Head* head) { doubt_taken(trie, at, head); };
    auto taken = [&](u32, Head* head) {
      farthest_ = std::max(farthest_, plus(head->cost, item.stack->cost));
      return true;
    };
    walk_exclusions(trie, node, item.head, relaxed.head, states_.heads, relaxed.endless, refused, taken);
  }
  found.each_exit([&](const Trie& rest, u32 from) {
    if (!after->doubtful) return walk(rest, from, after);
    rest.each_child(rest[from], after->first, [&](u32 child, u8) { doubt(rest, child); });
  });
  return true;
}

// Doubts the tokens at and below a node that `relaxed` can have let in. For an enum that is a small part of
// the subtree, which is worth a walk to find; for an open string it is nearly all.
void MaskBuilder::doubt_taken(const Trie& trie, u32 index, Head* relaxed) {
  if (relaxed->accepting || relaxed->term->endless) return doubt(trie, index);
  for (Tail tail : trie.own(trie[index])) doubted_.push_back(tail.token);
  trie.each_child(trie[index], relaxed->first, [&](u32 child, u8 byte) {
    if (Head* next = states_.heads.step(relaxed, byte); next != states_.heads.dead)
      doubt_taken(trie, child, next);
  });
}

void MaskBuilder::doubt(const Trie& trie, u32 node) {
  for (Tail tail : trie.subtree(trie[node])) doubted_.push_back(tail.token);
}

// Judges the doubted tokens one by one, leaving the wrong ones in `doubted_`, and stores the mask in the
// arena.
const Mask* MaskBuilder::finish(State* state) {
  Arena& arena = states_.arena;
  tokens_.clear();
  for (auto tails : reached_)
    for (Tail tail : tails) tokens_.push_back(tail.token);
  std::ranges::sort(doubted_);
  doubted_.erase(std::unique(doubted_.begin(), doubted_.end()), doubted_.end());
  bool needs_key = false;
  std::erase_if(doubted_, [&](u32 token) {
    State* next = states_.step_token(state, token, vocabulary_.texts()[token]);
    needs_key |= next->doubtful;
    if (next == states_.dead) return false;
    tokens_.push_back(token);
    farthest_ = std::max(farthest_, next->cost);
    return true;
  });
  if (needs_key) return nullptr;

  std::ranges::sort(bit_sets_);
  bit_sets_.erase(std::unique(bit_sets_.begin(), bit_sets_.end()), bit_sets_.end());
  size_t listed = tokens_.size();
  for (auto list : lists_) listed += list.size();
  if (bit_sets_.size() > kMaxBitSets || listed > kMaxListed) {
    lists_.push_back(tokens_);
    u32* bits = arena.array<u32>(vocabulary_.words()).data();
    Mask{bit_sets_, lists_, {}}.write(bits, vocabulary_.words());
    bit_sets_.assign(1, bits);
    lists_.clear();
  } else if (!tokens_.empty()) {
    lists_.push_back(arena.copy(tokens_));
  }
  Mask* mask = arena.make<Mask>();
  *mask = {arena.copy(bit_sets_), arena.copy(lists_), arena.copy(doubted_), farthest_};
  return mask;
}

}  // namespace mw
