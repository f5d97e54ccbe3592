// Builds sequences, in which neighbouring repeats and texts are joined.
#include "base/byte_set.hpp"
#include "normalise/builder.hpp"

namespace mw::normalise {
namespace {

bool is_one_text(const Expression* node) {
  return node->texts.size() == 1 ||
         (node->is(Form::Chars) && node->ranges[0].low == node->ranges.back().high);
}

u64 sum_of_counts(u64 a, u64 b) { return std::min(a + b, kEndless); }

}  // namespace

Expression* Builder::seq(const List& items) {
  if (items.size() == 1 && !keeps_order_) return items[0];
  List flat;
  flat.reserve(items.size());
  for (Expression* item : items) {
    if (item == nothing) return nothing;
    if (item == empty || (item->is(Form::Seq) && item->items.size() <= kMostSpliced && !keeps_order_))
      flat.insert(flat.end(), item->items.begin(), item->items.end());
    else
      flat.push_back(item);
  }
  spend(keeps_order_ ? 1 + flat.size() : 3 + flat.size() * 3 / 2);
  return intern_list(Form::Seq, keeps_order_ ? std::move(flat) : join_texts(join_repeats(flat)));
}

// Turns x x? x*, x y (x y)? and (x y)? x y into one repeat each.
List Builder::join_repeats(const List& items) {
  List joined;
  joined.reserve(items.size());
  for (Expression* item : items) {
    for (std::optional<Join> join; !joined.empty() && (join = repeat_ending_in(joined, item));) {
      joined.resize(joined.size() - join->taken);
      item = join->repeat;
    }
    joined.push_back(item);
  }
  return joined;
}

std::optional<Builder::Join> Builder::repeat_ending_in(const List& before, Expression* item) {
  Expression *last = before.back(), *body = repeated(item);
  auto ends_in_body = [&] {
    if (!body->is(Form::Seq) || body->items.size() > before.size()) return false;
    auto [unlike, other] = std::ranges::mismatch(body->items, Items(before).last(body->items.size()));
    spend((unlike - body->items.begin()) / 64);
    return unlike == body->items.end();
  };
  size_t taken = 1;
  Range earlier{1, 1};
  if (last == body) {
    if (item == body && is_one_text(body)) return {};
  } else if (repeated(last) == body) {
    earlier = last->counts;
  } else if (ends_in_body()) {
    taken = body->items.size();
  } else {
    return repeat_before_its_body(before, item);
  }
  std::optional<Range> counts =
      within_limit(item->counts.low + earlier.low, sum_of_counts(item->counts.high, earlier.high));
  if (counts) return Join{taken, repeat(body, counts->low, counts->high)};
  return last == item ? std::optional(Join{1, repeat(item, 2, 2)}) : std::nullopt;
}

// Short bodies only: this is tried for nearly every item.
std::optional<Builder::Join> Builder::repeat_before_its_body(const List& before, Expression* item) {
  constexpr size_t kLongestBody = 4;
  for (size_t taken = 1; taken <= std::min(kLongestBody, before.size()); ++taken) {
    const Expression* loop = before[before.size() - taken];
    if (!loop->is(Form::Repeat) || !loop->body()->is(Form::Seq)) continue;
    Items body = loop->body()->items;
    if (body.back() != item ||
        !std::ranges::equal(body.first(body.size() - 1), Items(before).last(taken - 1)))
      continue;
    if (auto counts = within_limit(loop->counts.low + 1, sum_of_counts(loop->counts.high, 1)))
      return Join{taken, repeat(loop->body(), counts->low, counts->high)};
  }
  return {};
}

List Builder::join_texts(const List& items) {
  auto text_of = [](const Expression* node) {
    return node->is(Form::Words) ? node->texts[0] : utf8_of(u32(node->ranges[0].low));
  };
  List joined;
  joined.reserve(items.size());
  for (Expression* item : items) {
    Expression* last = joined.empty() ? nothing : joined.back();
    if (is_one_text(last) && is_one_text(item) && last->shortest + item->shortest <= kLongestJoined)
      joined.back() = word(text_of(last) + text_of(item), last->shortest + item->shortest);
    else
      joined.push_back(item);
  }
  return joined;
}

}  // namespace mw::normalise
