#include "budget/pricer.hpp"

#include "masks/relaxed_split.hpp"
#include "masks/word_walk.hpp"

namespace mw {
namespace {

// A subtree with fewer tokens is quicker to walk than its split, or its grades, are to find.
constexpr u32 kMinPricedBySplit = 12, kMinGradedWeight = 1024;
// Following each item on its own can take exponential time in an ambiguous grammar.
constexpr u32 kItemsPerPricing = 100'000;
// In place of a number of tokens: it depends on the text of a key.
constexpr u32 kDependsOnKey = kNever - 1;

// A class repeat without its greatest count, on which no ending depends.
Head* without_greatest_count(Head* head, States& states) {
  if (!head->term->is_class_repeat()) return head;
  HeadKey key = *head;
  key.term = states.terms.repeat(key.term->left, key.term->min_count, kUnbounded);
  return states.heads.intern(key);
}

Head* without_lengths(Head* head, States& states) {
  HeadKey key = *head;
  if (key.term->is_class_repeat() && key.term->min_count > 1)
    key.term = states.terms.repeat(key.term->left, 0, kUnbounded);
  else if (const Term* length = states.terms.length_in(key.term))
    key.term = states.terms.without(key.term, length);
  return without_greatest_count(states.heads.intern(key), states);
}

}  // namespace

std::optional<u32> Pricer::enough_for_all(State* state, u32 room) {
  if (!costs_hold_) return {};
  run(state, room, false);
  for (size_t i = 0; i < doubted_.size() && !stopped_; ++i)
    if (auto tokens = true_need(state, doubted_[i])) offer(*tokens);
  return stopped_ ? std::nullopt : std::optional(most_);
}

std::optional<Pricing> Pricer::price(State* state, const Mask& mask, u32 room) {
  run(state, room, true);
  if (!doubted_.empty()) mask.write(inside_.data(), inside_.size());
  for (size_t i = 0; i < doubted_.size() && !stopped_; ++i) {
    u32 token = doubted_[i];
    if (test_bit(inside_.data(), token))
      (offer(true_need(state, token).value_or(kNever)) ? set_bit : clear_bit)(kept_.data(), token);
  }
  if (stopped_) return {};
  return Pricing{std::move(kept_), most_};
}

void Pricer::run(State* state, u32 room, bool collecting) {
  room_ = room;
  most_ = 0;
  items_left_ = kItemsPerPricing;
  collecting_ = collecting;
  stopped_ = false;
  doubted_.clear();
  if (collecting) {
    kept_.assign(vocabulary_.words(), 0);
    inside_.resize(vocabulary_.words());
  }
  enter(vocabulary_.trie(), Trie::kRoot, state);
  for (auto [head, stack] : state->items)
    if (head->tokens && offer(tokens_of(endings_.after_head({head, stack}))) && collecting)
      add_bits(kept_.data(), head->tokens->bits.data(), kept_.size());
  std::ranges::sort(doubted_);
  doubted_.erase(std::unique(doubted_.begin(), doubted_.end()), doubted_.end());
}

// The tokens needed after a doubted token, found by stepping the true state, which knows all its keys.
// Nothing if the grammar refuses the token. If the ending is still unsure, the result fits no budget.
std::optional<u32> Pricer::true_need(State* state, u32 token) {
  State* next = states_.step_token(state, token, vocabulary_.texts()[token]);
  if (next == states_.dead) return {};
  return costs_hold_ && next->cost <= room_ ? next->cost : tokens_of(endings_.of_state(next, room_));
}

u32 Pricer::tokens_of(const Ending* ending) {
  if (is_unsure(ending)) return kDependsOnKey;
  // The permitted tokens cannot write this ending. They might write a longer one, which needs a search.
  stopped_ |= ending->tokens == kNever && !costs_hold_;
  return ending->tokens;
}

// A number of tokens that is enough to finish from an item. It stops looking for a smaller one as soon as one
// fits.
u32 Pricer::need(const Item& item) {
  if (costs_hold_ && !(item.head->keyed && item.head->phase == HeadKey::Phase::Closed)) {
    // If the walk skipped an earlier key's text, this key may need more bytes than the head's cost to differ
    // from it.
    bool is_sure = !item.head->capture || !item.stack->keys_unknown;
    if (u32 bytes = plus(item.head->cost, item.stack->cost); is_sure && bytes <= room_) return bytes;
    if (endings_.is_hopeless(plus(item.head->cost, item.stack->cost), room_)) return kNever;
    if (!item.head->keyed)
      if (u32 bound = plus(item.head->cost, endings_.after_head(item)->tokens); bound <= room_) return bound;
  }
  return tokens_of(endings_.of_item(item, room_));
}

// Notes that some tokens need this many more, and returns whether they fit.
bool Pricer::offer(u32 need) {
  if (need <= room_) most_ = std::max(most_, need);
  stopped_ |= need > room_ && !collecting_;
  return need <= room_;
}

void Pricer::offer(std::span<const Tail> tokens, u32 need) {
  if (need == kDependsOnKey) return doubt(tokens);
  if (offer(need) && collecting_)
    for (Tail tail : tokens) set_bit(kept_.data(), tail.token);
}

void Pricer::doubt(std::span<const Tail> tokens) {
  for (Tail tail : tokens) doubted_.push_back(tail.token);
}

// Prices the tokens below a node, where the items of `state` begin.
void Pricer::enter(const Trie& trie, u32 node, const State* state) {
  if (state->doubtful)
    return trie.each_child(trie[node], state->first,
                           [&](u32 child, u8) { doubt(trie.subtree(trie[child])); });
  for (const Item& item : state->items) take(trie, node, item);
}

// The tails of a head are the same after each of its tokens, and for each count of a counted head.
void Pricer::enter_tails(const Trie& tails, const State* state) {
  Hash key = tails.identity().at(state);
  u32* known = tails_.find(key);
  if (known && *known <= room_ && !collecting_) return void(offer(*known));
  u32 most_before = std::exchange(most_, 0);
  size_t doubts_before = doubted_.size();
  enter(tails, Trie::kRoot, state);
  if (!collecting_ && !stopped_ && doubted_.size() == doubts_before)
    *(known ? known : tails_.insert(key, arena_.make<u32>())) = most_;
  most_ = std::max(most_, most_before);
}

// Prices the tokens below a node that begin with a byte of the item's head.
void Pricer::take(const Trie& trie, u32 node, Item item) {
  stopped_ |= items_left_-- == 0;
  if (stopped_) return;
  // Noting a key's text would make a new head for every node of the trie.
  if (item.head->phase != HeadKey::Phase::Quote) item.head = states_.heads.without_capture(item.head);
  if (item.head->is_word_list() && !item.head->capture) return price_words(trie, node, item);
  if (item.head->shareable && trie[node].weight >= kMinPricedBySplit && price_split(trie, node, item)) return;
  step_item(trie, node, item, item.head->first);
}

// Takes one of `bytes` with the item's head.
void Pricer::step_item(const Trie& trie, u32 node, const Item& item, const ByteSet& bytes) {
  trie.each_child(trie[node], bytes, [&](u32 child, u8 byte) {
    visit(trie, child, {states_.heads.step(item.head, byte), item.stack});
  });
}

// For the tokens at and below a node, where the item's head has taken the node's byte.
void Pricer::visit(const Trie& trie, u32 index, const Item& item) {
  if (item.head == states_.heads.dead || stopped_) return;
  const TrieNode& node = trie[index];
  if (node.own) offer(trie.own(node), need(item));
  if (!node.child_count) return;
  if (item.head->accepting) enter(trie, index, states_.resume(item.stack, item.head));
  if (item.head->first.any()) take(trie, index, item);
}

// Prices the tokens below `node` that an item with a word list takes.
void Pricer::price_words(const Trie& trie, u32 node, const Item& item) {
  auto wanted = [&](std::span<const Word> words, u32 length) {
    if (stopped_) return WantedTokens::None;
    // If all these words fit, only a token that goes on past the closing quote can fail to.
    bool all_fit = !collecting_ && item.head->encoding != Encoding::Utf8 &&
                   std::ranges::all_of(words, [&](const Word& word) {
                     u32 bound = endings_.bound_of_word(item, word, item.head->term->passed_cost + length);
                     return bound <= room_ && offer(bound);
                   });
    return all_fit ? WantedTokens::WithQuote : WantedTokens::All;
  };
  auto offer_inside = [&](u32 at, std::span<const Word> words, u32 length) {
    if (!stopped_) offer_words(trie.own(trie[at]), item, words, length);
  };
  auto step_head = [&](u32 at, Head* head, const ByteSet& bytes) {
    step_item(trie, at, {head, item.stack}, bytes);
  };
  walk_words(trie, node, item.head, states_.heads, wanted, offer_inside, step_head);
}

// The tokens take `length` characters of each of these words, and fit if the rest of any one of them does.
void Pricer::offer_words(std::span<const Tail> tokens, const Item& item, std::span<const Word> words,
                         u32 length) {
  const Term* term = item.head->term;
  for (size_t i = 0; costs_hold_ && i < words.size(); ++i)
    if (u32 bound = endings_.bound_of_word(item, words[i], term->passed_cost + length); bound <= room_)
      return offer(tokens, bound);
  const Ending* best = &kNoEnding;
  for (size_t i = 0; i < words.size() && best->tokens > room_; ++i)
    if (!endings_.is_hopeless(words[i].cost - term->passed_cost - length, room_))
      best = better(best, endings_.of_word(item, words[i], term->passed_chars + length));
  offer(tokens, tokens_of(best));
}

// Prices an item by the split of its loose head, which lacks the words that a key must not be. Returns false
// if the item is better walked.
bool Pricer::price_split(const Trie& trie, u32 node, const Item& item) {
  u32 reachable = trie.weight_by(trie[node], item.head->first);
  if (reachable < kMinPricedBySplit) return reachable == 0;
  const Ending* after_head = endings_.after_head(item);
  if (is_unsure(after_head)) return false;

  Item loose{without_exclusions(item.head, states_.terms, states_.heads), item.stack};
  State* after = nullptr;
  RelaxedSplit found = take_split(splits_, trie, node, loose.head, [&](const Head* relaxed) {
    after = states_.resume(item.stack, relaxed);
    return shared_follow(after->first, item.head);
  });
  const Split& split = found.split;
  stopped_ |= split.tangled;
  if (stopped_) return true;

  // In an open string, one more character is enough to differ from all the excluded words.
  bool skips_exclusions = !collecting_ && loose.head->term == states_.terms.any_text;
  u32 detour = skips_exclusions && loose.head != item.head ? kWidestChar : 0;
  u32 bound = plus(plus(split.farthest, found.relaxed.slack), plus(detour, after_head->tokens));
  bool all_fit = costs_hold_ && bound <= room_;
  bool has_inside = !split.inside.empty() || split.inside_bits;
  if (has_inside && !all_fit && (&trie != &vocabulary_.trie() || reachable < kMinGradedWeight)) return false;
  if (has_inside && (all_fit || !collecting_)) offer(bound);
  if (collecting_) keep_inside(found.request, split, loose, all_fit || !has_inside);
  if (loose.head != item.head && !skips_exclusions) price_exclusions(trie, node, item, loose.head);
  if (collecting_) add_bits(kept_.data(), inside_.data(), kept_.size());

  found.each_exit([&](const Trie& rest, u32 from) {
    from == Trie::kRoot ? enter_tails(rest, after) : enter(rest, from, after);
  });
  return true;
}

// Puts in `inside_` the tokens that end inside the loose head and fit.
void Pricer::keep_inside(const SplitRequest& request, const Split& split, const Item& loose, bool all_fit) {
  if (!split.inside_bits)
    std::ranges::fill(inside_, 0);
  else
    inside_ = *split.inside_bits;
  for (u32 token : split.inside) set_bit(inside_.data(), token);
  // The split may hold the node's own tokens, which whoever walked to it has priced.
  for (Tail tail : request.trie.own(request.trie[request.node])) clear_bit(inside_.data(), tail.token);
  if (all_fit) return;
  ByteSet follow = loose.head->encoding == Encoding::Utf8 ? request.follow : ByteSet{};
  // A head with a minimum length, or with a pattern and any length limit, changes after every token. Its
  // pattern alone does not, so the pattern's grades are more likely to be cached.
  const Split* graded = nullptr;
  if (Head* pattern = without_lengths(request.head, states_);
      pattern != without_greatest_count(request.head, states_))
    graded = &splits_.graded({request.trie, request.node, pattern, follow}, Grading::ByHeadAndLength);
  if (!graded || graded->tangled)
    graded = &splits_.graded(
        {request.trie, request.node, without_greatest_count(request.head, states_), follow}, Grading::ByHead);
  stopped_ |= graded->tangled;
  Head* start = without_greatest_count(loose.head, states_);
  for (const Grade& grade : graded->grades) {
    Head* head = start;
    for (char byte : vocabulary_.texts()[grade.example].substr(request.trie[request.node].depth))
      head = states_.heads.step(head, u8(byte));
    if (head != states_.heads.dead && offer(need({head, loose.stack}))) continue;
    if (!grade.bits.empty()) remove_bits(inside_.data(), grade.bits.data(), inside_.size());
    for (u32 token : grade.tokens) clear_bit(inside_.data(), token);
  }
}

// The true head differs from the loose one only along the words that it leaves out. So the tokens on those
// paths are priced one by one. A token that only the loose head takes is doubted.
void Pricer::price_exclusions(const Trie& trie, u32 node, const Item& item, Head* loose) {
  auto refused = [&](u32 at, Head*) {
    // When only checking that all tokens fit, it does no harm to count one that the true head refuses.
    if (collecting_) doubt(trie.subtree(trie[at]));
  };
  auto taken = [&](u32 at, Head* head) {
    if (stopped_) return false;
    if (trie[at].own) offer(trie.own(trie[at]), need({head, item.stack}));
    if (collecting_)
      for (Tail tail : trie.own(trie[at])) clear_bit(inside_.data(), tail.token);
    return true;
  };
  walk_exclusions(trie, node, item.head, loose, states_.heads, false, refused, taken);
}

}  // namespace mw
