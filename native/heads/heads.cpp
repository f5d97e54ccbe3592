#include "heads/heads.hpp"

namespace mw {
namespace {

using Phase = HeadKey::Phase;

constexpr ByteSet kHexDigits = ByteSet::of("0123456789abcdefABCDEF");
constexpr u32 kFirstLowSurrogate = 0xDC00;

// The character that a surrogate pair stands for.
u32 astral(u32 high, u32 low) {
  return 0x10000 + ((high - kFirstSurrogate) << 10) + (low - kFirstLowSurrogate);
}

// The values that `prefix` can still become, with `bits` more to come.
CharRange completions(u32 prefix, u32 bits) {
  return {prefix << bits, (prefix << bits) + ((1u << bits) - 1)};
}

size_t short_escapes(Encoding encoding) { return kEscapeLetters.size() - (encoding == Encoding::PlainJson); }

ByteSet first_bytes(const HeadKey& key) {
  switch (key.phase) {
    case Phase::Whole: {
      if (key.encoding == Encoding::Utf8) return key.term->first;
      ByteSet first = key.term->first - kEscapedInJson;
      if (key.term->nullable) first.add('"');
      if (key.encoding == Encoding::Json ? key.term->first.any() : !key.term->first.within(kLiteralInJson))
        first.add('\\');
      return first;
    }
    case Phase::Skip:
    case Phase::Bytes:
      return kContinuationBytes;
    case Phase::Quote:
      return ByteSet::of("\"");
    case Phase::Escape:
      return ByteSet::of(kEscapeLetters.substr(0, short_escapes(key.encoding))) | ByteSet::of("u");
    case Phase::Hex:
    case Phase::LowHex:
      return kHexDigits;
    case Phase::Backslash:
      return ByteSet::of("\\");
    case Phase::LowU:
      return ByteSet::of("u");
    default:
      return {};
  }
}

// In Phase::Bytes, `partial` holds the bits so far and, above this shift, how many bytes follow the lead
// byte. That count picks the least character of such a length: anything below it is an overlong form.
constexpr u32 kLengthShift = 24;
constexpr u32 kLeastChar[] = {0, 0x80, 0x800, 0x10000};

CharRange unfinished_char(const HeadKey& key) {
  return completions(key.partial & ((1u << kLengthShift) - 1), 6 * key.pending);
}

// The same without overlong forms, surrogates, and what is above the last character. It may be empty.
CharRange valid_completions(const HeadKey& key) {
  auto [first, last] = unfinished_char(key);
  first = std::max(first, kLeastChar[key.partial >> kLengthShift]);
  bool has_surrogates = first <= kLastSurrogate && last >= kFirstSurrogate;
  return {first, std::min(last, has_surrogates ? kFirstSurrogate - 1 : kMaxChar)};
}

// Captures are not interned, and comparing their texts at each step would take quadratic time.
bool same_key(const HeadKey& a, const HeadKey& b) {
  bool same_capture = a.capture && b.capture
                          ? a.capture->hash == b.capture->hash && a.capture->length == b.capture->length
                          : a.capture == b.capture;
  return same_capture && a.term == b.term && a.partial == b.partial && a.encoding == b.encoding &&
         a.phase == b.phase && a.pending == b.pending && a.keyed == b.keyed;
}

}  // namespace

Heads::Heads(Arena& arena, Work& work, TermStore& terms) : arena_(arena), work_(work), terms_(terms) {
  dead = arena.make<Head>();
  dead->cost = kNever;
  auto captures = arena.array<Capture>(2);
  captures[0].hash = Hash{}.with(1);
  captures[1].hash = Hash{}.with(2);
  no_text = &captures[0];
  unknown_text = &captures[1];
}

Head* Heads::start(const Term* term, Encoding encoding, const Capture* capture) {
  Phase phase = encoding == Encoding::Utf8 ? Phase::Whole : Phase::Quote;
  return intern({term, capture, 0, encoding, phase, 0, capture || term->tagged});
}

Head* Heads::token(const TokenChoice* tokens) {
  Head* head = arena_.make<Head>();
  head->phase = Phase::Token;
  head->tokens = tokens;
  head->number = ++made_;
  head->hash = Hash{}.at(tokens);
  head->cost = 1;
  return head;
}

Head* Heads::intern(const HeadKey& key) {
  MW_ASSERT(key.term->is_settled() && !key.term->open);
  if (key.term == terms_.nothing) return dead;
  u32 mode = u32(key.encoding) << 24 | u32(key.phase) << 16 | key.pending << 8 | key.keyed;
  Hash hash = key.term->hash.with(mode, key.partial);
  if (key.capture) hash = hash.with(key.capture->hash);
  if (Head* known = table_.find(hash)) {
    MW_ASSERT(same_key(*known, key) && known->cost != kNever);
    return known;
  }
  work_.spend(2);
  u32 cost = cost_of(key);
  if (cost == kNever) return dead;
  Head* head = arena_.make<Head>();
  static_cast<HeadKey&>(*head) = key;
  head->hash = hash;
  head->number = ++made_;
  head->cost = cost;
  head->first = first_bytes(key);
  bool whole = key.phase == Phase::Whole, utf8 = key.encoding == Encoding::Utf8;
  head->accepting = key.phase == Phase::Closed || (whole && utf8 && key.term->nullable);
  head->shareable = whole && !key.term->is_word_list();
  // A split's tails are all walked with one state.
  if (key.scan() && !key.scan()->has_one_boundary) head->shareable = false;
  MW_ASSERT(!(head->shareable && key.term->tagged));
  MW_ASSERT(!table_.find(hash));
  return table_.insert(hash, head);
}

Head* Heads::without_capture(Head* head) {
  if (!head->capture || head->capture == unknown_text) return head;
  HeadKey key = *head;
  key.capture = unknown_text;
  return intern(key);
}

// The least cost of what is left of `term` after a character from `first` to `last`.
u32 Heads::cheapest_after(const Term* term, u32 first, u32 last) {
  u32 best = kNever;
  terms_.each_derivative(term, first, last,
                         [&](u32, u32, const Term* rest) { best = std::min(best, rest->cost); });
  return best;
}

// The cost of finishing a \u escape whose value is from `first` to `last`, with `digits` still to write.
u32 Heads::escape_cost(const HeadKey& key, u32 first, u32 last, u32 digits) {
  auto part = [&](u32 from, u32 to) {
    return cheapest_after(key.term, std::max(first, from), std::min(last, to));
  };
  u32 best =
      key.encoding == Encoding::PlainJson ? std::min(part(0, 0x1F), part(0x7F, 0xFFFF)) : part(0, 0xFFFF);
  // A high surrogate is no character yet: the six bytes of a second escape must follow.
  u32 from = std::max(first, kFirstSurrogate), to = std::min(last, kFirstLowSurrogate - 1);
  if (from <= to) {
    u32 pair = cheapest_after(key.term, astral(from, kFirstLowSurrogate), astral(to, kLastSurrogate));
    best = std::min(best, plus(pair, 6));
  }
  return plus(best, digits);
}

// The cost of the head, or kNever if it is dead.
//
// Between characters that is the term's cost. Inside one, the bytes so far narrow the character to a range,
// and the cost is the bytes still to write plus the least cost after any character of that range. So a token
// that ends inside a character is allowed exactly when some way to finish the character is.
u32 Heads::cost_of(const HeadKey& key) {
  u32 cost = key.term->cost;
  switch (key.phase) {
    case Phase::Closed:
      return 0;
    case Phase::Quote:
      cost = plus(cost, 1);
      break;
    case Phase::Skip:
      cost = plus(cost, key.pending);
      break;
    case Phase::Bytes: {
      auto [first, last] = valid_completions(key);
      cost = plus(cheapest_after(key.term, first, last), key.pending);
      break;
    }
    case Phase::Escape:
      cost = escape_cost(key, 0, 0xFFFF, 5);
      for (char c : kEscapedChars.substr(0, short_escapes(key.encoding)))
        cost = std::min(cost, plus(terms_.derive(key.term, u8(c))->cost, 1));
      break;
    case Phase::Hex: {
      auto [first, last] = completions(key.partial, 4 * key.pending);
      cost = escape_cost(key, first, last, key.pending);
      break;
    }
    case Phase::Backslash:
    case Phase::LowU:
    case Phase::LowHex: {
      auto [first, last] = completions(key.partial, 4 * key.pending);
      u32 high = first >> 16;
      first = std::max(first & 0xFFFF, kFirstLowSurrogate);
      last = std::min(last & 0xFFFF, kLastSurrogate);
      if (first > last) return kNever;
      // The digits, and before them the backslash and the u if they are still to come.
      u32 left = key.pending + (u32(Phase::LowHex) - u32(key.phase));
      cost = plus(cheapest_after(key.term, astral(high, first), astral(high, last)), left);
      break;
    }
    default:
      break;
  }
  // A JSON string also needs its closing quote.
  return plus(cost, key.encoding != Encoding::Utf8);
}

template <class Chars>
const Capture* Heads::extend(const Capture* capture, const Chars& chars) {
  if (!capture || capture == unknown_text) return capture;
  std::span<u32> copy = arena_.array<u32>(chars.size());
  std::ranges::copy(chars, copy.begin());
  Capture* longer = arena_.make<Capture>();
  auto solid = std::ranges::count_if(copy, [](u32 c) { return c > ' '; });
  *longer = {capture->hash, capture, copy, plus(capture->length, u32(solid))};
  for (u32 c : copy) longer->hash = longer->hash.with(c);
  return longer;
}

Head* Heads::with_capture(const Head* head, Text text) {
  HeadKey key = *head;
  key.capture = text.empty() ? no_text : extend(no_text, text);
  return intern(key);
}

Head* Heads::adopt(const Head& head) {
  Head copy;
  static_cast<HeadKey&>(copy) = head;
  if (head.tokens || !(copy.term = terms_.adopt(head.term))) return nullptr;
  if (!head.capture) return intern(copy);
  std::vector<u32> text;
  for (const Capture* part = head.capture; part; part = part->before)
    text.insert(text.end(), part->chars.rbegin(), part->chars.rend());
  std::ranges::reverse(text);
  return with_capture(&copy, text);
}

const Term* Heads::term_after_char(const Head* head) {
  if (head->phase != Phase::Bytes) return head->phase < Phase::Bytes ? head->term : nullptr;
  auto [first, last] = valid_completions(*head);
  return terms_.alphabet(head->term).segment_of(first)->last >= last ? terms_.derive(head->term, first)
                                                                     : nullptr;
}

u32 Heads::chars_to_end(const Head* head) {
  if (head->phase != Phase::Bytes) return terms_.shortest(head->term);
  auto [first, last] = valid_completions(*head);
  u32 best = kNever;
  terms_.each_derivative(head->term, first, last,
                         [&](u32, u32, const Term* rest) { best = std::min(best, terms_.shortest(rest)); });
  return best;
}

Head* Heads::leap(const Head* head, std::string_view ascii) {
  HeadKey key = *head;
  key.term = terms_.derive(key.term, ascii);
  if (key.term == terms_.nothing) return dead;
  key.capture = extend(key.capture, ascii);
  return intern(key);
}

Head* Heads::after_char(HeadKey key, u32 c) {
  key.term = terms_.derive(key.term, c);
  if (key.term == terms_.nothing) return dead;
  key.capture = extend(key.capture, std::array{c});
  key.phase = Phase::Whole;
  key.partial = key.pending = 0;
  return intern(key);
}

// Computes a transition. `byte` is in `head.first`, so it is well formed at this place.
Head* Heads::advance(const Head& head, u8 byte) {
  HeadKey key = head;
  if (key.phase == Phase::Quote) {
    key.phase = Phase::Whole;
    return intern(key);
  }
  if (key.phase > Phase::Quote) return advance_in_escape(key, byte);
  if (byte >= 0x80) return advance_in_char(key, byte);
  if (key.encoding == Encoding::Utf8 || (byte != '"' && byte != '\\')) {
    // A head that has been left by several bytes is probably being tried with all of them. Deriving by the
    // sample of the byte's segment then finds a remembered derivative. A capture needs the real character.
    bool by_class =
        head.next.is_busy() && !key.term->is_atom() && (!key.capture || key.capture == unknown_text);
    return after_char(key, by_class ? terms_.alphabet(key.term).segment_of(byte)->sample : byte);
  }
  key.phase = byte == '"' ? Phase::Closed : Phase::Escape;
  if (byte == '"') {
    key.partial = key.term->tagged ? key.term->words()[0].tag : 0;
    key.term = terms_.empty;
  }
  return intern(key);
}

Head* Heads::advance_in_char(HeadKey key, u8 byte) {
  if (key.phase == Phase::Skip) {
    if (--key.pending == 0) key.phase = Phase::Whole;
    return intern(key);
  }
  u32 length = key.partial >> kLengthShift, bits = key.partial & ((1u << kLengthShift) - 1);
  if (key.phase == Phase::Whole) {
    key.pending = u8(length = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3);
    bits = byte & (0x3F >> length);
  } else {
    --key.pending;
    bits = bits << 6 | (byte & 0x3F);
  }
  if (key.pending == 0) return after_char(key, bits);
  key.phase = Phase::Bytes;
  key.partial = length << kLengthShift | bits;
  auto [first, last] = unfinished_char(key);
  // If every way to finish the character has the same derivative, take it now and only count the bytes left.
  // Otherwise "any character" would need a head for each of thousands of unfinished characters.
  bool forgettable = !key.capture || key.capture == unknown_text;
  if (forgettable && first >= kLeastChar[length] && last <= kMaxChar &&
      terms_.alphabet(key.term).segment_of(first)->last >= last) {
    key.term = terms_.derive(key.term, first);
    key.phase = Phase::Skip;
    key.partial = 0;
  }
  return intern(key);
}

Head* Heads::advance_in_escape(HeadKey key, u8 byte) {
  if (key.phase == Phase::Escape) {
    if (byte != 'u') return after_char(key, u8(kEscapedChars[kEscapeLetters.find(char(byte))]));
    key.phase = Phase::Hex;
    key.pending = 4;
  } else if (key.phase == Phase::Backslash || key.phase == Phase::LowU) {
    key.phase = Phase(u8(key.phase) + 1);
  } else {
    key.partial = key.partial << 4 | u32(byte <= '9' ? byte - '0' : (byte | 0x20) - 'a' + 10);
    if (--key.pending > 0) return intern(key);
    if (key.phase == Phase::LowHex) return after_char(key, astral(key.partial >> 16, key.partial & 0xFFFF));
    if (is_char(key.partial)) return after_char(key, key.partial);
    key.phase = Phase::Backslash;
    key.pending = 4;
  }
  return intern(key);
}

namespace {

// The quote comes first, since it ends a string. The backslash comes last, since it begins an escape.
const std::array<u8, 256> kBytesByPreference = [] {
  std::array<u8, 256> order;
  ByteSet taken = ByteSet::of("\\");
  size_t size = 0;
  for (ByteSet group : {ByteSet::of("\""), ByteSet::range('a', 'z'), ByteSet::range('0', '9'),
                        ByteSet::range('!', '~'), ByteSet::of(" "), ByteSet::range(0, 255)}) {
    (group - taken).each([&](u8 byte) { order[size++] = byte; });
    taken |= group;
  }
  order[size] = '\\';
  return order;
}();

}  // namespace

u32 Heads::preference(u8 byte) {
  return u32(std::ranges::find(kBytesByPreference, byte) - kBytesByPreference.begin());
}

int Heads::cheapest_byte(Head* head) {
  if (head->cheapest >= 0) return head->cheapest;
  u32 best = kNever;
  short cheapest = -1;
  for (u8 byte : kBytesByPreference) {
    const Head* next = step(head, byte);
    // A tagged word's cost includes the rest of its object, which a closed head no longer counts. Without
    // adding it back, the first name to end would always look the cheapest.
    bool ends_tagged = next->phase == Phase::Closed && head->term->tagged;
    u32 cost = ends_tagged ? head->term->words()[0].cost - head->term->passed_cost : next->cost;
    if (cost < best) best = cost, cheapest = byte;
    if (best < head->cost) break;
  }
  return head->cheapest = cheapest;
}

}  // namespace mw
