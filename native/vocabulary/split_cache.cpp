#include "vocabulary/split_cache.hpp"

namespace mw {
namespace {

std::vector<u32> tokens_inside(const Split& split) {
  std::vector<u32> tokens = split.inside;
  for (u32 token = 0; split.inside_bits && token < split.inside_bits->size() * 32; ++token)
    if (test_bit(split.inside_bits->data(), token)) tokens.push_back(token);
  std::ranges::sort(tokens);
  return tokens;
}

bool same_tokens(const Split& a, const Split& b) {
  return tokens_inside(a) == tokens_inside(b) && a.forks == b.forks && a.tangled == b.tangled &&
         (a.tails ? b.tails && a.tails->identity() == b.tails->identity() : !b.tails);
}

}  // namespace

void Grade::settle(size_t words) {
  if (tokens.size() > kMaxListed) {
    bits.resize(words);
    for (u32 token : std::exchange(tokens, {})) set_bit(bits.data(), token);
  }
  tokens.shrink_to_fit();
}

void Grade::add_to(TokenBits& row) const {
  add_bits(row.data(), bits.data(), bits.size());
  for (u32 token : tokens) set_bit(row.data(), token);
}

template <class Part, class Make>
std::shared_ptr<const Part> SplitCache::shared_part(Hash content, Make make) {
  Shard& shard = shard_of(content);
  std::unique_lock lock(shard.mutex);
  if (auto known = shard.parts[content].lock()) return std::static_pointer_cast<const Part>(known);
  lock.unlock();
  std::shared_ptr<const Part> made = make();
  lock.lock();
  shard.parts[content] = made;
  if (shard.parts.size() > shard.max_parts) {
    std::erase_if(shard.parts, [](const auto& entry) { return entry.second.expired(); });
    shard.max_parts = 2 * shard.parts.size();
  }
  return made;
}

std::shared_ptr<const TokenBits> SplitCache::share(TokenBits bits) {
  auto shared = shared_part<TokenBits>(hash_of_words(bits),
                                       [&] { return std::make_shared<TokenBits>(std::move(bits)); });
  MW_ASSERT(bits.empty() || bits == *shared);
  return shared;
}

std::shared_ptr<const Trie> SplitCache::share(const TokenTexts& texts, const std::vector<Tail>& tails) {
  Hash sum;
  for (Tail tail : tails) sum = sum + Hash{}.with(tail.token, tail.offset).with(kUnbounded);
  return shared_part<Trie>(sum, [&] { return std::make_shared<Trie>(texts, tails, sum); });
}

SplitCache::Priced SplitCache::find(Hash key) {
  Shard& shard = shard_of(key);
  std::lock_guard lock(shard.mutex);
  const CachedSplit* found = shard.entries.entry(key);
  if (!found) {
    ++shard.counts.misses;
    return {};
  }
  ++shard.counts.hits;
  found->used = true;
  return *found;
}

void SplitCache::insert(Hash key, Priced made) {
  Shard& shard = shard_of(key);
  std::lock_guard lock(shard.mutex);
  size_t bytes = made.split->bytes();
  // Two grammars may both miss and both compute the split. They must then agree.
  const CachedSplit* known = shard.entries.entry(key);
  MW_ASSERT(!known || same_tokens(*known->split, *made.split));
  if (known) return;
  shard.entries.insert(key, {std::move(made)});
  shard.queue.push_back(key);
  shard.counts.bytes += bytes;
  trim(shard);
}

void SplitCache::trim(Shard& shard) {
  while (shard.counts.bytes > limit_ / shard_count_) {
    MW_ASSERT(!shard.queue.empty());
    Hash key = shard.queue.front();
    const CachedSplit& oldest = *shard.entries.entry(key);
    if (std::exchange(oldest.used, false)) {
      shard.queue.push_back(key);
    } else {
      shard.counts.bytes -= oldest.split->bytes();
      ++shard.counts.evictions;
      shard.entries.erase(key);
    }
    shard.queue.pop_front();
  }
}

void SplitCache::set_limit(size_t limit) {
  limit_ = limit;
  for (Shard& shard : shards_) {
    std::lock_guard lock(shard.mutex);
    trim(shard);
  }
}

SplitCache::Counts SplitCache::counts() {
  Counts total;
  for (Shard& shard : shards_) {
    std::lock_guard lock(shard.mutex);
    total.bytes += shard.counts.bytes;
    total.hits += shard.counts.hits;
    total.misses += shard.counts.misses;
    total.evictions += shard.counts.evictions;
  }
  return total;
}

}  // namespace mw
