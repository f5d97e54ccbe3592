// The items that a distinct array has had so far, as a term for every text that has one of their values.
//
// JSON can write one value in many ways: with other whitespace, escapes, trailing zeros, an exponent, or its
// keys in another order. The term for a value is linear in the length of its text, and relies on two promises
// from the front end (ir/nodes.py): no object has a key twice, and an exponent follows a short mantissa.
#include "terms/building.hpp"

namespace mw {
namespace {

// The powers of ten that a mantissa may have: it is from 0.01 up to 10,000.
constexpr int kLeastMantissaOrder = -2, kGreatestMantissaOrder = 3;
constexpr int kGreatestExponent = 9999;
// Numbers and literals are told apart by this many characters in a trie, so a long list is not searched.
constexpr u32 kBranchingLevels = 4;

// Reads a JSON text and makes the term for all equal ones. Any other text gets some term, and does no harm.
class EqualJson {
 public:
  EqualJson(TermStore& terms, Text text)
      : terms_(terms), text_(text), gap_(terms.repeat(range(0, ' '), 0, kUnbounded)) {}

  const Term* value(u32 depth = 0) {
    if (depth > kMaxTermDepth / 4) too_deep();
    if (take('"')) return string();
    if (take('[')) return array(depth);
    if (take('{')) return object(depth);
    if (peek() == '-' || is_digit(peek())) return number();
    TermList letters;
    do letters.push_back(one(next()));
    while (peek() >= 'a' && peek() <= 'z');
    return terms_.cat(letters);
  }

 private:
  static bool is_digit(u32 c) { return c >= '0' && c <= '9'; }
  bool done() const { return at_ >= text_.size(); }
  u32 peek() const { return done() ? 0 : text_[at_]; }
  u32 next() { return done() ? 0 : text_[at_++]; }
  bool take(u32 c) { return peek() == c && ++at_; }
  // Takes a mark of JSON, and the whitespace around it.
  bool take_mark(u32 c) {
    while (!done() && peek() <= ' ') ++at_;
    bool found = take(c);
    while (!done() && peek() <= ' ') ++at_;
    return found;
  }

  const Term* range(u32 first, u32 last) { return terms_.chars(std::array{CharRange{first, last}}); }
  const Term* one(u32 c) { return range(c, c); }
  const Term* all(std::initializer_list<const Term*> parts) { return terms_.cat(TermList(parts)); }
  const Term* maybe(const Term* term) { return terms_.repeat(term, 0, 1); }
  const Term* zeros(u32 least, u32 most = kUnbounded) { return terms_.repeat(one('0'), least, most); }
  const Term* literal(std::string_view ascii) {
    TermList parts;
    for (char c : ascii) parts.push_back(one(u8(c)));
    return terms_.cat(parts);
  }

  const Term* array(u32 depth) {
    TermList parts{one('['), gap_};
    while (!take_mark(']') && !done()) {
      parts.insert(parts.end(), {value(depth + 1), gap_});
      if (take_mark(',')) parts.insert(parts.end(), {one(','), gap_});
    }
    parts.push_back(one(']'));
    return terms_.cat(parts);
  }

  // Keys are distinct, so an object is equal exactly if it has as many entries and each is one of these.
  const Term* object(u32 depth) {
    TermList entries;
    while (!take_mark('}') && !done()) {
      const Term* key = value(depth + 1);
      take_mark(':');
      entries.push_back(all({key, gap_, one(':'), gap_, value(depth + 1), gap_}));
      take_mark(',');
    }
    if (entries.empty()) return all({one('{'), gap_, one('}')});
    const Term* entry = terms_.alt(entries);
    u32 more = u32(entries.size() - 1);
    return all({one('{'), gap_, entry, terms_.repeat(all({one(','), gap_, entry}), more, more), one('}')});
  }

  const Term* string() {
    TermList parts{one('"')};
    while (!take('"') && !done()) parts.push_back(any_form_of(take('\\') ? escaped_char() : next()));
    parts.push_back(one('"'));
    return terms_.cat(parts);
  }

  u32 escaped_char() {
    u32 mark = next();
    if (size_t index = kEscapeLetters.find(char(mark)); index != std::string_view::npos)
      return u8(kEscapedChars[index]);
    u32 unit = code_unit();
    if (unit < 0xD800 || unit > 0xDBFF || !take('\\') || !take('u')) return unit;
    return 0x10000 + ((unit & 0x3FF) << 10) + (code_unit() & 0x3FF);
  }

  u32 code_unit() {
    u32 unit = 0;
    for (int i = 0; i < 4; ++i) {
      u32 c = next();
      unit = unit << 4 | ((is_digit(c) ? c : c + 9) & 0xF);
    }
    return unit;
  }

  const Term* any_form_of(u32 c) {
    const Term*& known = forms_[c];
    if (known) return known;
    TermList forms{
        c < 0x10000 ? unit_escape(c)
                    : all({unit_escape(0xD800 + ((c - 0x10000) >> 10)), unit_escape(0xDC00 + (c & 0x3FF))})};
    if (c != '"' && c != '\\') forms.push_back(one(c));
    if (size_t index = kEscapedChars.find(char(c)); c < 0x80 && index != std::string_view::npos)
      forms.push_back(all({one('\\'), one(u8(kEscapeLetters[index]))}));
    return known = terms_.alt(forms);
  }

  const Term* unit_escape(u32 unit) {
    TermList parts{one('\\'), one('u')};
    for (int shift = 12; shift >= 0; shift -= 4) {
      u32 digit = unit >> shift & 0xF;
      parts.push_back(digit < 10 ? one('0' + digit) : either_case('A' + digit - 10));
    }
    return terms_.cat(parts);
  }

  const Term* either_case(u32 capital) {
    return terms_.chars(std::array{CharRange{capital, capital}, CharRange{capital | 0x20, capital | 0x20}});
  }

  const Term* number() {
    bool negative = take('-');
    std::string digits;
    while (is_digit(peek())) digits += char(next());
    int order = int(digits.size()) - 1;  // the power of ten that the first digit stands for
    if (take('.'))
      while (is_digit(peek())) digits += char(next());
    if (take('e') || take('E')) {
      int sign = take('-') ? -1 : 1, size = 0;
      take('+');
      while (is_digit(peek())) size = std::min(size * 10 + int(next() - '0'), kGreatestExponent);
      order += sign * size;
    }
    size_t first = digits.find_first_not_of('0');
    if (first == std::string::npos) {
      const Term* any_exponent = terms_.repeat(terms_.alt(range('+', '-'), range('0', '9')), 1, kUnbounded);
      return all({maybe(one('-')), decimal("0", 0), maybe(all({either_case('E'), any_exponent}))});
    }
    digits = digits.substr(first, digits.find_last_not_of('0') + 1 - first);
    order -= int(first);
    TermList forms{decimal(digits, order)};
    for (int shift = kLeastMantissaOrder; shift <= kGreatestMantissaOrder; ++shift)
      forms.push_back(terms_.cat(decimal(digits, shift), exponent(order - shift)));
    return terms_.cat(negative ? one('-') : terms_.empty, terms_.alt(forms));
  }

  // The digits with the first in the place of 10^order, and any number of zeros after a point.
  const Term* decimal(std::string_view digits, int order) {
    if (order < 0) return all({literal("0."), zeros(-order - 1, -order - 1), literal(digits), zeros(0)});
    u32 whole = u32(order) + 1;
    if (digits.size() > whole)
      return all({literal(digits.substr(0, whole)), one('.'), literal(digits.substr(whole)), zeros(0)});
    u32 padding = whole - u32(digits.size());
    return all({literal(digits), zeros(padding, padding), maybe(all({one('.'), zeros(1)}))});
  }

  const Term* exponent(int size) {
    const Term* sign = size < 0 ? one('-') : maybe(size ? one('+') : range('+', '-'));
    return all({either_case('E'), sign, zeros(0), literal(std::to_string(std::abs(size)))});
  }

  TermStore& terms_;
  Text text_;
  size_t at_ = 0;
  const Term* gap_;
  std::unordered_map<u32, const Term*> forms_;
};

}  // namespace

const Term* TermStore::with_json_value(const Term* list, const std::vector<u32>& json) {
  work_.spend(json.size());
  return with_texts(list, EqualJson(*this, json).value(), kBranchingLevels);
}

// The union of `list` and `texts`, as a trie for the first `levels` characters. The trie stops at an opening
// bracket or quote, after which too many characters are possible. `list` was made in the same way.
const Term* TermStore::with_texts(const Term* list, const Term* texts, u32 levels) {
  if (levels == 0) return alt(list, texts);
  std::vector<Branch> branches;
  if (list != nothing) branches.assign(list->branches().begin(), list->branches().end());
  each_derivative(texts, 0, kMaxChar, [&](u32 first, u32 last, const Term* rest) {
    for (u32 c = first; rest != nothing && c <= last; ++c) {
      auto place = std::ranges::lower_bound(branches, c, {}, &Branch::c);
      if (place == branches.end() || place->c != c) place = branches.insert(place, {c, nothing});
      place->rest = with_texts(place->rest, rest, c == '[' || c == '{' || c == '"' ? 0 : levels - 1);
    }
  });
  return trie(branches, list->nullable || texts->nullable);
}

}  // namespace mw
