#include "vocabulary/vocabulary.hpp"

namespace mw {
namespace {

std::vector<Tail> whole_tokens(const TokenTexts& texts) {
  if (texts.size() == 0 || texts.size() > Vocabulary::kMaxTokens)
    throw std::invalid_argument("a vocabulary has from 1 to " + std::to_string(Vocabulary::kMaxTokens) +
                                " tokens");
  std::vector<Tail> tails;
  for (u32 token = 0; token < texts.size(); ++token) {
    if (texts[token].size() > Vocabulary::kMaxTokenBytes)
      throw std::invalid_argument("token " + std::to_string(token) + " is longer than " +
                                  std::to_string(Vocabulary::kMaxTokenBytes) +
                                  " bytes; give None in its place");
    if (!texts[token].empty()) tails.push_back({token, 0});
  }
  return tails;
}

// It may keep too many, since a head still judges each.
std::vector<Tail> quoted_tokens(const TokenTexts& texts, const Trie& all) {
  constexpr ByteSet kAfterBackslash = ByteSet::of("\"\\/bfnrtu"), kAfterQuote = kJsonMarks | kJsonSpaces;
  std::vector<Tail> kept;
  for (Tail tail : all.subtree(all[Trie::kRoot])) {
    std::string_view text = texts[tail];
    auto mark = std::ranges::find_if(text, [](char byte) { return kQuoteAndBackslash.has(u8(byte)); });
    if (mark == text.end()) continue;
    if (mark + 1 == text.end() || (*mark == '"' ? kAfterQuote : kAfterBackslash).has(u8(mark[1])))
      kept.push_back(tail);
  }
  return kept;
}

std::vector<Tail> spaced_tokens(const TokenTexts& texts, const Trie& all) {
  std::vector<Tail> kept;
  for (Tail tail : all.subtree(all[Trie::kRoot]))
    if (ByteSet::of(texts[tail].substr(1)).meets(kJsonSpaces)) kept.push_back(tail);
  return kept;
}

}  // namespace

Vocabulary::Vocabulary(TokenTexts texts, std::unordered_map<std::string, u32> special_tokens,
                       size_t cache_bytes)
    : texts_(std::move(texts)),
      special_tokens_(std::move(special_tokens)),
      text_tokens_(words()),
      trie_(texts_, whole_tokens(texts_), Hash{}),
      quoted_trie_(texts_, quoted_tokens(texts_, trie_), Hash{}.with(1)),
      spaced_trie_(texts_, spaced_tokens(texts_, trie_), Hash{}.with(2)),
      index_(texts_),
      char_tree_(trie_, words()),
      folded_tree_(char_tree_.folded()),
      cache_(cache_bytes) {
  for (Tail tail : trie_.subtree(trie_[Trie::kRoot])) set_bit(text_tokens_.data(), tail.token);
  for (auto& [name, token] : special_tokens_)
    if (token >= size()) throw std::invalid_argument("the special token " + name + " has an id out of range");
}

std::optional<u32> Vocabulary::special_token(const std::string& name) const {
  auto found = special_tokens_.find(name);
  return found == special_tokens_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<u32> Vocabulary::token_named(const std::string& name) const {
  auto special = special_token(name);
  return special ? special : token_at(node_of(name), nullptr);
}

u32 Vocabulary::node_of(std::string_view text) const {
  u32 node = Trie::kRoot;
  for (char byte : text)
    if ((node = trie_.child(trie_[node], u8(byte))) == Trie::kRoot) break;
  return node;
}

// Of tokens with the same text, the highest id: byte-fallback tokens come before the ordinary ones that
// models write.
std::optional<u32> Vocabulary::token_at(u32 node, const u32* permitted) const {
  std::optional<u32> best;
  for (Tail tail : trie_.own(trie_[node]))
    if (!permitted || test_bit(permitted, tail.token)) best = std::max(best.value_or(0), tail.token);
  return best;
}

// A shortest path, found from the end backwards: best[i] is the fewest tokens for the text from byte i
// on, and the first of them. Ties go to the longer first token.
bool Vocabulary::tokenize(std::string_view text, const u32* permitted, std::vector<u32>& tokens) const {
  struct Choice {
    u32 count = kNever, token = 0;
  };
  std::vector<Choice> best(text.size() + 1);
  best.back().count = 0;
  for (size_t start = text.size(); start--;) {
    u32 node = Trie::kRoot;
    for (size_t end = start; end < text.size(); ++end) {
      if ((node = trie_.child(trie_[node], u8(text[end]))) == Trie::kRoot) break;
      u32 count = plus(best[end + 1].count, 1);
      if (count == kNever || count > best[start].count) continue;
      if (auto token = token_at(node, permitted)) best[start] = {count, *token};
    }
  }
  if (best[0].count == kNever) return false;
  for (size_t at = 0; at < text.size(); at += texts_[best[at].token].size()) tokens.push_back(best[at].token);
  return true;
}

ByteSet Vocabulary::missing_bytes(const u32* permitted) const {
  ByteSet missing = kLeadBytes | kContinuationBytes;
  trie_.each_child(trie_[Trie::kRoot], ByteSet(missing), [&](u32 node, u8 byte) {
    if (trie_[node].own && (!permitted || token_at(node, permitted))) missing -= ByteSet::range(byte, byte);
  });
  return missing;
}

}  // namespace mw
