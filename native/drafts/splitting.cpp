#include "drafts/splitting.hpp"

namespace mw::drafts {
namespace {

constexpr u32 kLongestSplit = 48;

bool is_sign(char c) { return c != kSpecial && !is_alnum(c) && !is_space(c); }

// kNever if there is none, which also ranks last.
u32 token_of(const Vocabulary& vocabulary, std::string_view text) {
  return vocabulary.token_at(vocabulary.node_of(text), nullptr).value_or(kNever);
}

class WordCutter {
 public:
  WordCutter(const Vocabulary& vocabulary, Writer& writer, u32 start)
      : vocabulary_(vocabulary), writer_(writer), start_(start) {}

  u32 end() {
    if (u32 end = tag_end(start_)) return end;
    char first = at(start_);
    if (is_letter(first) || (!is_digit(first) && first != '\n' && is_letter(at(start_ + 1))))
      return skip(start_ + 1, is_letter);
    if (is_digit(first) || (first == ' ' && is_digit(at(start_ + 1)))) return longest_number();
    u32 end = start_ + (first == ' ');
    while (is_sign(at(end)) && !tag_end(end)) ++end;
    u32 gap = end;
    end = skip(end, is_space);
    // The last space goes with what follows.
    if (writer_.lacks_word() && end == writer_.text().size()) return end - (at(end - 1) == ' ');
    bool is_followed = at(end) != kSpecial && end > std::max(gap, start_ + 1);
    return std::max(start_ + 1, end - (is_followed && at(end - 1) == ' '));
  }

 private:
  char at(u32 index) {
    return index < start_ + kLongestSplit ? writer_.byte_at(index).value_or(kSpecial) : kSpecial;
  }

  u32 skip(u32 index, bool (*is_part)(char)) {
    while (is_part(at(index))) ++index;
    return index;
  }

  // The end of the longest token from `start` that `is_wanted`, or 0.
  template <class Filter>
  u32 longest_token(u32 start, Filter is_wanted) {
    const Trie& trie = vocabulary_.trie();
    u32 found = 0;
    for (u32 end = start, node = Trie::kRoot; trie[node].child_count && at(end) != kSpecial;) {
      if ((node = trie.child(trie[node], u8(at(end++)))) == Trie::kRoot) break;
      if (trie[node].own && is_wanted(writer_.text().substr(start, end - start))) found = end;
    }
    return found;
  }

  // Added tokens are matched before any other cut.
  u32 tag_end(u32 start) { return at(start) == '<' ? longest_token(start, is_tag) : 0; }

  // Digits are grouped from the left, in threes or ones as the vocabulary has them.
  u32 longest_number() {
    auto is_number = [](std::string_view text) { return std::ranges::all_of(text.substr(1), is_digit); };
    return std::max(start_ + 1, longest_token(start_, is_number));
  }

  const Vocabulary& vocabulary_;
  Writer& writer_;
  u32 start_;
};

// Returns false if some part of the word is no token.
bool merge_pairs(const Vocabulary& vocabulary, std::string_view word, std::vector<u32>& tokens) {
  struct Part {
    u32 start, token, with_next = kNever;
  };
  std::vector<Part> parts;
  parts.reserve(word.size() + 1);
  for (u32 start = 0, size; start < word.size(); start += size) {
    // SentencePiece has tokens for whole characters, which no merge of bytes leads to.
    for (size = 1; start + size < word.size() && is_continuation(u8(word[start + size]));) ++size;
    if (size > 1 && token_of(vocabulary, word.substr(start, size)) == kNever) size = 1;
    parts.push_back({start, token_of(vocabulary, word.substr(start, size))});
  }
  parts.push_back({u32(word.size()), 0});
  auto rank = [&](size_t i) {
    bool has_next = i + 2 < parts.size();
    parts[i].with_next =
        has_next ? token_of(vocabulary, word.substr(parts[i].start, parts[i + 2].start - parts[i].start))
                 : kNever;
  };
  for (size_t i = 0; i < parts.size(); ++i) rank(i);
  for (;;) {
    auto best = std::ranges::min_element(parts, {}, &Part::with_next);
    if (best->with_next == kNever) break;
    size_t i = size_t(best - parts.begin());
    best->token = best->with_next;
    parts.erase(best + 1);
    rank(i);
    if (i) rank(i - 1);
  }
  parts.pop_back();
  if (std::ranges::count(parts, kNever, &Part::token)) return false;
  for (const Part& part : parts) tokens.push_back(part.token);
  return true;
}

}  // namespace

u32 split_word(const Vocabulary& vocabulary, Writer& writer, u32 start, std::vector<u32>& tokens) {
  std::optional<char> first = writer.byte_at(start);
  if (!first) return start;
  if (*first == kSpecial) {
    tokens.push_back(writer.token_at(start));
    return start + 1;
  }
  u32 end = WordCutter(vocabulary, writer, start).end();
  if (end == start) return start;
  std::string_view word = writer.text().substr(start, end - start);
  if (u32 token = token_of(vocabulary, word); token != kNever)
    tokens.push_back(token);
  else if (!merge_pairs(vocabulary, word, tokens) && !vocabulary.tokenize(word, nullptr, tokens))
    return start;
  return end;
}

}  // namespace mw::drafts
