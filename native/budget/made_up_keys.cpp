#include "budget/made_up_keys.hpp"

#include <queue>
#include <set>

namespace mw {
namespace {

// Letters come first, since they make the fewest tokens. Within a range, no character is shorter than the
// one before it.
constexpr CharRange kRangesByPreference[] = {
    {'a', 'z'},   {'A', 'Z'},       {'0', '9'}, {'#', '/'},   {':', '@'},   {'[', '['},
    {']', '`'},   {'{', 0x7F},      {' ', '!'}, {'"', '"'},   {'\\', '\\'}, {'\b', '\n'},
    {'\f', '\r'}, {0x80, kMaxChar}, {0, 7},     {0x0B, 0x0B}, {0x0E, 0x1F}};

// The keys that begin with `before` and then a character of `range`, all of which lead to `rest`.
struct KeyFamily {
  u32 estimate;  // no more than the bytes of the shortest of them
  u32 order;
  u32 spent;  // the bytes of `before`
  std::vector<u32> before;
  CharRange range;
  const Term* rest;

  // Among equals the queue gives the one that is furthest along, and then the oldest.
  bool operator<(const KeyFamily& other) const {
    return std::tuple(other.estimate, before.size(), other.order) <
           std::tuple(estimate, other.before.size(), order);
  }
};

// Only the first `count` texts that lead to a term can begin any of the first `count` keys. Without that
// rule, an estimate that is a little low would have every text of some length tried.
std::vector<MadeUpKey> shortest_keys(const Region& region, size_t count, TermStore& terms, Work& work) {
  std::unordered_map<const Term*, size_t> arrivals;
  std::vector<MadeUpKey> keys;
  std::priority_queue<KeyFamily> queue;
  u32 made = 0;
  auto bytes_of = [&](u32 c) { return region.encoding == Encoding::Utf8 ? utf8_size(c) : char_cost(c); };
  auto push = [&](KeyFamily family) {
    work.spend(1 + family.before.size() / 8);
    family.estimate = plus(family.spent + bytes_of(family.range.first), family.rest->chars);
    queue.push(std::move(family));
  };
  auto reach = [&](const std::vector<u32>& chars, u32 spent, const Term* term) {
    if (term->nullable) {
      Symbols& text = keys.emplace_back(MadeUpKey{chars, {}}).text;
      if (region.encoding != Encoding::Utf8) text.push_back('"');
      for (u32 c : chars) append_char(c, region.encoding, text);
      if (region.encoding != Encoding::Utf8) text.push_back('"');
    }
    for (CharRange range : kRangesByPreference)
      if (lead_bytes(range.first, range.last).meets(term->first))
        terms.each_derivative(term, range.first, range.last, [&](u32 first, u32 last, const Term* rest) {
          if (rest != terms.nothing) push({0, ++made, spent, chars, {first, last}, rest});
        });
  };
  reach({}, 0, region.compact ? region.compact : region.keys);
  while (keys.size() < count && !queue.empty()) {
    KeyFamily family = queue.top();
    queue.pop();
    if (arrivals[family.rest]++ >= count) continue;
    std::vector<u32> chars = family.before;
    chars.push_back(family.range.first++);
    reach(chars, family.spent + bytes_of(chars.back()), family.rest);
    if (family.range.first <= family.range.last) push(std::move(family));
  }
  return keys;
}

}  // namespace

// The count doubles, and known keys keep their places, so the list does not depend on who asked for how many.
void MadeUpKeys::find_more(const Region& region, TermStore& terms, Work& work) {
  size_t count = std::max<size_t>(2 * asked_, 2);
  std::vector<MadeUpKey> found = shortest_keys(region, count, terms, work);
  std::set<std::vector<u32>> known;
  for (const MadeUpKey& key : keys_) known.insert(key.chars);
  for (MadeUpKey& key : found)
    if (!known.contains(key.chars)) keys_.push_back(std::move(key));
  asked_ = count;
}

}  // namespace mw
