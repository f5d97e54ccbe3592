#include "masks/positions.hpp"

namespace mw {
namespace {

// Each node's count of children is part of it, so different subtrees are different sequences of numbers.
Hash with_texts(Hash hash, const Trie& trie, u32 index) {
  const TrieNode& node = trie[index];
  hash = hash.with(node.own, node.child_count << 8 | trie.label(index));
  for (u32 i = 0; i < node.child_count; ++i) hash = with_texts(hash, trie, node.first_child + i);
  return hash;
}

}  // namespace

Twig::Place Twig::place_of(const Position& position) const {
  const Trie& trie = *from->trie;
  const TrieNode& node = trie[position.node];
  return {u32(trie.subtree(node).data() - tokens), u32(node.depth - trie[from->node].depth),
          position.boundary};
}

Position* Positions::at(const Trie& trie, u32 node, const Boundary* boundary) {
  Hash hash = Hash{}.at(&trie).with(node).at(boundary);
  if (Position* known = table_.find(hash)) return known;
  Position* made = arena_.make<Position>();
  *made = {hash, &trie, node, boundary, {}, arena_.array<Position::Child>(trie[node].child_count).data()};
  Position::Child* children = made->children;
  trie.each_child(trie[node], boundary ? boundary->next : ByteSet::range(0, 255), [&](u32 child, u8 byte) {
    made->next.add(byte);
    *children++ = {child, trie[child].first_tail, trie[child].weight, {}};
  });
  return table_.insert(hash, made);
}

Position* Positions::at(const Twig& twig, const Twig::Place& place) {
  const Trie& trie = *twig.from->trie;
  u32 node = twig.from->node;
  for (char byte : texts_[twig.tokens[place.token]].substr(trie[node].depth, place.length))
    node = trie.child(trie[node], u8(byte));
  return at(trie, node, place.boundary);
}

std::optional<Twig> Positions::twig(const Position& from, const ByteSet& bytes) {
  const Trie& trie = *from.trie;
  ByteSet wanted = bytes & from.next;
  const Position::Child& last = from.children[from.next.rank(wanted.last())];
  u32 first_tail = from.children[from.next.rank(wanted.first())].first_tail;
  if (last.first_tail + last.weight - first_tail > Twig::kMaxTokens) return {};
  Twig twig{&from, trie.subtree(trie[Trie::kRoot]).data() + first_tail, {}};
  wanted.each([&](u8 byte) {
    Position::Child& child = from.children[from.next.rank(byte)];
    if (child.texts_hash == Hash{}) child.texts_hash = with_texts({}, trie, child.node);
    twig.texts_hash = twig.texts_hash.with(child.first_tail - first_tail).with(child.texts_hash);
  });
  return twig;
}

void Positions::remove_repeats(std::vector<Position*>& positions) {
  u64 stamp = ++stamp_;
  std::erase_if(positions,
                [&](Position* position) { return std::exchange(position->stamp, stamp) == stamp; });
}

}  // namespace mw
