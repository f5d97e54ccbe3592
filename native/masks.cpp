#include "masks.hpp"

#include <cstring>

#include "relaxation.hpp"
#include "splitter.hpp"

namespace mw {
namespace {

constexpr u32 kMinSplitWeight = 12;  // a smaller subtree is quicker to walk than to look up
// Splits follow each item on its own, which ambiguity can make exponential. A plain walk never is.
constexpr u32 kSplitsPerMask = 200;
constexpr size_t kMaxBitSets = 4, kMaxListed = 1024;

// JSON's continuations differ in which of these they take; one split serves them all.
constexpr ByteSet kJsonPunctuation = ByteSet::of(" \t\n\r,:]}");

}  // namespace

void Mask::write(u32* row, size_t words) const {
  if (bit_sets.empty())
    std::memset(row, 0, words * sizeof(u32));
  else
    std::memcpy(row, bit_sets[0], words * sizeof(u32));
  for (size_t i = 1; i < bit_sets.size(); ++i) add_bits(row, bit_sets[i], words);
  for (auto list : lists)
    for (u32 token : list) set_bit(row, token);
  for (u32 token : removed) clear_bit(row, token);
}

const Mask* MaskBuilder::build(State* state) {
  bit_sets_.clear();
  lists_.clear();
  tokens_.clear();
  doubted_.clear();
  farthest_ = 0;
  visited_ = 0;
  splits_left_ = kSplitsPerMask;
  walk(vocabulary_.trie(), Trie::kRoot, state);
  vocabulary_.count_walk(visited_);
  for (auto [head, stack] : state->items) {
    if (!head->tokens) continue;
    bit_sets_.push_back(head->tokens->bits.data());
    farthest_ = std::max(farthest_, stack->cost);
  }
  return finish(state);
}

// Adds the tokens below `node` that `state` takes.
void MaskBuilder::walk(const Trie& trie, u32 index, State* state) {
  const Trie::Node& node = trie[index];
  if (state->shareable && node.weight >= kMinSplitWeight && splits_left_)
    state = take_splits(trie, index, state);
  trie.each_child(node, state->first, [&](u32 child, u8 byte) {
    ++visited_;
    State* next = states_.step(state, byte);
    if (next == states_.dead) return;
    if (next->doubtful) return doubt(trie, child);
    for (Tail tail : trie.own(trie[child])) {
      tokens_.push_back(tail.token);
      farthest_ = std::max(farthest_, next->cost);
    }
    if (trie[child].child_count) walk(trie, child, next);
  });
}

// Returns the state of the items that are left to walk.
State* MaskBuilder::take_splits(const Trie& trie, u32 node, State* state) {
  if (state->items.size() == 1) return take_split(trie, node, state->items[0]) ? states_.dead : state;
  std::vector<Item> left;
  for (const Item& item : state->items)
    if (!item.head->shareable || !take_split(trie, node, item)) left.push_back(item);
  return left.size() == state->items.size() ? state : states_.intern(left, false);
}

bool MaskBuilder::take_split(const Trie& trie, u32 node, const Item& item) {
  u32 reachable = 0;
  if (node != Trie::kRoot || &trie != &vocabulary_.trie())
    trie.each_child(trie[node], item.head->first, [&](u32 child, u8) { reachable += trie[child].weight; });
  else
    reachable = kMinSplitWeight;
  if (reachable == 0) return true;
  if (reachable < kMinSplitWeight || splits_left_ == 0) return false;
  // A split would take the closing quote on trust.
  auto skipped_a_key = [](const Edge& edge) { return edge.frame->keys_unknown; };
  if (item.head->capture && std::ranges::any_of(item.stack->edges, skipped_a_key)) return false;
  --splits_left_;

  Relaxed relaxed = relax(item.head, vocabulary_.longest_token(), states_.terms, states_.heads);
  State* after = states_.resume(item.stack, relaxed.head);
  ByteSet follow =
      after->first.within(kJsonPunctuation) && after->first.any() ? kJsonPunctuation : after->first;
  const Split& split = split_for(trie, node, relaxed.head, follow);
  if (split.tangled && relaxed.excludes_words) return false;
  if (!split.inside_bits.empty()) bit_sets_.push_back(split.inside_bits.data());
  if (!split.inside.empty()) lists_.push_back(split.inside);
  u32 head_cost = plus(times(split.farthest, relaxed.scale), relaxed.slack);
  farthest_ = std::max(farthest_, plus(head_cost, item.stack->cost));
  if (split.tangled) return false;

  if (relaxed.excludes_words) check_exclusions(trie, node, item, relaxed.head, relaxed.endless);
  auto go_on = [&](const Trie& rest, u32 from) {
    if (!after->doubtful) return walk(rest, from, after);
    rest.each_child(rest[from], after->first, [&](u32 child, u8) { doubt(rest, child); });
  };
  if (!split.tails.empty()) go_on(split.tails, Trie::kRoot);
  for (u32 fork : split.forks) go_on(trie, fork);
  return true;
}

const Split& MaskBuilder::split_for(const Trie& trie, u32 node, Head* head, const ByteSet& follow) {
  SplitRequest request{trie, node, head, follow};
  Hash key = request.key();
  if (const Split* known = known_.find(key)) return *known;
  SharedSplit split = vocabulary_.cache().find(key);
  if (!split) {
    split = compute_split(request, vocabulary_, states_.terms, states_.heads);
    vocabulary_.cache().insert(key, split);
    own_split_bytes_ += split->bytes();
  }
  return *known_.insert(key, kept_.emplace_back(std::move(split)).get());
}

// Follows the words that `exact` leaves out, and doubts the tokens that `plain` takes in spite of them.
void MaskBuilder::check_exclusions(const Trie& trie, u32 index, const Item& exact, Head* plain,
                                   bool endless) {
  const Trie::Node& node = trie[index];
  if (endless && !node.quote_below()) return;
  ByteSet wanted = plain->first;
  if (exact.head->phase == HeadKey::Phase::Whole) {
    Exclusions exclusions = exclusions_of(exact.head->term);
    ByteSet spellings = exclusions.first - kEscapedInJson;
    if (exclusions.here) spellings.add('"');
    if (u32 escape = trie.child(node, '\\'); escape && exclusions.first.any()) {
      u32 unicode = trie.child(trie[escape], 'u');
      bool has_short_escape = exclusions.first.meets(kEscapedInJson | ByteSet::of("/"));
      if (!endless || has_short_escape || (unicode && trie[unicode].quote_below())) spellings.add('\\');
    }
    wanted = wanted & spellings;
  }
  trie.each_child(node, wanted, [&](u32 child, u8 byte) {
    if (endless && byte != '"' && !trie[child].quote_below()) return;
    Head* plain_next = states_.heads.step(plain, byte);
    if (plain_next == states_.heads.dead) return;
    Head* next = states_.heads.step(exact.head, byte);
    if (next == states_.heads.dead) return doubt(trie, child);
    farthest_ = std::max(farthest_, plus(next->cost, exact.stack->cost));
    Exclusions ahead = exclusions_of(next->term);
    if (ahead.here || ahead.first.any())
      check_exclusions(trie, child, {next, exact.stack}, plain_next, endless);
  });
}

void MaskBuilder::doubt(const Trie& trie, u32 node) {
  for (Tail tail : trie.subtree(trie[node])) doubted_.push_back(tail.token);
}

const Mask* MaskBuilder::finish(State* state) {
  Arena& arena = states_.arena;
  std::ranges::sort(doubted_);
  doubted_.erase(std::unique(doubted_.begin(), doubted_.end()), doubted_.end());
  std::erase_if(doubted_, [&](u32 token) {
    State* next = states_.step_token(state, token, vocabulary_.texts()[token]);
    if (next == states_.dead) return false;
    tokens_.push_back(token);
    farthest_ = std::max(farthest_, next->cost);
    return true;
  });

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
