#include "masks/shapes.hpp"

#include <map>
#include <unordered_set>

namespace mw {
namespace {

// With more, nearly every token has a shape of its own. A set of them fits in one word.
constexpr size_t kMaxKinds = 12, kMaxTests = 24;

// All that a term asks of a character: which of its classes hold it, and whether it is one of its words'.
struct CharTests {
  TermList classes;
  std::vector<u32> chars;
  bool has_count = false;

  // False if the term asks too much.
  bool gather(const Term* term) {
    std::unordered_set<const Term*> met;
    for (TermList pending{term}; !pending.empty();) {
      term = pending.back();
      pending.pop_back();
      if (!met.insert(term).second) continue;
      if (term->kind == Term::Kind::Chars) {
        classes.push_back(term);
      } else if (term->kind == Term::Kind::Words && term->size <= kMaxKinds) {
        for (const Word& word : term->words()) chars.insert(chars.end(), word.chars, word.chars + word.size);
      } else if (term->is_atom()) {
        return false;
      } else {
        has_count |= term->kind == Term::Kind::Repeat && term->max_count != 1 &&
                     (term->max_count != kUnbounded || term->min_count > 1);
        if (term->left) pending.push_back(term->left);
        if (term->kind == Term::Kind::Cat) pending.push_back(term->right);
        pending.insert(pending.end(), term->items().begin(), term->items().end());
      }
    }
    std::ranges::sort(classes, {}, &Term::hash);
    std::ranges::sort(chars);
    chars.erase(std::unique(chars.begin(), chars.end()), chars.end());
    return chars.size() < kMaxKinds && classes.size() < kMaxTests;
  }

  Hash key(bool json) const {
    Hash hash = Hash{}.with(kUnbounded, 2 + json);
    for (const Term* term : classes) hash = hash.with(term->hash);
    for (u32 c : chars) hash = hash.with(c);
    return hash;
  }

  // For the first character of each segment, the set that holds just its kind. Empty if there are too many.
  std::map<u32, u32> kinds() const {
    std::map<u32, u64> changes{{0, 0}};
    u64 test = 1;
    auto toggle = [&](CharRange range) { changes[range.first] ^= test, changes[range.last + 1] ^= test; };
    for (const Term* term : classes) std::ranges::for_each(term->ranges(), toggle), test <<= 1;
    for (u32 c : chars) toggle({c, c}), test <<= 1;
    std::map<u64, u32> kind_of;
    std::map<u32, u32> segments;
    u64 passed = 0;
    for (auto [c, change] : changes) {
      if (kind_of.size() > kMaxKinds) return {};
      segments[c] = kind_of.try_emplace(passed ^= change, 1u << kind_of.size()).first->second;
    }
    return segments;
  }
};

// Writes a token with the first character of each kind that it has met in place of all the others.
class Shaper {
 public:
  explicit Shaper(std::map<u32, u32> kinds) : kinds_(std::move(kinds)) {}

  // `text` begins valid UTF-8. An unfinished character is alike another that can become the same kinds.
  std::string shape_of(std::string_view text) {
    std::string shape;
    while (!text.empty()) {
      u8 lead = u8(text[0]);
      u32 size = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
      std::string_view bytes = text.substr(0, size);
      text.remove_prefix(bytes.size());
      if (size > 1)
        shape += model_of(bytes, size);
      else
        shape += ascii_[lead].empty() ? ascii_[lead] = model_of(bytes, size) : ascii_[lead];
    }
    return shape;
  }

 private:
  std::string_view model_of(std::string_view bytes, u32 size) {
    constexpr u32 kLeastOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
    u32 bits = u8(bytes[0]) & (size == 1 ? 0x7F : 0xFF >> (size + 1)), missing = size - u32(bytes.size());
    for (char byte : bytes.substr(1)) bits = bits << 6 | (byte & 0x3F);
    u32 first = std::max(bits << 6 * missing, kLeastOfSize[size]);
    u32 last =
        std::min(((bits + 1) << 6 * missing) - 1, first < kFirstSurrogate ? kFirstSurrogate - 1 : kMaxChar);
    u32 set = 0;
    for (auto at = --kinds_.upper_bound(first); at != kinds_.end() && at->first <= last; ++at)
      set |= at->second;
    return models_.try_emplace({missing, set}, bytes).first->second;
  }

  std::map<u32, u32> kinds_;
  std::map<std::pair<u32, u32>, std::string_view> models_;
  std::array<std::string_view, 128> ascii_;
};

// A split whose `tails` are the shapes, each with the index of its grade for a token.
SharedSplit make_shapes(const CharTests& tests, bool json, const Vocabulary& vocabulary) {
  auto split = std::make_shared<Split>();
  std::map<u32, u32> kinds = tests.kinds();
  if (kinds.empty()) return split;
  Shaper shaper(std::move(kinds));
  TokenBits plain = plain_tokens(vocabulary, json);
  std::unordered_map<std::string, u32> grade_of;
  TokenTexts texts;
  std::vector<Tail> shapes;
  for (u32 token = 0; token < vocabulary.size(); ++token) {
    if (!test_bit(plain.data(), token)) continue;
    auto [entry, fresh] = grade_of.try_emplace(shaper.shape_of(vocabulary.texts()[token]), texts.size());
    if (fresh) {
      shapes.push_back({texts.size(), 0});
      texts.add(entry->first);
      split->grades.push_back({token, {}, {}});
    }
    split->grades[entry->second].tokens.push_back(token);
  }
  for (Grade& grade : split->grades) grade.settle(vocabulary.words());
  split->tails = std::make_shared<Trie>(texts, shapes, tests.key(json));
  return split;
}

void walk_shapes(const Split& shapes, u32 node, Head* head, Heads& heads, PlainInside& inside) {
  const Trie& trie = *shapes.tails;
  trie.each_child(trie[node], head->first, [&](u32 child, u8 byte) {
    Head* next = heads.step(head, byte);
    if (next == heads.dead) return;
    for (Tail shape : trie.own(trie[child])) {
      shapes.grades[shape.token].add_to(inside.bits);
      inside.farthest = std::max(inside.farthest, next->cost);
    }
    walk_shapes(shapes, child, next, heads, inside);
  });
}

}  // namespace

std::optional<PlainInside> inside_by_shapes(Head* head, const Vocabulary& vocabulary, Heads& heads) {
  CharTests tests;
  if (!tests.gather(head->term) || !tests.has_count) return {};
  bool json = head->encoding != Encoding::Utf8;
  SharedSplit shapes = vocabulary.cache().find_or_make(tests.key(json), [&] {
    heads.work().note(vocabulary.size());
    return make_shapes(tests, json, vocabulary);
  });
  if (!shapes->tails) return {};
  PlainInside inside{TokenBits(vocabulary.words())};
  walk_shapes(*shapes, Trie::kRoot, head, heads, inside);
  heads.work().note(shapes->tails->size() / kNodesPerStep);
  return inside;
}

}  // namespace mw
