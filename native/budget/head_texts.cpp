#include "budget/head_texts.hpp"

namespace mw {
namespace {

// Only this many of a list's shortest words are tokenized to see which takes the fewest tokens.
constexpr size_t kComparedWords = 8;
// For shorter stretches, and classes with fewer letters, repeating the first byte does just as well.
constexpr u32 kMinFillerBytes = 4, kMinFillerLetters = 5;
// A pattern may refuse a filler part of the way through. It is then offered a few shorter ones.
constexpr u32 kFillerAttempts = 8;
constexpr ByteSet kAsciiLetters = ByteSet::range('a', 'z') | ByteSet::range('A', 'Z');

}  // namespace

void append_rest_of_word(const Word& word, u32 passed, Encoding encoding, Symbols& text) {
  for (u32 c : word.text().subspan(passed)) append_char(c, encoding, text);
  if (encoding != Encoding::Utf8) text.push_back('"');
}

u32 HeadTexts::example_token(const TokenChoice& choice) const {
  for (size_t i = 0; counter_.permitted && i < choice.bits.size(); ++i)
    if (u32 word = choice.bits[i] & counter_.permitted[i]) return u32(i) * 32 + std::countr_zero(word);
  return choice.example;
}

u8 HeadTexts::cheapest_byte(Head* head) {
  Heads& heads = states_.heads;
  const Vocabulary& vocabulary = counter_.vocabulary;
  ByteSet others = head->first;
  u8 best = u8(heads.cheapest_byte(head));
  auto is_token = [&](u8 byte) {
    u32 node = vocabulary.trie().child(vocabulary.trie()[Trie::kRoot], byte);
    return vocabulary.trie()[node].own &&
           (!counter_.permitted || vocabulary.token_at(node, counter_.permitted));
  };
  if (is_token(best) || head->term->tagged) return best;
  u32 cost = heads.step(head, best)->cost;
  std::optional<u8> other;
  others.each([&](u8 byte) {
    if (is_token(byte) && heads.step(head, byte)->cost <= cost &&
        (!other || Heads::preference(byte) < Heads::preference(*other)))
      other = byte;
  });
  return other.value_or(best);
}

void HeadTexts::append(Head* head, bool must_take, Symbols& text) {
  for (head = states_.heads.without_capture(head); std::exchange(must_take, false) || !head->accepting;)
    if (!(head = append_step(head, text))) return;
}

Head* HeadTexts::append_step(Head* head, Symbols& text) {
  states_.work.spend();
  if (head->tokens) return text.push_back(kFirstToken + example_token(*head->tokens)), nullptr;
  if (head->phase == HeadKey::Phase::Whole && !head->term->nullable) {
    head = without_idle_length(head);
    if (head->term->kind == Term::Kind::Words) return append_word(head, text), nullptr;
    if (Head* next = take_filler(head, text)) return next;
  }
  text.push_back(cheapest_byte(head));
  return states_.heads.step(head, u8(text.back()));
}

Head* HeadTexts::after(Head* head, std::span<const u32> text) {
  for (u32 symbol : text) {
    if (symbol < kFirstToken)
      head = states_.heads.step(head, u8(symbol));
    else
      head = states_.heads.leap(head, counter_.vocabulary.texts()[symbol - kFirstToken]);
  }
  return head;
}

void HeadTexts::append_word(const Head* head, Symbols& text) {
  std::span<const Word> words = head->term->words();
  u32 passed = head->term->passed_chars;
  if (words.size() == 1) return append_rest_of_word(words[0], passed, head->encoding, text);
  states_.work.spend(words.size() / 32);
  std::vector<Word> shortest(std::min(words.size(), kComparedWords));
  std::ranges::partial_sort_copy(words, shortest, [](const Word& a, const Word& b) {
    return a.cost != b.cost ? a.cost < b.cost : std::ranges::lexicographical_compare(a.text(), b.text());
  });
  Arena scratch;
  Symbols rest;
  const Word* best = &shortest[0];
  u32 fewest = kNever;
  for (const Word& word : shortest) {
    rest.clear();
    append_rest_of_word(word, passed, head->encoding, rest);
    if (u32 tokens = counter_.prepend(rest, &kFinished, scratch)->tokens; tokens < fewest)
      fewest = tokens, best = &word;
  }
  append_rest_of_word(*best, passed, head->encoding, text);
}

// A text has no more characters than bytes, so the pattern's own text meets a limit that is above its cost.
Head* HeadTexts::without_idle_length(Head* head) {
  const Term* length = states_.terms.length_in(head->term);
  if (!length || length == states_.terms.any_text) return head;
  HeadKey key = *head;
  key.term = states_.terms.without(head->term, length);
  bool is_idle = key.term->chars >= length->min_count && key.term->cost <= length->max_count;
  return is_idle ? states_.heads.intern(key) : head;
}

// Takes the longest token each of whose bytes brings the end one character nearer. Null if there is none.
Head* HeadTexts::take_filler(Head* head, Symbols& text) {
  const Term* term = head->term;
  if (term->chars < kMinFillerBytes || (term->first & kAsciiLetters).count() < kMinFillerLetters)
    return nullptr;
  ByteSet bytes;
  states_.terms.each_derivative(term, 0x20, 0x7E, [&](u32 first, u32 last, const Term* rest) {
    if (rest->chars < term->chars) bytes |= ByteSet::range(first, last) & kLiteralInJson;
  });
  if ((bytes & kAsciiLetters).count() < kMinFillerLetters) return nullptr;
  u32 attempts = kFillerAttempts;
  SharedSplit fillers = fillers_of(bytes);
  for (u32 token : fillers->inside) {
    std::string_view filler = counter_.vocabulary.texts()[token];
    if (filler.size() > term->chars || !counter_.permits(token)) continue;
    if (attempts-- == 0) break;
    Head* next = states_.heads.leap(head, filler);
    if (next == states_.heads.dead || next->term->chars + filler.size() > term->chars ||
        next->cost + filler.size() > head->cost)
      continue;
    text.push_back(kFirstToken + token);
    return next;
  }
  return nullptr;
}

// A token of each length that is made of these bytes, longest first. The list depends on no grammar, so the
// vocabulary's cache keeps it, as a split under a key of its own kind.
SharedSplit HeadTexts::fillers_of(const ByteSet& bytes) const {
  const Vocabulary& vocabulary = counter_.vocabulary;
  Hash key = Hash{}.with(kUnbounded, 1).with(bytes.words[0]).with(bytes.words[1]);
  return vocabulary.cache().find_or_make(key, [&] {
    TokenBits bits = vocabulary.index().continuing_with(bytes);
    keep_bits(bits.data(), vocabulary.index().starting_with(bytes).data(), bits.size());
    std::vector<u32> of_length(vocabulary.longest_token() + 1, kNever);
    for (u32 token = vocabulary.size(); token--;)
      if (test_bit(bits.data(), token)) of_length[vocabulary.texts()[token].size()] = token;
    auto fillers = std::make_shared<Split>();
    for (size_t length = of_length.size(); length-- > kMinFillerBytes;)
      if (of_length[length] != kNever) fillers->inside.push_back(of_length[length]);
    return fillers;
  });
}

}  // namespace mw
