// Builds choices, in which common beginnings are factored out, and repeats and texts are pooled.
#include <unordered_map>
#include <unordered_set>

#include "normalise/builder.hpp"

namespace mw::normalise {
namespace {

constexpr u32 kDeepestFactoring = 16;

// The union of ranges that may overlap and come in any order.
std::vector<Range> merged(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::low);
  std::vector<Range> kept;
  for (Range range : ranges) {
    if (kept.empty() || range.low > kept.back().high + 1)
      kept.push_back(range);
    else
      kept.back().high = std::max(kept.back().high, range.high);
  }
  return kept;
}

// In the order in which their keys first come.
template <class KeyOf>
std::vector<List> grouped(const List& items, KeyOf key_of) {
  std::unordered_map<const Expression*, size_t> places;
  std::vector<List> groups;
  for (Expression* item : items) {
    auto [place, is_new] = places.try_emplace(key_of(item), groups.size());
    (is_new ? groups.emplace_back() : groups[place->second]).push_back(item);
  }
  return groups;
}

Expression* first_step(Expression* node) { return node->is(Form::Seq) ? node->items[0] : node; }

}  // namespace

Expression* Builder::alt(const List& items, u32 depth) {
  if (keeps_order_) {
    List parts = items;
    remove_repeats(parts);
    std::erase(parts, nothing);
    spend(1 + parts.size());
    return intern_list(Form::Alt, std::move(parts));
  }
  if (items.size() == 1) return items[0];
  Nested nested(*this);
  List options;
  bool optional = false;
  for (Expression* item : items) {
    if (item->counts.low == 0 && item->counts.high == 1) optional = true, item = item->body();
    if (item == empty)
      optional = true;
    else if (item->is(Form::Alt) && item->items.size() <= kMostSpliced)
      options.insert(options.end(), item->items.begin(), item->items.end());
    else
      options.push_back(item);
  }
  remove_repeats(options);
  spend(3 + options.size());
  auto has = [&](Form kind) { return std::ranges::count(options, kind, &Expression::kind) > 0; };
  if (has(Form::Seq) && depth < kDeepestFactoring) options = factor(options, depth);
  if (has(Form::Repeat)) options = pool_repeats(options);
  Expression* node = intern_list(Form::Alt, pool_texts(options));
  return optional ? repeat(node, 0, 1) : node;
}

// Turns x y | x z into x (y | z): nested, each such choice would double the ways to be in x.
List Builder::factor(const List& items, u32 depth) {
  List factored;
  for (const List& group : grouped(items, first_step)) {
    if (group.size() == 1) {
      factored.push_back(group[0]);
      continue;
    }
    List shared = steps(group[0]), rests;
    for (Expression* item : group) shared.erase(std::ranges::mismatch(shared, steps(item)).in1, shared.end());
    for (Expression* item : group) {
      List run = steps(item);
      rests.push_back(seq({run.begin() + shared.size(), run.end()}));
    }
    shared.push_back(alt(rests, depth + 1));
    factored.push_back(seq(shared));
  }
  return factored;
}

// Turns x | x{2} | x{3,5} into one repeat.
List Builder::pool_repeats(const List& items) {
  List pooled;
  for (const List& group : grouped(items, repeated)) {
    if (group.size() == 1) {
      pooled.push_back(group[0]);
      continue;
    }
    std::vector<Range> counts;
    for (const Expression* item : group) counts.push_back(item->counts);
    for (auto [low, high] : merged(counts)) pooled.push_back(repeat(repeated(group[0]), low, high));
  }
  return pooled;
}

// Gathers single characters into one class, and longer literals into one list of words.
List Builder::pool_texts(const List& items) {
  List classes, literals, others;
  for (Expression* item : items) {
    bool is_literal = item->is(Form::Words) && item->texts.size() <= kLongestJoined;
    spend(is_literal ? item->texts.size() / 8 : item->ranges.size() / 2);
    (item->is(Form::Chars) ? classes : is_literal ? literals : others).push_back(item);
  }
  if (classes.size() > 1) {
    std::vector<Range> ranges;
    for (const Expression* item : classes)
      ranges.insert(ranges.end(), item->ranges.begin(), item->ranges.end());
    classes = {chars(merged(std::move(ranges)))};
  }
  if (!literals.empty()) classes.push_back(literals.size() > 1 ? pool_words(literals) : literals[0]);
  others.insert(others.begin(), classes.begin(), classes.end());
  remove_repeats(others);
  return others;
}

Expression* Builder::pool_words(const List& literals) {
  std::unordered_set<Hash, HashHasher> met;
  std::vector<std::string_view> texts;
  Hash key = key_of(Form::Words);
  u64 shortest = kEndless;
  for (const Expression* literal : literals) {
    shortest = std::min(shortest, literal->shortest);
    for (const std::string& text : literal->texts) {
      // A long text is copied into each list that has it.
      spend(text.size() / 64);
      if (Hash hash = hash_of_text(text); met.insert(hash).second) key = key + hash, texts.push_back(text);
    }
  }
  if (Expression* known = interned_.find(key)) return known;
  Expression* node = add(key, Form::Words, {}, shortest);
  node->texts.assign(texts.begin(), texts.end());
  return node;
}

}  // namespace mw::normalise
