#include "masks/readings.hpp"

#include <map>

#include "masks/relaxed_split.hpp"

namespace mw {
namespace {

constexpr u32 kMaxReadingDepth = 300;
// A subtree with fewer tokens is quicker to walk than its split is to make.
constexpr u32 kMinWeightToSplit = 64;
constexpr ByteSet kEveryByte = ByteSet::range(0, 255);

// A larger set of the bytes that may follow a head is safe, and lets more places share its split. Only two
// things matter for speed: whether the set overlaps the head's own first bytes, above all small letters, and
// whether it has bytes that are not ASCII.
ByteSet coarse(const ByteSet& follow, const Head* head) {
  ByteSet bytes = follow.meets(ByteSet::range(0x80, 0xFF)) ? kEveryByte : ByteSet::range(0, 0x7F);
  ByteSet letters = head->first & kLetterLeads;
  if (follow.meets(letters)) return bytes;
  return bytes - (follow.meets(head->first) ? letters : head->first);
}

// No keyword begins with "eqa". A head that takes those letters is a name or free text, and would be slow to
// walk.
bool takes_any_word(Head* head, Heads& heads) {
  if (head->phase != HeadKey::Phase::Whole || head->is_word_list()) return false;
  for (char letter : std::string_view("eqa"))
    if ((head = heads.step(head, u8(letter))) == heads.dead) return false;
  return true;
}

// As a rule a scan's guards say what may follow it. But free text with a greatest count leaves none once it
// is full, and nearly every token would leave a tail there. Only its stack then says what follows.
bool may_end_within_a_word(Head* head, u32 longest_token, Heads& heads) {
  if (!head->scan()->follow.has('e')) return false;
  for (u32 letters = 0; letters < longest_token; ++letters) {
    Head* before = std::exchange(head, heads.step(head, 'e'));
    if (head == heads.dead || head == before) return false;
    if (head->accepting && head->boundary()->next.has('e')) return letters > 1;
  }
  return false;
}

}  // namespace

struct Readings::Draft {
  std::vector<Position*> exits;
  std::vector<u32> tokens, token_costs, part_costs;
  std::vector<const Reading*> parts;
  u32 farthest = 0;
  const Twig* twig = nullptr;  // if it is of one, it has `twig_tokens` in place of `tokens` and `parts`
  u64 twig_tokens = 0;
  std::array<u32, Twig::kMaxTokens> twig_costs;  // of those tokens, by their cheapest parse

  // `tail` is the trie's own, and `cost` what is left to read after it.
  void add(const Tail& tail, u32 cost) {
    MW_ASSERT(!twig || size_t(&tail - twig->tokens) < Twig::kMaxTokens);
    if (twig) {
      size_t index = &tail - twig->tokens;
      twig_costs[index] = twig_tokens >> index & 1 ? std::min(twig_costs[index], cost) : cost;
      twig_tokens |= u64(1) << index;
    } else {
      tokens.push_back(tail.token);
      token_costs.push_back(cost);
      farthest = std::max(farthest, cost);
    }
  }

  void add(const Reading& part, u32 cost_after) {
    MW_ASSERT(!twig);
    if (!part.has_tokens()) return;
    parts.push_back(&part);
    part_costs.push_back(cost_after);
    farthest = std::max(farthest, plus(part.farthest, cost_after));
  }
};

Readings::Readings(States& states, const Vocabulary& vocabulary)
    : states_(states),
      vocabulary_(vocabulary),
      positions_(states.arena, vocabulary.texts()),
      splits_(vocabulary, states.terms, states.heads) {
  find_ends();
}

// FIRST and FOLLOW, as in a parser generator, but of bytes. A node outranks those that it can begin with.
void Readings::find_ends() {
  std::vector<const GrammarNode*> nodes;
  for (std::vector<const GrammarNode*> pending{states_.graph.root}; !pending.empty();) {
    const GrammarNode* node = pending.back();
    pending.pop_back();
    if (node->rank >= nodes.size()) nodes.resize(node->rank + 1);
    if (!std::exchange(nodes[node->rank], node) && node->matches_something())
      pending.insert(pending.end(), node->children.begin(), node->children.end());
  }
  ends_.resize(nodes.size());
  own_bytes_ += ends_.size() * sizeof(Ends);
  std::erase_if(nodes, [](auto* node) { return !node || !node->matches_something(); });
  for (const GrammarNode* node : nodes) {
    if (node->head) ends_[node->rank].first = node->head->first;
    for (const GrammarNode* child : node->children) {
      ends_[node->rank].first |= ends_[child->rank].first;
      if (node->kind == GrammarNode::Kind::Seq && !child->nullable()) break;
    }
  }
  // A lexer's heads know what may follow them.
  if (!states_.graph.scanners.empty()) {
    for (Ends& ends : ends_) ends.follow = kEveryByte;
    return;
  }
  while (!nodes.empty()) {
    const GrammarNode* node = nodes.back();
    nodes.pop_back();
    ByteSet follow = ends_[node->rank].follow;
    for (size_t i = node->children.size(); i--;) {
      const GrammarNode* child = node->children[i];
      Ends& ends = ends_[child->rank];
      if (node->kind == GrammarNode::Kind::Repeat && node->max_count > 1) follow |= ends.first;
      if (!follow.within(ends.follow) && child->matches_something()) nodes.push_back(child);
      ends.follow |= follow;
      if (node->kind == GrammarNode::Kind::Seq) follow = child->nullable() ? follow | ends.first : ends.first;
    }
  }
}

// At least the bytes that a stack can begin with. Its closure would tell, but is far more work.
const ByteSet& Readings::first_of(const Stack* stack, u32 depth) {
  if (depth == kMaxReadingDepth) return kEveryByte;
  if (const ByteSet* known = stack_firsts_.find(Hash{}.at(stack))) return *known;
  ByteSet first;
  states_.work.spend(stack->edges.size());
  for (const Edge& edge : stack->edges) {
    bool is_sequence = edge.node->kind == GrammarNode::Kind::Seq;
    for (const GrammarNode* child : edge.node->children.subspan(is_sequence ? edge.place : 0)) {
      first |= ends_[child->rank].first;
      if (!child->nullable()) break;
    }
    if (edge.cost == 0) first |= first_of(edge.rest, depth + 1);
  }
  return *stack_firsts_.insert(Hash{}.at(stack), &(*states_.arena.make<ByteSet>() = first));
}

// Most nodes only hand on what one child has read, and then share its reading.
const Reading& Readings::publish(Draft& draft) {
  states_.work.spend(1 + (draft.exits.size() + draft.parts.size()) / 8);
  if (draft.exits.empty() && draft.tokens.empty() && draft.parts.empty()) return nothing_;
  remove_repeats(draft.exits);
  const Reading* only = draft.parts.size() == 1 && draft.tokens.empty() ? draft.parts[0] : nullptr;
  bool has_same_exits = only && std::ranges::equal(only->exits, draft.exits);
  if (has_same_exits && only->farthest == draft.farthest) return *only;
  Arena& arena = states_.arena;
  std::span<u32> costs = arena.array<u32>(draft.tokens.size() + draft.parts.size());
  std::ranges::copy(draft.part_costs, std::ranges::copy(draft.token_costs, costs.begin()).out);
  return *arena.make<Reading>() = {has_same_exits ? only->exits : arena.copy(draft.exits),
                                   arena.copy(draft.tokens),
                                   nullptr,
                                   arena.copy(draft.parts),
                                   draft.farthest,
                                   costs.data()};
}

const Reading& Readings::of(const Item& item) {
  const Head* head = item.head;
  if (head->tokens) return nothing_;
  ByteSet follow = kEveryByte;
  if (states_.graph.scanners.empty()) follow = coarse(first_of(item.stack, 0), head);
  if (head->scan() && may_end_within_a_word(item.head, vocabulary_.longest_token(), states_.heads))
    follow = first_of(item.stack, 0);
  return read_head(item.head, vocabulary_.trie(), Trie::kRoot, follow);
}

const Reading& Readings::of(const Edge& edge, PositionList from) {
  Hash sum;
  for (const Position* position : from) sum = sum + position->hash;
  Hash key = Hash{}.with(1).at(edge.node).with(edge.place).with(sum);
  if (const Reading* known = readings_.find(key)) return *known;
  Draft draft;
  if (edge.node->kind == GrammarNode::Kind::Seq)
    read_sequence(edge.node, edge.place, from, 0, draft);
  else if (edge.node->kind == GrammarNode::Kind::Repeat)
    read_repeat(edge.node, edge.place, from, 0, draft);
  else
    draft.exits.assign(from.begin(), from.end());
  return *readings_.insert(key, &publish(draft));
}

Head* Readings::head_at(const GrammarNode* node, const Position& from) {
  return from.boundary ? states_.after_boundary(node->head, *from.boundary) : node->head;
}

// These read the node's texts that are not empty.
const Reading& Readings::read(const GrammarNode* node, Position* from, u32 depth) {
  if (node->head) {
    Head* head = head_at(node, *from);
    if (!head->first.meets(from->next)) return nothing_;
    return read_head(head, *from->trie, from->node, ends_[node->rank].follow);
  }
  Hash key = from->hash.at(node);
  if (const Reading* known = readings_.find(key)) return *known;
  Draft draft;
  read_children(node, from, depth, draft);
  return *readings_.insert(key, &publish(draft));
}

const Readings::TwigReading& Readings::read(const GrammarNode* node, Position* from, const Twig& twig,
                                            u32 depth) {
  Hash key = twig.texts_hash.at(node).at(from->boundary);
  if (const TwigReading* known = twigs_.find(key)) return *known;
  Draft draft;
  draft.twig = &twig;
  if (Head* head = node->head ? head_at(node, *from) : nullptr)
    walk(head, *from->trie, from->node, head->scan() ? head->scan()->follow : ends_[node->rank].follow,
         draft);
  else
    read_children(node, from, depth, draft);
  states_.work.spend(1 + draft.exits.size() / 8);
  if (!draft.twig_tokens && draft.exits.empty()) return *twigs_.insert(key, &no_twig_);
  positions_.remove_repeats(draft.exits);
  auto exits = states_.arena.array<Twig::Place>(draft.exits.size());
  std::ranges::transform(draft.exits, exits.begin(), [&](Position* exit) { return twig.place_of(*exit); });
  std::span<u32> costs = states_.arena.array<u32>(std::popcount(draft.twig_tokens));
  for (u64 rest = draft.twig_tokens; u32& cost : costs)
    cost = draft.twig_costs[std::countr_zero(std::exchange(rest, rest & (rest - 1)))];
  return *twigs_.insert(key,
                        &(*states_.arena.make<TwigReading>() = {draft.twig_tokens, exits, costs.data()}));
}

void Readings::read_children(const GrammarNode* node, Position* from, u32 depth, Draft& draft) {
  if (depth == kMaxReadingDepth) throw TooDeep{};
  if (node->kind == GrammarNode::Kind::Seq)
    read_sequence(node, 0, {&from, 1}, depth + 1, draft);
  else if (node->kind == GrammarNode::Kind::Repeat)
    read_repeat(node, 0, {&from, 1}, depth + 1, draft);
  else
    for (const GrammarNode* child : node->children)
      read_each(child, {&from, 1}, 0, depth + 1, draft, draft.exits);
  std::erase(draft.exits, from);
}

void Readings::read_each(const GrammarNode* node, PositionList from, u32 cost_after, u32 depth, Draft& draft,
                         std::vector<Position*>& exits) {
  states_.work.spend(1 + from.size() / 16);
  const ByteSet& first = ends_[node->rank].first;
  for (Position* position : from) {
    if (!first.meets(position->next)) continue;
    while (node->children.size() == 1 && node->kind != GrammarNode::Kind::Repeat) node = node->children[0];
    if (std::optional<Twig> twig = Positions::twig(*position, first)) {
      const TwigReading& reading = read(node, position, *twig, depth);
      const u32* cost = reading.costs;
      for (u64 rest = reading.tokens; rest; rest &= rest - 1)
        draft.add(twig->tokens[std::countr_zero(rest)], plus(*cost++, cost_after));
      for (const Twig::Place& exit : reading.exits) exits.push_back(positions_.at(*twig, exit));
    } else {
      const Reading& reading = read(node, position, depth);
      draft.add(reading, cost_after);
      exits.insert(exits.end(), reading.exits.begin(), reading.exits.end());
    }
  }
}

void Readings::read_sequence(const GrammarNode* node, u32 place, PositionList from, u32 depth, Draft& draft) {
  for (std::vector<Position*> next; place < node->children.size() && !from.empty(); ++place) {
    const GrammarNode* child = node->children[place];
    next.clear();
    read_each(child, from, node->suffix_costs[place + 1], depth, draft, next);
    if (child->nullable()) next.insert(next.end(), from.begin(), from.end());
    remove_repeats(next);
    draft.exits.swap(next);
    from = draft.exits;
  }
}

// Goes a round at a time. Once the least count is met, a position that comes up again has less room than
// before, and nothing to add.
void Readings::read_repeat(const GrammarNode* node, u32 count, PositionList from, u32 depth, Draft& draft) {
  const GrammarNode* body = node->children[0];
  u32 low = body->nullable() ? 0 : node->min_count;
  for (std::vector<Position*> round(from.begin(), from.end()), next; !round.empty();
       round.swap(next), ++count) {
    if (count >= low) {
      size_t known = draft.exits.size();
      draft.exits.insert(draft.exits.end(), round.begin(), round.end());
      remove_repeats(draft.exits);
      round.assign(draft.exits.begin() + known, draft.exits.end());
    }
    if (count == node->max_count) return;
    next.clear();
    read_each(body, round, times(body->cost, low - std::min(low, count + 1)), depth, draft, next);
    remove_repeats(next);
  }
}

const Reading& Readings::read_head(Head* head, const Trie& trie, u32 node, const ByteSet& given_follow) {
  const Scan* scan = head->scan();
  Hash key = Hash{}.with(2, node).at(&trie).at(head);
  if (!kEveryByte.within(given_follow))
    for (u64 word : given_follow.words) key = key.with(word);
  if (const Reading* known = readings_.find(key)) return *known;
  Draft draft;
  walk(head, trie, node, scan ? scan->follow & given_follow : given_follow, draft);
  return *readings_.insert(key, &publish(draft));
}

// Adds what lies below `node`, where `head` is the one after the bytes that lead to it.
void Readings::walk(Head* head, const Trie& trie, u32 node, const ByteSet& follow, Draft& draft) {
  if (!draft.twig && trie[node].weight >= kMinWeightToSplit && read_split(head, trie, node, follow, draft))
    return;
  states_.work.note(1);
  // A boundary may forbid a byte that the head's `first` holds, and a twig lacks the tokens that begin so.
  bool is_twigs_start = draft.twig && node == draft.twig->from->node;
  ByteSet wanted = is_twigs_start ? head->first & draft.twig->from->next : head->first;
  trie.each_child(trie[node], wanted, [&](u32 child, u8 byte) {
    Head* next = states_.heads.step(head, byte);
    if (next == states_.heads.dead) return;
    for (const Tail& tail : trie.own(trie[child])) draft.add(tail, next->cost);
    if (!trie[child].child_count) return;
    if (next->accepting) {
      bool goes_on = false;
      const Boundary* boundary = next->boundary();
      trie.each_child(trie[child], boundary ? boundary->next & follow : follow,
                      [&](u32, u8) { goes_on = true; });
      if (goes_on) draft.exits.push_back(positions_.at(trie, child, boundary));
    }
    if (next->first.any()) walk(next, trie, child, follow, draft);
  });
}

// Returns false if the head is better walked, or has to be.
bool Readings::read_split(Head* head, const Trie& trie, u32 node, const ByteSet& given_follow, Draft& draft) {
  const Scan* scan = head->scan();
  bool ends_alike = !scan || scan->has_one_boundary;
  if (!takes_any_word(head, states_.heads) || (!ends_alike && &trie != &vocabulary_.trie())) return false;
  ByteSet follow = scan ? scan->follow & given_follow : coarse(given_follow, head);
  RelaxedSplit found = take_split(splits_, trie, node, head, [&](const Head*) { return follow; });
  const Split& split = found.split;
  if (split.tangled || found.relaxed.excludes_words) return false;

  Hash key = Hash{}.with(3).at(&split);
  const Reading* inside = readings_.find(key);
  if (!inside) {
    const u32* bits = split.inside_bits ? split.inside_bits->data() : nullptr;
    Draft ends;
    u32 start = trie[node].depth;
    found.each_exit([&](const Trie& rest, u32 from) {
      if (ends_alike) return ends.exits.push_back(positions_.at(rest, from, head->boundary()));
      if (&rest != &trie) return sort_tails(found.relaxed.head, start, rest, ends);
      std::string_view text = vocabulary_.texts()[trie.subtree(trie[from])[0]].substr(0, trie[from].depth);
      ends.exits.push_back(positions_.at(trie, from, boundary_after(found.relaxed.head, text.substr(start))));
    });
    Arena& arena = states_.arena;
    inside = readings_.insert(
        key, &(*arena.make<Reading>() = {arena.copy(ends.exits), split.inside, bits, {}, 0}));
  }
  draft.add(*inside, found.farthest());
  draft.exits.insert(draft.exits.end(), inside->exits.begin(), inside->exits.end());
  return true;
}

const Boundary* Readings::boundary_after(Head* head, std::string_view text) {
  for (char byte : text) head = states_.heads.step(head, u8(byte));
  return head->boundary();
}

// A split does not note which boundary each tail follows, so they are put in a trie for each. The head began
// `start` bytes into their tokens.
void Readings::sort_tails(Head* head, u32 start, const Trie& tails, Draft& draft) {
  states_.work.note(tails[Trie::kRoot].weight / 4);
  std::map<u32, std::pair<const Boundary*, std::vector<Tail>>> groups;
  for (Tail tail : tails.subtree(tails[Trie::kRoot])) {
    std::string_view text = vocabulary_.texts()[tail.token];
    const Boundary* boundary = boundary_after(head, text.substr(start, tail.offset - start));
    if (!boundary->next.has(u8(text[tail.offset]))) continue;
    groups[boundary->number].first = boundary;
    groups[boundary->number].second.push_back(tail);
  }
  for (auto& [number, group] : groups) {
    auto [trie, is_new] = tries_.insert(vocabulary_.cache().share(vocabulary_.texts(), group.second));
    if (is_new) own_bytes_ += (*trie)->bytes();
    draft.exits.push_back(positions_.at(**trie, Trie::kRoot, group.first));
  }
}

}  // namespace mw
