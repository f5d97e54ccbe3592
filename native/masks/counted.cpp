#include "masks/counted.hpp"

#include "masks/grading.hpp"
#include "masks/sweep.hpp"

namespace mw {
namespace {

u32 chars_in(std::string_view text) {
  return u32(std::ranges::count_if(text, [](char byte) { return !is_continuation(u8(byte)); }));
}

// The tails that begin after a repeat of an allowed length.
std::shared_ptr<const Trie> counted_tails(const std::shared_ptr<const Trie>& all, const Term* repeat,
                                          const Vocabulary& vocabulary) {
  const TokenTexts& texts = vocabulary.texts();
  auto tails = all->subtree((*all)[Trie::kRoot]);
  std::vector<Tail> kept;
  kept.reserve(tails.size());
  for (Tail tail : tails) {
    u32 chars = tail.offset == 1 ? 1 : chars_in(texts[tail.token].substr(0, tail.offset));
    if (chars >= repeat->min_count && chars <= repeat->max_count) kept.push_back(tail);
  }
  if (kept.size() == tails.size()) return all;
  return kept.empty() ? nullptr : vocabulary.cache().share(texts, kept);
}

// A number of characters such that it, and any greater, can finish the head after the character that it is
// in. It is found by repeating one character until that changes nothing, and is kNever if none is found so.
u32 drawn_out(Head* head, TermStore& terms, Heads& heads) {
  constexpr u32 kMaxRepeats = 4;
  while (head->phase != HeadKey::Phase::Whole) head = heads.step(head, u8(heads.cheapest_byte(head)));
  for (u32 c : terms.alphabet(head->term).samples) {
    const Term* term = head->term;
    for (u32 count = 0; count < kMaxRepeats && term != terms.nothing && is_char(c); ++count) {
      const Term* next = terms.derive(term, c);
      if (std::exchange(term, next) == next) return plus(count, terms.shortest(term));
    }
  }
  return kNever;
}

// The grades of at least the plain tokens.
SharedSplit plain_grades(Head* head, const Vocabulary& vocabulary, Heads& heads) {
  SplitRequest request{vocabulary.trie(), Trie::kRoot, head, {}};
  return shared_split(grades_key(request, Grading::ByHead).with(kUnbounded), vocabulary, heads, [&] {
    if (std::optional<CharTests> tests = CharTests::of(head))
      if (Sweep sweep(*tests, vocabulary, heads.work()); sweep.run(head, heads))
        return SharedSplit(sweep.grades());
    return grade_tokens(request, Grading::ByHead, vocabulary, heads);
  });
}

}  // namespace

SharedSplit count_split(const SplitRequest& request, const Vocabulary& vocabulary, TermStore& terms,
                        Heads& heads) {
  const Term* repeat = request.head->term;
  if (!repeat->is_class_repeat() || (repeat->min_count <= 1 && repeat->max_count == kUnbounded) ||
      request.follow.meets(repeat->first) || request.head->encoding != Encoding::Utf8 ||
      &request.trie != &vocabulary.trie() || request.node != Trie::kRoot)
    return nullptr;
  Head* uncounted = heads.start(terms.repeat(repeat->left, 0, kUnbounded), Encoding::Utf8);
  SplitRequest plain{request.trie, request.node, uncounted, request.follow};
  SharedSplit base = shared_split(plain.key(), vocabulary, heads,
                                  [&] { return compute_split(plain, vocabulary, terms, heads); });

  auto split = std::make_shared<Split>(*base);
  const TokenTexts& texts = vocabulary.texts();
  if (base->inside_bits) {
    TokenBits bits = *base->inside_bits;
    vocabulary.index().keep_at_most(repeat->max_count, bits);
    if (bits != *base->inside_bits) split->inside_bits = vocabulary.cache().share(std::move(bits));
  }
  std::erase_if(split->inside, [&](u32 token) { return chars_in(texts[token]) > repeat->max_count; });
  std::erase_if(split->forks, [&](u32 fork) {
    const TrieNode& node = request.trie[fork];
    u32 chars = chars_in(texts[request.trie.subtree(node)[0].token].substr(0, node.depth));
    return chars < repeat->min_count || chars > repeat->max_count;
  });
  if (base->tails) split->tails = counted_tails(base->tails, repeat, vocabulary);
  split->farthest = plus(base->farthest, repeat->cost);
  // A count above the class's longest token changes nothing.
  return *split == *base ? base : split;
}

std::optional<PlainInside> inside_by_grades(Head* head, const Vocabulary& vocabulary, TermStore& terms,
                                            Heads& heads) {
  const Term* length = terms.length_in(head->term);
  if (!length || length == terms.any_text) return {};
  HeadKey key = *head;
  key.term = terms.without(head->term, length);
  // A pattern with counts of its own would be new each time too.
  if (key.term->inexact || key.term->counts_far) return {};
  Head* pattern = heads.intern(key);
  PlainInside inside{TokenBits(vocabulary.words())};
  bool is_decided = true;
  // The most characters that a token may have, if it leads to `next`.
  auto room_before = [&](Head* next) -> u32 {
    if (next->phase > HeadKey::Phase::Bytes) return 0;
    u32 left = heads.chars_to_end(next), longest = left;
    if (left >= length->max_count) return 0;
    // The least length takes no token away if the pattern can be drawn out to fall between the two limits.
    if (pattern->term->chars < length->min_count) {
      longest = drawn_out(next, terms, heads);
      is_decided &= longest != kNever && longest - left <= length->max_count - length->min_count;
      longest = std::max(longest, length->min_count);
    }
    inside.farthest = std::max(inside.farthest, plus(next->cost, times(longest, kWidestChar)));
    return length->max_count - left;
  };
  // A folded tree is swept again sooner than its grades are made.
  if (std::optional<CharTests> tests = CharTests::of(pattern); tests && tests->folds()) {
    Sweep sweep(*tests, vocabulary, heads.work());
    if (!sweep.run(pattern, heads)) return {};
    inside.bits = sweep.within(room_before);
    return is_decided ? std::optional(std::move(inside)) : std::nullopt;
  }
  SharedSplit graded = plain_grades(pattern, vocabulary, heads);
  for (const Grade& grade : graded->grades) {
    Head* next = pattern;
    for (char byte : vocabulary.texts()[grade.example]) next = heads.step(next, u8(byte));
    u32 room = room_before(next);
    if (!is_decided) return {};
    for (u32 token : grade.tokens)
      if (std::string_view text = vocabulary.texts()[token]; text.size() <= room || chars_in(text) <= room)
        set_bit(inside.bits.data(), token);
    if (grade.bits.empty()) continue;
    TokenBits bits = grade.bits;
    vocabulary.index().keep_at_most(room, bits);
    add_bits(inside.bits.data(), bits.data(), bits.size());
  }
  keep_bits(inside.bits.data(), plain_tokens(vocabulary, head->encoding != Encoding::Utf8).data(),
            inside.bits.size());
  return inside;
}

}  // namespace mw
