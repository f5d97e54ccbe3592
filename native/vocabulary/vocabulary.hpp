// A tokenizer's tokens, indexed for masks: as a trie to walk, as sets of bits that spare most walks, and with
// the cache of splits that all its grammars share.
//
// All that depends on the tokens alone is done here, once, so that a new grammar starts with no pass over the
// vocabulary. Building takes a sort of the tokens, and memory in proportion to their bytes.
//
// It is immutable but for the cache, which has its own locks, and an atomic counter. So it is safe to share
// between threads.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "vocabulary/char_tree.hpp"
#include "vocabulary/split_cache.hpp"
#include "vocabulary/token_index.hpp"

namespace mw {

// While it is set, this thread uses it in place of the vocabulary's cache (matcher/audit.hpp).
inline thread_local SplitCache* private_cache = nullptr;

class Vocabulary {
 public:
  // Walks recurse once for each byte of a token, so this bounds their stack.
  static constexpr size_t kMaxTokenBytes = 2048;
  // Far above any model's vocabulary. It makes a mistaken size an error rather than a huge allocation.
  static constexpr size_t kMaxTokens = 1 << 24;

  // A token without text is special, whether or not it has a name.
  Vocabulary(TokenTexts texts, std::unordered_map<std::string, u32> special_tokens, size_t cache_bytes);

  u32 size() const { return texts_.size(); }
  // The 32-bit words of one mask.
  u32 words() const { return (size() + 31) / 32; }
  u32 longest_token() const { return trie_[Trie::kRoot].height; }
  const TokenTexts& texts() const { return texts_; }
  const TokenBits& text_tokens() const { return text_tokens_; }
  const Trie& trie() const { return trie_; }
  // The tokens with a quote or a backslash that can come between two characters of a string in JSON. Most
  // others with one are from program text, such as `");` and `\d`, and lie all over the whole trie.
  const Trie& quoted_trie() const { return quoted_trie_; }
  // The tokens with white space after their first byte. They are few, but lie all over the trie too.
  const Trie& spaced_trie() const { return spaced_trie_; }
  const TokenIndex& index() const { return index_; }
  const CharTree& char_tree(bool folded) const { return folded ? folded_tree_ : char_tree_; }
  SplitCache& cache() const { return private_cache ? *private_cache : cache_; }

  std::optional<u32> special_token(const std::string& name) const;
  // A special token, or else the token with that text.
  std::optional<u32> token_named(const std::string& name) const;
  // The trie's node for a non-empty text, or the root if no token starts with it.
  u32 node_of(std::string_view text) const;
  // A token whose text ends at that node, of those in `permitted` if it is given.
  std::optional<u32> token_at(u32 node, const u32* permitted) const;
  // Appends the fewest tokens that make up `text`, of those in `permitted` if it is given.
  bool tokenize(std::string_view text, const u32* permitted, std::vector<u32>& tokens) const;
  // The bytes of UTF-8 that are no token, or none of those in `permitted` if it is given.
  ByteSet missing_bytes(const u32* permitted) const;

  void count_walk(u64 nodes) const { nodes_walked_.fetch_add(nodes, std::memory_order_relaxed); }
  u64 nodes_walked() const { return nodes_walked_; }
  size_t index_bytes() const {
    return texts_.bytes() + trie_.bytes() + quoted_trie_.bytes() + spaced_trie_.bytes() + index_.bytes() +
           char_tree_.bytes() + folded_tree_.bytes();
  }

 private:
  TokenTexts texts_;
  std::unordered_map<std::string, u32> special_tokens_;
  TokenBits text_tokens_;
  Trie trie_, quoted_trie_, spaced_trie_;
  TokenIndex index_;
  CharTree char_tree_, folded_tree_;
  mutable SplitCache cache_;
  mutable std::atomic<u64> nodes_walked_{};
};

}  // namespace mw
