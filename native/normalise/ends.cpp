#include "normalise/ends.hpp"

namespace mw::normalise {
namespace {

constexpr size_t kMostWays = 64;

}  // namespace

List End::inwards(List items) const {
  if (side_ == kRight) std::ranges::reverse(items);
  return items;
}

Expression* End::join(Expression* first, Items others) {
  if (first == build_.nothing) return first;
  List items{first};
  items.insert(items.end(), others.begin(), others.end());
  return build_.seq(inwards(std::move(items)));
}

// The children that `node` can begin with.
List End::leading(Expression* node) const {
  if (!node->is_open || (node->is(Form::Rule) && !solved.contains(node))) return {};
  if (!node->is(Form::Seq)) return node->items;
  List items = inwards(node->items);
  auto solid = std::ranges::find_if(items, &Expression::shortest);
  if (solid != items.end()) items.erase(solid + 1, items.end());
  return items;
}

End::Split End::split(Expression* node, Expression* rule) {
  Map<Split> splits{{rule, {build_.empty, build_.nothing}}};
  auto is_split = [&](const Expression* part) { return splits.contains(part); };
  auto below = [&](Expression* part) { return leading(part); };
  for (const Vertex& part : postorder(node, below, is_split, build_))
    if (std::ranges::any_of(part.below, is_split)) splits.emplace(part.node, split_part(part, splits));
  return is_split(node) ? splits[node] : Split{build_.nothing, node};
}

End::Split End::split_part(const Vertex& part, const Map<Split>& splits) {
  const auto& [node, children] = part;
  build_.spend(4 + children.size());
  List tails, rests;
  size_t last = 0;
  for (Expression* child : children) {
    auto found = splits.find(child);
    if (found != splits.end()) last = tails.size();
    tails.push_back(found == splits.end() ? build_.nothing : found->second.tail);
    rests.push_back(found == splits.end() ? child : found->second.rest);
  }
  if (node->is(Form::Repeat)) {
    auto [low, high] = node->counts;
    Expression* more = build_.repeat(node->body(), low - (low > 0), high - (high != kEndless));
    Expression* rest = join(node->body()->shortest ? rests[0] : build_.non_empty(rests[0]), more);
    return {join(tails[0], more), low ? rest : build_.repeat(rest, 0, 1)};
  }
  if (node->is(Form::NonEmpty)) return {tails[0], build_.non_empty(rests[0])};
  if (node->is(Form::Label)) return {build_.label(tails[0], node->tag), build_.label(rests[0], node->tag)};
  if (node->is(Form::Seq)) {
    List items = inwards(node->items);
    tails.resize(last + 1);
    rests.resize(last + 1);
    // An item before the last that matters is empty only in the pieces of the items after it.
    for (size_t i = 0; i <= last; ++i) {
      tails[i] = join(tails[i], Items(items).subspan(i + 1));
      rests[i] = join(i == last ? rests[i] : build_.non_empty(rests[i]), Items(items).subspan(i + 1));
    }
  }
  return {build_.alt(tails), build_.alt(rests)};
}

List End::rules(Expression* node) {
  auto below = [&](Expression* part) { return leading(part); };
  List found;
  for (const Vertex& part : postorder(node, below, [](auto*) { return false; }, build_))
    if (part.node->is(Form::Rule) && part.node->is_open) found.push_back(part.node);
  return found;
}

Expression* End::unloop(Expression* body, Expression* rule) {
  List options = branches(body);
  for (Expression*& option : options) {
    List items = inwards(steps(option));
    if (items.empty() || !items[0]->is_loop()) continue;
    Expression* round = items[0]->body();
    u64 low = items[0]->counts.low;
    if (items.size() == 2 && items[1] == rule) {
      option = build_.alt({join(round, rule), low ? build_.nothing : rule});
    } else if (option == body && split(round, rule).tail != build_.nothing) {
      Expression* last = join(build_.repeat(round, low, low), Items(items).subspan(1));
      option = build_.alt({join(round, rule), last});
    }
  }
  return options == branches(body) ? body : build_.alt(options);
}

// Whether visit(items) holds for all the branches of `body`, with each choice that one begins with multiplied
// out.
template <class Visit>
bool End::all_ways(Expression* body, Visit visit) {
  std::vector<List> pending{{body}};
  for (size_t count = 0; !pending.empty() && count + pending.size() <= kMostWays;) {
    List way = std::move(pending.back());
    pending.pop_back();
    build_.spend(way.size());
    Expression* first = way[0];
    if (first->is(Form::Alt)) {
      build_.spend(first->items.size() * way.size() / 16);
      for (Expression* item : first->items) pending.emplace_back(way)[0] = item;
    } else if (first->is(Form::Seq) && first != build_.empty) {
      List& longer = pending.emplace_back(inwards(first->items));
      longer.insert(longer.end(), way.begin() + 1, way.end());
    } else {
      ++count;
      if (!visit(way)) return false;
    }
  }
  return std::ranges::all_of(pending, visit);
}

Expression* End::unpad(Expression* body, Expression* rule) {
  std::vector<List> ways;
  Expression* pad = nullptr;
  bool is_padded = all_ways(body, [&](const List& way) {
    if (!pad && way[0]->is_loop() && way[0]->counts.low == 0) pad = way[0];
    ways.push_back(way);
    return way[0] == pad || way[0] == rule;
  });
  if (!is_padded || !pad) return body;
  List options;
  bool has_tail = false;
  for (const List& way : ways) {
    Expression* others = way.size() > 1 ? join(way[1], Items(way).subspan(2)) : build_.empty;
    auto [tail, rest] = way[0] == pad ? split(others, rule) : Split{build_.nothing, others};
    has_tail |= options.emplace_back(join(rule, tail)) != build_.nothing;
    options.push_back(join(way[0], rest));
  }
  return has_tail ? build_.alt(options) : body;
}

}  // namespace mw::normalise
