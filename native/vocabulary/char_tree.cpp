#include "vocabulary/char_tree.hpp"

#include <unordered_map>

#include "table/table.hpp"

namespace mw {
namespace {

// Its range is empty if no valid character begins so.
CharTree::Label label_of(const std::string& bytes) {
  constexpr u32 kLeastOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
  u8 lead = u8(bytes[0]);
  u32 size = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4, missing = size - u32(bytes.size());
  u32 bits = lead & (size == 1 ? 0x7F : 0xFF >> (size + 1));
  for (char byte : bytes.substr(1)) bits = bits << 6 | (byte & 0x3F);
  u32 first = std::max(bits << 6 * missing, kLeastOfSize[size]);
  u32 last = std::min(((bits + 1) << 6 * missing) - 1, lead == 0xED ? kFirstSurrogate - 1 : kMaxChar);
  return {bytes, first, last, missing};
}

}  // namespace

struct CharTree::Builder {
  const Trie& trie;
  CharTree& tree;
  std::vector<u32> places{Trie::kRoot, Trie::kRoot};  // for each node, the trie's; the root for a last one
  std::unordered_map<u32, u32> label_numbers = {};

  // `packed` holds the bytes of the character so far, the last one lowest.
  u32 label_for(u32 packed) {
    if (packed < 0x80) return packed;
    auto [entry, fresh] = label_numbers.try_emplace(packed, u32(tree.labels_.size()));
    if (fresh) {
      std::string bytes;
      for (; packed; packed >>= 8) bytes.insert(bytes.begin(), char(packed));
      tree.labels_.push_back(label_of(bytes));
    }
    return entry->second;
  }

  void add_children(u32 parent, u32 place, u32 packed) {
    trie.each_child(trie[place], packed ? kContinuationBytes : kLeadBytes, [&](u32 child, u8 byte) {
      u32 label = label_for(packed << 8 | byte);
      if (tree.labels_[label].first > tree.labels_[label].last) return;
      bool is_whole = tree.labels_[label].missing == 0;
      if (is_whole || trie[child].own) {
        for (Tail tail : trie.own(trie[child])) tree.ends_[tail.token] = u32(tree.nodes_.size());
        tree.nodes_.push_back({parent, label});
        places.push_back(is_whole && trie[child].child_count ? child : Trie::kRoot);
      }
      if (!is_whole) add_children(parent, child, packed << 8 | byte);
    });
  }
};

CharTree::CharTree(const Trie& trie, u32 token_words) : ends_(token_words * 32, kNowhere) {
  for (u32 c = 0; c < 0x80; ++c) labels_.push_back(label_of(std::string(1, char(c))));
  nodes_.reserve(trie.size() + 1);
  nodes_.resize(kRoot + 1);
  Builder builder{trie, *this};
  for (u32 node = kRoot; node < nodes_.size(); ++node)
    if (node == kRoot || builder.places[node] != Trie::kRoot)
      builder.add_children(node, builder.places[node], 0);
}

// The first letter of a script to come up stands for all of them.
CharTree CharTree::folded() const {
  CharTree tree;
  std::vector<u32> new_labels, script_labels(std::size(kScripts), kNever);
  for (const Label& label : labels_) {
    auto holds_it = [&](auto script) { return script.first <= label.first && label.first <= script.second; };
    size_t script = std::ranges::find_if(kScripts, holds_it) - kScripts;
    u32 own = kNever, &number = label.missing || script == script_labels.size() ? own : script_labels[script];
    if (number == kNever) {
      number = u32(tree.labels_.size());
      tree.labels_.push_back(label);
    }
    new_labels.push_back(number);
  }
  std::vector<u32> new_nodes{kNowhere, kRoot};
  std::unordered_map<u64, u32> children;
  tree.nodes_.resize(kRoot + 1);
  for (auto [parent, label] : nodes().subspan(kRoot + 1)) {
    Node node{new_nodes[parent], new_labels[label]};
    auto [child, is_new] = children.try_emplace(u64(node.parent) << 32 | node.label, u32(tree.nodes_.size()));
    if (is_new) tree.nodes_.push_back(node);
    new_nodes.push_back(child->second);
  }
  tree.nodes_.shrink_to_fit();
  tree.ends_.reserve(ends_.size());
  for (u32 node : ends_) tree.ends_.push_back(new_nodes[node]);
  return tree;
}

}  // namespace mw
