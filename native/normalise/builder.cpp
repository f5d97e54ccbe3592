// The builder itself, and the constructors of leaves and repeats.
#include "normalise/builder.hpp"

#include "base/byte_set.hpp"

namespace mw::normalise {
namespace {

constexpr u64 kNodeCost = 4;
// It keeps the recursion within the smallest thread stacks in use.
constexpr u32 kDeepestSimplified = 200;

u64 product(u64 a, u64 b) { return u64(std::min<u128>(u128(a) * b, kEndless)); }

bool holds_most_ascii(const Expression* node) {
  u64 count = 0;
  for (auto [low, high] : node->ranges) {
    if (low >= 128) break;
    count += std::min<u64>(high, 127) + 1 - low;
  }
  return count > 64;
}

}  // namespace

Hash hash_of_text(std::string_view text) {
  Hash hash = key_of(Form::Words).with(text.size());
  for (size_t at = 0; at < text.size(); at += sizeof(u64)) {
    u64 word = 0;
    text.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    hash = hash.with(word);
  }
  return hash;
}

Builder::Nested::Nested(Builder& builder) : builder_(builder) {
  if (builder.nesting_ == kDeepestSimplified) throw LimitError("max_nesting", builder.bounds_.max_nesting);
  ++builder.nesting_;
}

Builder::Builder(Bounds bounds, bool keeps_order, std::function<void(u64)> pay)
    : bounds_(bounds), keeps_order_(keeps_order), pay_(std::move(pay)) {
  empty = add(key_of(Form::Seq), Form::Seq, {}, 0);
  nothing = add(key_of(Form::Alt), Form::Alt, {}, kEndless);
  any_char = chars({{0, kMaxChar}});
  any_text = intern_repeat(any_char, {0, kEndless});
  unpaid_ = 0;
}

Expression* Builder::written(Form kind, List items) {
  return &all_.emplace_back(Expression{kind, u32(all_.size()), std::move(items)});
}

Expression* Builder::rule_like(const Expression* rule) {
  Expression* made = written(Form::Rule, {nothing});
  made->written = rule->written ? rule->written : rule;
  return made;
}

Expression* Builder::adopt(Expression* node, u64 shortest, bool is_open) {
  node->is_built = node->is_heavy = true;
  node->is_open |= is_open;
  node->shortest = shortest;
  return node;
}

Expression* Builder::add(Hash key, Form kind, List items, u64 shortest) {
  spend(kNodeCost);
  Expression* node = written(kind, std::move(items));
  node->is_built = true;
  node->shortest = shortest;
  node->is_open = std::ranges::any_of(node->items, &Expression::is_open);
  node->is_heavy = std::ranges::any_of(node->items, &Expression::is_heavy);
  return interned_.insert(key, node);
}

void Builder::remove_repeats(List& items) {
  u64 stamp = ++stamp_;
  std::erase_if(items, [&](Expression* item) { return std::exchange(item->stamp, stamp) == stamp; });
}

Expression* Builder::chars(std::vector<Range> ranges) {
  spend(1 + ranges.size() / 16);
  if (ranges.empty() || (ranges[0].low >= kFirstSurrogate && ranges.back().high <= kLastSurrogate))
    return nothing;
  Hash key = key_of(Form::Chars);
  for (auto [low, high] : ranges) key = key.with(u32(low), u32(high));
  if (Expression* known = interned_.find(key)) return known;
  Expression* node = add(key, Form::Chars, {}, 1);
  node->ranges = std::move(ranges);
  return node;
}

Expression* Builder::word(std::string utf8, u64 length) {
  spend(1 + length / 64);
  Hash key = hash_of_text(utf8);
  if (Expression* known = interned_.find(key)) return known;
  Expression* node = add(key, Form::Words, {}, length);
  node->texts.push_back(std::move(utf8));
  return node;
}

// Its length counts as 1, since no law about parts that can be empty holds for it.
Expression* Builder::look(Expression* body, bool behind, bool negated) {
  Hash key = key_of(Form::Look).at(body).with(behind, negated);
  if (Expression* known = interned_.find(key)) return known;
  Expression* node = add(key, Form::Look, {}, 1);
  node->items = {body};
  node->behind = behind;
  node->negated = negated;
  node->is_open = true;
  return node;
}

Expression* Builder::label(Expression* body, u32 tag) {
  if (body == nothing || body == empty) return body;
  Hash key = key_of(Form::Label).at(body).with(tag);
  if (Expression* known = interned_.find(key)) return known;
  Expression* node = add(key, Form::Label, {body}, body->shortest);
  node->tag = tag;
  return node;
}

Expression* Builder::non_empty(Expression* node) {
  if (node->shortest) return node;
  List options = branches(node);
  for (Expression*& option : options) option = non_empty_branch(option);
  return alt(options);
}

Expression* Builder::non_empty_branch(Expression* node) {
  if (node->shortest) return node;
  if (node == empty) return nothing;
  if (node->is(Form::Repeat) && node->body()->shortest) return repeat(node->body(), 1, node->counts.high);
  Hash key = key_of(Form::NonEmpty).at(node);
  Expression* known = interned_.find(key);
  return known ? known : add(key, Form::NonEmpty, {node}, 1);
}

Expression* Builder::intern_repeat(Expression* body, Range counts) {
  Hash key = key_of(Form::Repeat).at(body).with(counts.low).with(counts.high);
  if (Expression* known = interned_.find(key)) return known;
  Expression* node = add(key, Form::Repeat, {body}, product(counts.low, body->shortest));
  node->counts = counts;
  return node;
}

// A sequence or a choice of just these parts.
Expression* Builder::intern_list(Form kind, List parts) {
  bool is_sequence = kind == Form::Seq;
  if (parts.size() < 2) return !parts.empty() ? parts[0] : is_sequence ? empty : nothing;
  Hash key = key_of(kind);
  u64 shortest = is_sequence ? 0 : kEndless;
  for (const Expression* part : parts) {
    key = is_sequence || keeps_order_ ? key.at(part) : key + Hash{}.at(part);
    shortest =
        is_sequence ? std::min(shortest + part->shortest, kEndless) : std::min(shortest, part->shortest);
  }
  Expression* known = interned_.find(key);
  return known ? known : add(key, kind, std::move(parts), shortest);
}

Expression* Builder::repeat(Expression* body, u64 low, u64 high) {
  Nested nested(*this);
  spend();
  if (high == 0 || body == empty) return empty;
  if (body == nothing) return low ? nothing : empty;
  if (keeps_order_) return intern_repeat(body, {low, high});
  if (!body->shortest) {
    if (high == 1) return body;
    low = 0;
  } else if (low && (high == 1 || body->is(Form::Look))) {
    return body;
  }
  if (high == kEndless && low <= 1) body = loop_body(body);
  Range counts{low, high};
  for (std::optional<Range> joined; body->is(Form::Repeat) && (joined = nested_counts(body, counts));) {
    body = body->body();
    counts = *joined;
  }
  if (counts.high == kEndless && counts.low <= 1 && body->is_heavy)
    if (Expression* runs = runs_between(body, counts.low)) return runs;
  Expression* node = intern_repeat(body, counts);
  node->is_heavy |= counts.high != 1 && holds_most_ascii(body->is(Form::Alt) ? body->items[0] : body);
  return node;
}

// Rewrites ([^<] | element)* as [^<]* (element [^<]*)*, so that the text has a cached mask.
Expression* Builder::runs_between(Expression* body, u64 low) {
  List options = branches(body);
  Expression* letter = options[0];
  if (!letter->is(Form::Chars) || body->is_open) return nullptr;
  Expression* run = repeat(letter);
  Expression* step = seq({alt({options.begin() + 1, options.end()}), run});
  return seq({low ? alt({repeat(letter, 1), step}) : run, repeat(step)});
}

Expression* Builder::loop_body(Expression* node) {
  auto once = [](Expression* item) { return item->counts.low <= 1 ? repeated(item) : item; };
  List options = branches(once(node));
  spend(options.size() / 8);
  if (!node->is(Form::Repeat) && std::ranges::count(options, Form::Repeat, &Expression::kind) == 0)
    return node;
  std::ranges::transform(options, options.begin(), once);
  return alt(options);
}

// The counts of a repeat of `inner` as those of one repeat, if they have no gap and are within the limit.
std::optional<Range> Builder::nested_counts(const Expression* inner, Range outer) const {
  auto [low, high] = inner->counts;
  if (outer.low != outer.high && product(outer.low, high) + 1 < product(outer.low + 1, low)) return {};
  bool is_endless = outer.high == kEndless || high == kEndless;
  std::optional<Range> counts = within_limit(
      product(outer.low, low), is_endless ? kEndless : std::min(product(outer.high, high), kEndless - 1));
  // Two counters in one another still match quickly, but each further one multiplies the states.
  if (!counts && inner->body()->is(Form::Repeat)) throw LimitError("max_repeat", bounds_.max_repeat);
  return counts;
}

std::optional<Range> Builder::within_limit(u64 low, u64 high) const {
  return (high == kEndless ? low : high) <= bounds_.max_repeat ? std::optional(Range{low, high})
                                                               : std::nullopt;
}

}  // namespace mw::normalise
