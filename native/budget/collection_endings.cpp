// The endings of objects and distinct arrays: the members that they need, and made-up keys for a least size.
#include "budget/endings.hpp"

namespace mw {

Endings::Entry Endings::member_entry(const Collection& collection, u32 index) {
  const Member& member = collection.members[index];
  u32 name = plus(member.name.cost, collection.has_bare_keys ? 0 : 2);
  return {&member, nullptr, member.value, plus(name, value_cost(collection, member.value))};
}

Symbols Endings::key_text(const Collection& collection, const Entry& entry) {
  if (entry.key) return entry.key->text;
  Symbols text(!collection.has_bare_keys, '"');
  append_rest_of_word(entry.member->name, 0, collection.has_bare_keys ? Encoding::Utf8 : Encoding::Json,
                      text);
  return text;
}

// Adds the first `count` keys of a region that the frame has not seen.
void Endings::offer_keys(const Frame& frame, u32 index, size_t count, std::vector<Entry>& offers) {
  const Collection& collection = *frame.collection;
  const Region& region = collection.regions[index];
  TermStore& terms = states_.terms;
  u32 after = value_cost(collection, region.value);
  if (after == kNever) return;
  auto is_seen = [&](const MadeUpKey& key) {
    const Term* rest = frame.seen.empty() ? terms.nothing : frame.seen[index];
    for (size_t i = 0; i < key.chars.size() && rest != terms.nothing; ++i)
      rest = terms.derive(rest, key.chars[i]);
    return rest->nullable;
  };
  MadeUpKeys& made_up = made_up_[&region];
  for (size_t before = offers.size();; offers.resize(before)) {
    std::span<const MadeUpKey> keys = made_up.known();
    for (size_t i = 0; i < keys.size() && offers.size() < before + count; ++i)
      if (!is_seen(keys[i]))
        offers.push_back({nullptr, &keys[i], region.value, plus(u32(keys[i].text.size()), after), index});
    states_.work.spend(keys.size() / 8);
    if (offers.size() == before + count || made_up.are_all_known()) return;
    made_up.find_more(region, terms, states_.work);
  }
}

// The cheapest entries that bring a collection up to its least size and its quotas. If an unknown key may be
// among them there is a spare one, and those of which one has to go are marked.
std::optional<std::vector<Endings::Entry>> Endings::padding(const Frame& frame, size_t missing) {
  const Collection& collection = *frame.collection;
  std::vector<Entry> offers, chosen;
  for (u32 index : spare_members(frame)) offers.push_back(member_entry(collection, index));
  std::vector<u32> in_quota(collection.quotas.size());
  size_t most = missing;
  for (size_t i = 0; i < in_quota.size(); ++i) {
    if (!frame.used.empty()) in_quota[i] = frame.used[2 * i] + frame.used[2 * i + 1];
    most += collection.quotas[i].low - std::min(collection.quotas[i].low, in_quota[i]);
  }
  for (u32 region = 0; most && region < collection.regions.size(); ++region)
    offer_keys(frame, region, most + frame.keys_unknown, offers);
  std::ranges::stable_sort(offers, {}, &Entry::cost);
  auto choose = [&](auto is_wanted) {
    std::erase_if(offers, [&](const Entry& entry) {
      if (!is_wanted(entry)) return false;
      chosen.push_back(entry);
      if (!in_quota.empty()) ++in_quota[entry.region / 2];
      return true;
    });
  };
  auto is_below = [&](const Entry& entry, u32 Quota::* limit) {
    return in_quota[entry.region / 2] < collection.quotas[entry.region / 2].*limit;
  };
  if (!in_quota.empty()) choose([&](const Entry& entry) { return is_below(entry, &Quota::low); });
  choose([&](const Entry& entry) {
    return chosen.size() < missing && (in_quota.empty() || is_below(entry, &Quota::high));
  });
  if (chosen.size() < missing) return {};
  auto may_be_taken = [&](const Entry& entry) {
    return entry.key && (in_quota.empty() || frame.unknown_regions & region_bit(entry.region));
  };
  if (!frame.keys_unknown || std::ranges::none_of(chosen, may_be_taken)) return chosen;

  // With quotas, only a key of the same region can stand in for another.
  std::vector<u32> lacking;
  for (Entry& entry : chosen) {
    if (!(entry.may_go = may_be_taken(entry))) continue;
    u32 region = in_quota.empty() ? 0 : entry.region;
    if (std::ranges::find(lacking, region) == lacking.end()) lacking.push_back(region);
  }
  for (Entry& entry : offers) entry.may_go = true;
  choose([&](const Entry& entry) { return std::erase(lacking, in_quota.empty() ? 0 : entry.region) > 0; });
  return lacking.empty() ? std::optional(chosen) : std::nullopt;
}

// The entries that finish a collection, in an order in which they may be written. `at_key` asks for at least
// one.
std::optional<std::vector<Endings::Entry>> Endings::missing_entries(const Frame& frame, bool at_key) {
  const Collection& collection = *frame.collection;
  states_.work.spend(collection.members.size() / 8);
  std::vector<Entry> entries;
  for (u32 index : needed_members(frame)) entries.push_back(member_entry(collection, index));
  size_t missing =
      collection.min_size - std::min<u64>(collection.min_size, u64(frame.count) + entries.size());
  if (at_key && entries.empty()) missing = std::max<size_t>(missing, 1);
  if (missing == 0 && collection.quotas.empty()) return entries;
  auto more = padding(frame, missing);
  if (!more) return {};
  entries.insert(entries.end(), more->begin(), more->end());
  std::ranges::stable_sort(entries, {},
                           [](const Entry& entry) { return std::pair(!entry.member, entry.member); });
  return entries;
}

// From the separator on.
const Ending* Endings::of_entry(const Collection& collection, const Entry& entry, const Ending* next) {
  auto make = [&] {
    const Ending* value = entry.value ? of_node(collection.colon, of_node(entry.value, next)) : next;
    return of_node(collection.separator, counter_.prepend(key_text(collection, entry), value, arena_));
  };
  return entry.member ? remembered(ending_key(EndingKind::Member, 0, entry.member, next), make) : make();
}

// From the end of an entry, or if `at_key` from the start of a key, to the end of `next`.
const Ending* Endings::of_entries(const Frame& frame, bool at_key, const Ending* next) {
  return remembered(ending_key(EndingKind::Entries, at_key, &frame, next), [&] {
    const Collection& collection = *frame.collection;
    if (is_hopeless(frame.cost, kNever)) return &kNoEnding;
    auto entries = missing_entries(frame, at_key);
    if (!entries) return frame.keys_unknown ? &kUnsure : &kNoEnding;
    const Ending* ending = of_node(collection.close, next);
    if (std::ranges::any_of(*entries, &Entry::may_go))
      ending = without_any_one(collection, *entries, ending);
    else
      for (size_t i = entries->size(); i--;) ending = of_entry(collection, (*entries)[i], ending);
    Symbols separator;
    if (at_key) append_node(collection.separator, separator);
    return skip_symbols(ending, separator.size());
  });
}

// A bound on the entries that are left once a required member is written out of turn, or kNever if none is
// known. Each such member would need an ending of its own, which is quadratic. But that is the frame's ending
// with one entry cut out, and one pass finds the tokens before and after every entry.
u32 Endings::bound_without(const Frame& frame, u32 member, const Ending* next) {
  const Collection& collection = *frame.collection;
  if (collection.members[member].ordered || collection.has_implications) return kNever;
  Hash key = ending_key(EndingKind::Entries, 0, &frame, next);
  if (const u32* known = bounds_.find(key)) return known[member];
  std::vector<u32> needed = needed_members(frame), bounds(collection.members.size(), kNever);
  const Ending* whole = of_entries(frame, false, next);
  if (frame.count + needed.size() >= collection.min_size && whole->tokens != kNever && !whole->is_bound) {
    std::vector<const Ending*> starts(needed.size() + 1, of_node(collection.close, next));
    for (size_t i = needed.size(); i--;)
      starts[i] = of_entry(collection, member_entry(collection, needed[i]), starts[i + 1]);
    std::vector<size_t> places{0};
    for (size_t i = 0; i < needed.size(); ++i) {
      places.push_back(places.back());
      for (const Ending* at = starts[i]; at != starts[i + 1]; at = at->next) ++places.back();
    }
    states_.work.spend(places.back() / 2);
    std::vector<u32> up_to = counter_.tokens_up_to(starts[0], places.back());
    for (size_t i = 0; i < needed.size(); ++i)
      bounds[needed[i]] = plus(up_to[places[i]], starts[i + 1]->tokens);
  }
  return bounds_.insert(key, arena_.copy(bounds).data())[member];
}

// A bound on the entries without any one of those that may go. The text is tokenized once from each side, and
// leaving an entry out joins a front part to a back part. They are joined after the separator and the quote
// that all entries begin with, where a token seldom goes across.
const Ending* Endings::without_any_one(const Collection& collection, const std::vector<Entry>& entries,
                                       const Ending* next) {
  Symbols separator, text;
  if (next == &kUnsure || next == &kNoEnding) return next;
  if (!append_node(collection.separator, separator)) return &kUnsure;
  std::vector<size_t> starts;
  bool all_quoted = true;
  for (const Entry& entry : entries) {
    starts.push_back(text.size());
    text.insert(text.end(), separator.begin(), separator.end());
    Symbols key = key_text(collection, entry);
    all_quoted &= key[0] == '"';
    text.insert(text.end(), key.begin(), key.end());
    if (entry.value && !(append_node(collection.colon, text) && append_node(entry.value, text)))
      return &kUnsure;
  }
  size_t shared = separator.size() + all_quoted;
  Arena scratch;
  // The places of an ending that one call of prepend() has made are an array.
  const Ending* whole = counter_.prepend(text, next, scratch) + shared;
  std::vector<u32> up_to = counter_.tokens_up_to(whole, starts.back());
  u32 most = 0;
  for (size_t i = 0; i + 1 < entries.size(); ++i)
    if (entries[i].may_go) most = std::max(most, plus(up_to[starts[i]], whole[starts[i + 1]].tokens));
  if (entries.back().may_go) {
    auto front = std::span(text).first(starts.back()).subspan(shared);
    most = std::max(most, counter_.prepend(front, next, scratch)->tokens);
  }
  Ending* bound = arena_.make<Ending>();
  *bound = {most, 0, nullptr, true};
  return counter_.prepend(std::span(text).first(shared), bound, arena_);
}

}  // namespace mw
