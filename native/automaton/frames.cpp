#include "automaton/frames.hpp"

namespace mw {
namespace {

bool has_bit(std::span<const u32> bits, u32 i) { return i / 32 < bits.size() && bits[i / 32] >> i % 32 & 1; }

// Whether member `i` can still be written.
bool is_open(const Collection& collection, const Progress& progress, u32 i) {
  return !has_bit(progress.present, i) && (!collection.members[i].ordered || i >= progress.position);
}

u32 entry_cost(const Collection& collection, u32 key_cost, const GrammarNode* value) {
  return plus(plus(collection.separator->cost, key_cost), value_cost(collection, value));
}

u32 entry_cost(const Collection& collection, const Member& member) {
  return entry_cost(collection, plus(member.name.cost, collection.has_bare_keys ? 0 : 2), member.value);
}

// The members that the rest of the collection must hold: those that are required, or implied by one that is
// required or present. `cost` is kNever if one of them has been passed over.
class Needs {
 public:
  Needs(const Collection& collection, const Progress& progress) : members_(collection.members) {
    if (collection.has_implications) implied_.resize(members_.size());
    for (u32 i = 0; i < implied_.size(); ++i)
      if (members_[i].required || has_bit(progress.present, i))
        for (u32 other : members_[i].implies) implied_[other] = true;
    for (u32 i = 0; i < members_.size(); ++i) {
      if (!has(i)) continue;
      if (is_open(collection, progress, i)) {
        ++count;
        cost = plus(cost, entry_cost(collection, members_[i]));
        if (members_[i].ordered) first_ordered = std::min(first_ordered, i);
      } else if (collection.has_implications && !has_bit(progress.present, i)) {
        cost = kNever;
      }
    }
  }

  bool has(u32 i) const { return members_[i].required || (!implied_.empty() && implied_[i]); }

  u32 count = 0, cost = 0, first_ordered = kUnbounded;

 private:
  std::span<const Member> members_;
  std::vector<bool> implied_;
};

// The cheapest entries that bring the collection up to its least size.
u32 padding_cost(const Collection& collection, const Progress& progress, const Needs& needs, u32 missing) {
  std::vector<std::pair<u32, u32>> offers;  // a cost, and how many entries it buys
  for (u32 i = 0; i < collection.members.size(); ++i)
    if (!needs.has(i) && is_open(collection, progress, i))
      offers.emplace_back(entry_cost(collection, collection.members[i]), 1);
  for (u32 i = 0; i < collection.regions.size(); ++i) {
    const Region& region = collection.regions[i];
    u32 used = i < progress.used.size() ? progress.used[i] : 0;
    offers.emplace_back(entry_cost(collection, region.key_cost, region.value),
                        region.capacity - std::min(used, region.capacity));
  }
  std::ranges::sort(offers);
  u32 total = 0;
  for (auto [cost, count] : offers) {
    total = plus(total, times(cost, std::min(count, missing)));
    missing -= std::min(count, missing);
  }
  return missing ? kNever : total;
}

// The same for an array with quotas: first the cheapest items that each quota lacks, and then the cheapest of
// all that the quotas have room for.
u32 quota_cost(const Collection& array, const Progress& progress) {
  auto used = [&](u32 region) { return region < progress.used.size() ? progress.used[region] : 0; };
  std::vector<u32> by_cost(array.regions.size()), taken(array.regions.size());
  for (u32 i = 0; i < taken.size(); ++i) by_cost[i] = i, taken[i] = used(i);
  std::ranges::sort(by_cost, {}, [&](u32 i) { return array.regions[i].key_cost; });
  auto in_quota = [&](u32 region) { return taken[region] + taken[region ^ 1]; };
  auto left = [](u32 most, u32 have) { return most - std::min(most, have); };
  u32 total = 0, size = progress.count;
  auto take = [&](u32 region, u32 wanted) {
    u32 count = std::min(wanted, left(array.regions[region].capacity, taken[region]));
    total = plus(total, times(entry_cost(array, array.regions[region].key_cost, nullptr), count));
    taken[region] += count;
    size += count;
  };
  for (u32 i : by_cost) take(i, left(array.quotas[i / 2].low, in_quota(i)));
  for (u32 i : by_cost)
    take(i, std::min(left(array.min_size, size), left(array.quotas[i / 2].high, in_quota(i))));
  for (u32 i : by_cost)
    if (in_quota(i) < array.quotas[i / 2].low || in_quota(i) > array.quotas[i / 2].high) return kNever;
  return size < array.min_size || size > array.max_size ? kNever : total;
}

// From the end of an entry to the end of the collection: the needed members, any padding, and the closing
// mark. It is kNever if the collection cannot be finished.
u32 remaining_cost(const Collection& collection, const Progress& progress) {
  if (!collection.quotas.empty()) return plus(quota_cost(collection, progress), collection.close->cost);
  Needs needs(collection, progress);
  u64 size = u64(progress.count) + needs.count;
  if (std::max<u64>(size, collection.min_size) > collection.max_size) return kNever;
  u32 cost = plus(needs.cost, collection.close->cost);
  if (size >= collection.min_size) return cost;
  return plus(cost, padding_cost(collection, progress, needs, u32(collection.min_size - size)));
}

// A Progress that owns its lists, for what a frame would become.
struct Draft : Progress {
  Draft(const Collection& owner, const Progress& before) : Progress(before), collection(owner) {
    if (collection.max_size != kUnbounded || count < collection.min_size) ++count;
    if (!counts_regions()) used = {};
  }
  Draft(const Draft&) = delete;

  bool counts_regions() const { return count < collection.min_size || !collection.quotas.empty(); }

  Draft& take_member(u32 i) {
    const Member& member = collection.members[i];
    if (member.ordered) position = i + 1;
    if (!member.ordered || collection.has_implications) {
      own_list.assign(present.begin(), present.end());
      own_list.resize((collection.members.size() + 31) / 32);
      own_list[i / 32] |= 1u << i % 32;
      present = own_list;
    }
    return *this;
  }

  Draft& take_extra(u32 region) {
    if (!collection.extras_anywhere) position = u32(collection.members.size());
    if (counts_regions()) {
      own_list.assign(used.begin(), used.end());
      own_list.resize(collection.regions.size());
      ++own_list[region];
      used = own_list;
    }
    return *this;
  }

  const Collection& collection;
  std::vector<u32> own_list;
};

bool same_progress(const Progress& a, const Progress& b) {
  return a.position == b.position && a.count == b.count && a.keys_unknown == b.keys_unknown &&
         a.unknown_regions == b.unknown_regions && std::ranges::equal(a.present, b.present) &&
         std::ranges::equal(a.used, b.used) && std::ranges::equal(a.seen, b.seen);
}

}  // namespace

u32 value_cost(const Collection& collection, const GrammarNode* value) {
  return value ? plus(collection.colon->cost, value->cost) : 0;
}

u32 collection_cost(const Collection& collection) {
  u32 cost = remaining_cost(collection, {});
  if (cost == kNever) return kNever;
  if (collection.min_size == 0 && Needs(collection, {}).count == 0) return collection.empty->cost;
  // The first entry has the opening mark where the others have a separator.
  return plus(collection.open->cost, cost - std::min(cost, collection.separator->cost));
}

std::vector<u32> needed_members(const Frame& frame) {
  const Collection& collection = *frame.collection;
  Needs needs(collection, frame);
  std::vector<u32> members;
  for (u32 i = 0; members.size() < needs.count; ++i)
    if (needs.has(i) && is_open(collection, frame, i)) members.push_back(i);
  return members;
}

std::vector<u32> spare_members(const Frame& frame) {
  const Collection& collection = *frame.collection;
  Needs needs(collection, frame);
  std::vector<u32> members;
  for (u32 i = 0; i < collection.members.size(); ++i) {
    const Member& member = collection.members[i];
    if (!needs.has(i) && is_open(collection, frame, i) && member.implies.empty() &&
        member.value->matches_something())
      members.push_back(i);
  }
  return members;
}

bool is_incidental(const Frame& frame, u32 member) {
  const Collection& collection = *frame.collection;
  return !collection.members[member].required && !collection.has_implications &&
         frame.count >= collection.min_size;
}

Frame* Frames::intern(const Collection& collection, const Progress& progress) {
  Hash hash = Hash{}.at(&collection).with(progress.position, progress.count);
  hash = hash.with(progress.unknown_regions, u32(progress.present.size()) << 1 | progress.keys_unknown);
  for (u32 word : progress.present) hash = hash.with(word);
  for (u32 count : progress.used) hash = hash.with(count);
  for (const Term* keys : progress.seen) hash = hash.with(keys->hash);
  if (Frame* known = table_.find(hash)) {
    MW_ASSERT(known->collection == &collection && same_progress(*known, progress));
    return known;
  }
  work_.spend(2 + collection.members.size() / 8);
  Frame* frame = arena_.make<Frame>();
  static_cast<Progress&>(*frame) = progress;
  frame->present = arena_.copy(progress.present);
  frame->used = arena_.copy(progress.used);
  frame->seen = arena_.copy(progress.seen);
  frame->collection = &collection;
  frame->number = ++made_;
  frame->cost = remaining_cost(collection, progress);
  frame->closable = frame->cost == collection.close->cost;
  return table_.insert(hash, frame);
}

Frame* Frames::start(const Collection& collection) { return intern(collection, {}); }

Frame* Frames::after_member(const Frame& frame, u32 member) {
  return intern(*frame.collection, Draft(*frame.collection, frame).take_member(member));
}

Frame* Frames::after_extra(const Frame& frame, u32 region, const Capture* key) {
  Draft draft(*frame.collection, frame);
  TermList seen(frame.seen.begin(), frame.seen.end());
  if (key == heads_.unknown_text) {
    draft.keys_unknown = true;
    if (!frame.collection->quotas.empty()) draft.unknown_regions |= region_bit(region);
  } else {
    std::vector<u32> text;
    for (; key->before; key = key->before) text.insert(text.end(), key->chars.rbegin(), key->chars.rend());
    std::ranges::reverse(text);
    seen.resize(frame.collection->regions.size(), terms_.nothing);
    seen[region] = frame.collection->regions[region].compact ? terms_.with_json_value(seen[region], text)
                                                             : terms_.with_word(seen[region], text);
    draft.seen = seen;
  }
  return intern(*frame.collection, draft.take_extra(region));
}

// Fills in `weights_`, with kNever for each member that cannot come next, and returns how many can.
// `ordered_needed` is set if an ordered member has yet to come.
size_t Frames::weigh_members(const Frame& frame, bool& ordered_needed) {
  const Collection& collection = *frame.collection;
  Needs needs(collection, frame);
  ordered_needed = needs.first_ordered != kUnbounded;
  // Without implications or padding, taking a member only strikes it off the needs, which need no recounting.
  bool simple =
      !collection.has_implications && u64(frame.count) + 1 >= collection.min_size && needs.cost < kNever - 1;
  bool has_room = u64(frame.count) + needs.count < collection.max_size;
  size_t size = collection.members.size(), count = 0;
  work_.spend(size / 8);
  weights_.assign(size, kNever);
  for (u32 i = 0; i < size; ++i) {
    const Member& member = collection.members[i];
    if (!is_open(collection, frame, i) || (member.ordered && i > needs.first_ordered)) continue;
    u32 rest = kNever;
    if (!simple) {
      work_.spend(size / 8);
      rest = remaining_cost(collection, Draft(collection, frame).take_member(i));
    } else if (member.required || has_room) {
      rest =
          plus(needs.cost - (member.required ? entry_cost(collection, member) : 0), collection.close->cost);
    }
    weights_[i] = plus(value_cost(collection, member.value), rest);
    count += weights_[i] != kNever;
  }
  return count;
}

// One head for the names of the `count` members that have a weight. Each word is tagged with its member, and
// its cost runs to the end of the collection, since a short name may have a long value.
Head* Frames::members_head(const Frame& frame, size_t count) {
  const Collection& collection = *frame.collection;
  auto words = arena_.array<Word>(count);
  count = 0;
  for (u32 i : collection.by_name) {
    if (weights_[i] == kNever) continue;
    words[count] = collection.members[i].name;
    words[count].cost = plus(words[count].cost, weights_[i]);
    ++count;
  }
  // The frame determines the words, so its address is a hash that costs nothing. Another automaton may reuse
  // that address, so this term must never name a split in the shared cache. It does not: masks follow a word
  // list directly, and SplitRequest::key asserts it.
  return heads_.start(terms_.words(words, Hash{}.at(&frame), true), Encoding::PlainJson);
}

// A LimitError may leave `keys_cost` partly lowered. That is harmless: `has_keys` is still unset, and the
// next call makes the same offers again.
std::span<const Frame::Key> Frames::keys(Frame& frame) {
  if (frame.has_keys) return frame.keys;
  const Collection& collection = *frame.collection;
  bool ordered_needed = false;
  size_t members = weigh_members(frame, ordered_needed);
  auto keys = arena_.array<Frame::Key>(collection.regions.size() + (collection.has_bare_keys ? members : 1));
  size_t count = 0;
  auto offer = [&](Head* head, u32 region, u32 cost_after) {
    if (head == heads_.dead) return;
    keys[count++] = {head, region, cost_after};
    frame.keys_cost = std::min(frame.keys_cost, plus(head->cost, cost_after));
  };
  if (!collection.has_bare_keys) offer(members_head(frame, members), u32(collection.regions.size()), 0);
  // A bare name has no closing quote at which to read a tag, and may begin another, so each has its own head.
  for (u32 i = 0; collection.has_bare_keys && i < weights_.size(); ++i)
    if (weights_[i] != kNever)
      offer(heads_.start(terms_.words({collection.members[i].name}), Encoding::Utf8),
            u32(collection.regions.size()) + i, weights_[i]);
  for (u32 i = 0; i < collection.regions.size() && (collection.extras_anywhere || !ordered_needed); ++i) {
    const Region& region = collection.regions[i];
    work_.spend(1 + collection.members.size() / 8);
    u32 rest = remaining_cost(collection, Draft(collection, frame).take_extra(i));
    u32 cost_after = plus(value_cost(collection, region.value), rest);
    if (cost_after == kNever) continue;
    const Term* free = frame.seen.empty() ? region.keys : terms_.meet({region.keys}, {frame.seen[i]});
    offer(heads_.start(free, region.encoding, heads_.no_text), i, cost_after);
  }
  frame.has_keys = true;
  return frame.keys = keys.first(count);
}

}  // namespace mw
