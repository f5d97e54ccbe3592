// The store itself, and the constructors of classes, sequences, alternatives, repeats and multiples.
#include "terms/terms.hpp"

#include "terms/building.hpp"

namespace mw {
namespace {

using Kind = Term::Kind;

// The most items that are nested to the right. It trades depth for speed, and any small number would do.
constexpr size_t kMaxChained = 32;
// A repeat with no greater count is over within a token or two.
constexpr u32 kFewRounds = 8;
// Each pair of alternatives is compared, so a longer list is left as it is.
constexpr size_t kMaxCompared = 48;

// Terms that differ may share one, and are then ordered by hash.
u32 order_of(const Term& term) {
  u64 digest = u64(term.kind) << 3 | term.nullable << 2 | term.behind << 1 | term.negated;
  auto add = [&](u32 high, u32 low) {
    digest = (std::rotl(digest, 29) ^ (u64(high) << 32 | low)) * 0x9E3779B97F4A7C15;
  };
  add(term.min_count, term.max_count);
  add(term.size, term.left ? term.left->order : 0);
  if (term.kind == Kind::Cat) {
    add(0, term.right->order);
  } else if (term.kind == Kind::Chars) {
    for (auto [first, last] : term.ranges()) add(first, last);
  } else if (term.kind == Kind::Trie) {
    for (auto [c, rest] : term.branches()) add(c, rest->order);
  } else if (term.kind == Kind::Multiple) {
    add(term.chars, u32(term.multiple->digest()));
  } else if (term.kind == Kind::Words && !term.tagged) {
    constexpr u32 kSampledChars = 8;
    for (const Word& word : {term.words().front(), term.words()[term.size / 2], term.words().back()}) {
      u32 sum = 0;
      for (u32 c : word.text().last(std::min(word.size, kSampledChars))) sum = sum * 131 + c;
      add(word.size * 131 + (word.size ? word.chars[0] : 0), sum);
    }
  } else if (!term.is_atom()) {
    for (const Term* item : term.items()) add(1, item->order);
  }
  return u32(digest >> 32);
}

// Whether `wide` is `narrow` but for counts that allow more, and so matches all that it does.
bool covers(const Term* wide, const Term* narrow, Work& work) {
  if (wide == narrow) return true;
  if (wide->kind != narrow->kind || !wide->counts_far) return false;
  if (wide->kind == Kind::Repeat)
    return wide->left == narrow->left && wide->min_count <= narrow->min_count &&
           wide->max_count >= narrow->max_count;
  work.spend();
  return wide->kind == Kind::Cat && covers(wide->right, narrow->right, work) &&
         covers(wide->left, narrow->left, work);
}

}  // namespace

void too_deep() {
  throw GrammarError("a pattern nests more than " + std::to_string(kMaxTermDepth) +
                     " levels deep; flatten it");
}

u32 char_cost(u32 c) {
  if (c >= 0x20) return c == '"' || c == '\\' ? 2 : utf8_size(c);
  return c == '\b' || c == '\f' || c == '\n' || c == '\r' || c == '\t' ? 2 : kWidestChar;
}

u32 text_cost(Text text) {
  u32 cost = 0;
  for (u32 c : text) cost = plus(cost, char_cost(c));
  return cost;
}

TermStore::Nested::Nested(TermStore& terms) : terms_(terms) {
  if (terms.nesting_ >= kMaxTermDepth) too_deep();
  ++terms.nesting_;
}

TermStore::TermStore(Arena& arena, Work& work, u32 max_states)
    : arena_(arena), work_(work), max_states_(max_states) {
  Term* none = make(Kind::Nothing, kind_hash(Kind::Nothing));
  none->chars = none->cost = kNever;
  nothing = none;
  Term* nil = make(Kind::Empty, kind_hash(Kind::Empty));
  nil->nullable = true;
  empty = nil;
  CharRange all{0, kMaxChar};
  any_char = chars({&all, 1});
  any_text = repeat(any_char, 0, kUnbounded);
}

Term* TermStore::make(Kind kind, Hash hash) {
  work_.spend(2);
  Term* term = arena_.make<Term>();
  term->kind = kind;
  term->hash = hash;
  return term;
}

const Term* TermStore::publish(Term* term) {
  if (term->depth > kMaxTermDepth) too_deep();
  term->order = order_of(*term);
  MW_ASSERT(!table_.find(term->hash));
  MW_ASSERT(!term->searched || term->is_settled());
  return table_.insert(term->hash, term);
}

const Term* TermStore::chars(std::span<const CharRange> ranges) {
  std::vector<CharRange> kept;
  kept.reserve(ranges.size() + 1);
  auto keep = [&](u32 first, u32 last) {
    if (first > last) return;
    if (!kept.empty() && kept.back().last + 1 == first)
      kept.back().last = last;
    else
      kept.push_back({first, last});
  };
  for (auto [first, last] : ranges) {
    keep(first, std::min(last, kFirstSurrogate - 1));
    keep(std::max(first, kLastSurrogate + 1), last);
  }
  if (kept.empty()) return nothing;
  Hash hash = kind_hash(Kind::Chars);
  for (auto [first, last] : kept) hash = hash.with(first, last);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Chars && std::ranges::equal(known->ranges(), kept));
    return known;
  }
  Term* term = make(Kind::Chars, hash);
  term->range_data = arena_.copy(kept).data();
  term->size = u32(kept.size());
  term->chars = term->reach = 1;
  term->cost = kWidestChar;
  for (auto [first, last] : kept) {
    term->first |= lead_bytes(first, last);
    // Finds the range's cheapest character. Costs vary up to '#', because of escapes. Past it they only grow,
    // but for the backslash, so the first two characters are enough.
    for (u32 c = first; c <= std::min(last, std::max<u32>(first + 1, '#')); ++c)
      term->cost = std::min(term->cost, char_cost(c));
  }
  return publish(term);
}

const Term* TermStore::cat(const Term* left, const Term* right) {
  if (left == nothing || right == nothing) return nothing;
  if (left == empty) return right;
  if (right == empty) return left;
  if (right == any_text && left->nullable && !left->open) return any_text;
  Hash hash = kind_hash(Kind::Cat).with(left->hash).with(right->hash);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Cat && known->left == left && known->right == right);
    return known;
  }
  Term* term = make(Kind::Cat, hash);
  term->left = left;
  term->right = right;
  term->first = left->nullable ? left->first | right->first : left->first;
  term->nullable = left->nullable && right->nullable;
  term->endless = right->endless || left == any_text;
  term->universal = left->universal || (left->nullable && right->universal);
  term->chars = plus(left->chars, right->chars);
  term->cost = plus(left->cost, right->cost);
  term->reach = std::max(plus(left->reach, right->chars), right->reach);
  inherit(term, left);
  inherit(term, right);
  return publish(term);
}

const Term* TermStore::cat(std::span<const Term* const> items) {
  // Nesting to the right makes a derivative cheap, as only the first item changes. But it adds a level for
  // each item, so long sequences are halved to stay far below kMaxTermDepth.
  if (items.size() > kMaxChained)
    return cat(cat(items.first(items.size() / 2)), cat(items.subspan(items.size() / 2)));
  const Term* result = empty;
  for (size_t i = items.size(); i--;) result = cat(items[i], result);
  return result;
}

const Term* TermStore::alt(const Term* left, const Term* right) {
  if (left == nothing || left == right) return right;
  if (right == nothing) return left;
  return alt({left, right});
}

// Makes x y{a,b} | x y{c,d} one alternative where the two ranges of counts touch. Without this, an ambiguous
// counted repeat such as (\w+ ?){1,500} would gain an alternative with every character, one for each number
// of words that the text so far could be.
//
// Sorting brings the candidates together, in the order of their least count, so that one pass merges them.
void TermStore::merge_counts(TermList& items) {
  auto repeat_of = [](const Term* term) { return term->kind == Kind::Cat ? term->right : term; };
  auto prefix_of = [&](const Term* term) { return term->kind == Kind::Cat ? term->left : empty; };
  auto counted = std::partition(items.begin(), items.end(),
                                [&](auto* term) { return repeat_of(term)->kind != Kind::Repeat; });
  if (items.end() - counted < 2) return;
  auto key = [&](const Term* term) {
    return std::tuple(prefix_of(term), repeat_of(term)->left, repeat_of(term)->min_count,
                      repeat_of(term)->max_count);
  };
  std::sort(counted, items.end(), [&](auto* a, auto* b) { return key(a) < key(b); });
  auto kept = counted;
  for (auto next = counted + 1; next != items.end(); ++next) {
    const Term *a = repeat_of(*kept), *b = repeat_of(*next);
    if (a->kind == Kind::Repeat && prefix_of(*kept) == prefix_of(*next) && a->left == b->left &&
        b->min_count <= u64(a->max_count) + 1)
      *kept = cat(prefix_of(*kept), repeat(a->left, a->min_count, std::max(a->max_count, b->max_count)));
    else
      *++kept = *next;
  }
  items.erase(kept + 1, items.end());
}

const Term* TermStore::with_front(const Term* term, const Term* front) {
  return term->kind == Kind::Cat ? cat(with_front(term->left, front), term->right) : front;
}

// The same for y{a,b} x | y{c,d} x, where y is a class. With both, (.{1,80}\n?){1,50} never has more than two
// alternatives, wherever its lines may have begun.
void TermStore::merge_fronts(TermList& items) {
  struct Front {
    Hash rest;
    const Term *repeat, **item;
  };
  std::vector<Front> fronts;
  for (const Term*& item : items) {
    const Term* front = item;
    Hash rest;
    for (; front->kind == Kind::Cat; front = front->left) rest = rest.with(front->right->hash);
    if (front != item && front->is_class_repeat())
      fronts.push_back({rest.with(front->left->hash), front, &item});
  }
  std::ranges::sort(fronts, {}, [](const Front& front) {
    return std::tuple(front.rest, front.repeat->min_count, front.repeat->max_count);
  });
  for (size_t kept = 0, i = 1; i < fronts.size(); ++i) {
    const Term *&a = fronts[kept].repeat, *b = fronts[i].repeat;
    if (fronts[kept].rest != fronts[i].rest || b->min_count > u64(a->max_count) + 1) {
      kept = i;
      continue;
    }
    a = repeat(a->left, a->min_count, std::max(a->max_count, b->max_count));
    *fronts[i].item = nullptr;
    *fronts[kept].item = with_front(*fronts[kept].item, a);
  }
  std::erase(items, nullptr);
}

// Where two counts differ at once, alternatives cannot be merged. But in ([^.]{1,200}\.? ?){1,40}, one with
// fewer characters and fewer sentences left than another adds nothing to it.
void TermStore::drop_covered(TermList& items) {
  for (const Term*& item : items) {
    auto covers_it = [&](const Term* other) { return other && other != item && covers(other, item, work_); };
    if (std::ranges::any_of(items, covers_it)) item = nullptr;
  }
  std::erase(items, nullptr);
}

// Alternatives are flattened, sorted and made distinct. That is what gives a term finitely many derivatives.
const Term* TermStore::alt(const TermList& given) {
  TermList items;
  items.reserve(given.size() + 4);
  for (const Term* item : given) {
    if (item == any_text) return any_text;
    if (item->kind == Kind::Alt)
      items.insert(items.end(), item->items().begin(), item->items().end());
    else if (item != nothing)
      items.push_back(item);
  }
  work_.spend(items.size());
  if (std::ranges::count(items, Kind::Cat, &Term::kind) > 1) merge_fronts(items);
  merge_counts(items);
  sort_unique(items);
  if (items.size() <= kMaxCompared &&
      std::ranges::count_if(items, [](auto* item) { return item->counts_far; }) > 1)
    drop_covered(items);
  if (items.size() < 2) return items.empty() ? nothing : items[0];
  Hash hash = hash_of(kind_hash(Kind::Alt), items);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Alt && std::ranges::equal(known->items(), items));
    return known;
  }
  Term* term = make(Kind::Alt, hash);
  term->item_data = arena_.copy(items).data();
  term->size = u32(items.size());
  term->chars = term->cost = kNever;
  term->endless = true;
  for (const Term* item : items) {
    term->first |= item->first;
    term->nullable |= item->nullable;
    term->endless &= item->endless;
    term->universal |= item->universal;
    term->reach = std::max(term->reach, item->reach);
    offer_match(term, item->chars, item->cost);
    inherit(term, item);
  }
  return publish(term);
}

const Term* TermStore::repeat(const Term* body, u32 low, u32 high) {
  if (low > high) return nothing;
  if (body == nothing) return low ? nothing : empty;
  if (body == empty || high == 0) return empty;
  if (low == 1 && high == 1) return body;
  // Empty iterations can make up any least count. An open body may turn out not to be nullable.
  if (body->nullable && !body->open) low = 0;
  // (y{0,b}){c,d} and (y{1,b}){c,d} leave no gaps between counts, so they are one repeat of y.
  if (body->kind == Kind::Repeat && body->min_count <= 1) {
    bool unbounded = high == kUnbounded || body->max_count == kUnbounded;
    if (unbounded || u64(high) * body->max_count < kUnbounded)
      return repeat(body->left, low * body->min_count, unbounded ? kUnbounded : high * body->max_count);
  }
  Hash hash = kind_hash(Kind::Repeat).with(body->hash).with(low, high);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Repeat && known->left == body && known->min_count == low &&
              known->max_count == high);
    return known;
  }
  Term* term = make(Kind::Repeat, hash);
  term->left = body;
  term->min_count = low;
  term->max_count = high;
  term->first = body->first;
  term->nullable = low == 0 || body->nullable;
  term->endless = high == kUnbounded && body->chars > 0;
  term->counts_far = (high == kUnbounded ? low : high) > kFewRounds;
  term->universal = high == kUnbounded && body == any_char;
  term->chars = times(body->chars, low);
  term->cost = times(body->cost, low);
  term->reach = plus(body->reach, times(body->chars, low ? low - 1 : 0));
  inherit(term, body);
  return publish(term);
}

const Term* TermStore::multiple(const Multiple& number) {
  Hash hash = kind_hash(Kind::Multiple).with(number.hash());
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Multiple && *known->multiple == number);
    return known;
  }
  work_.spend(8);
  u32 distance = number.distance();
  if (distance == kNever) return nothing;
  Term* term = make(Kind::Multiple, hash);
  term->multiple = &multiples_.emplace_back(number);
  term->first = ByteSet::of(".0123456789");
  term->nullable = distance == 0;
  term->chars = term->cost = distance;
  term->reach = kNever;
  return publish(term);
}

}  // namespace mw
