// Splits, and the cache of them that all the grammars of a vocabulary share.
//
// A split is what one head does to the tokens under one trie node. Most tokens end inside the head or are
// refused by it, whatever is on the stack. Only those that go past its end depend on what follows. For the
// inside of a JSON string, `abc` is inside, and `abc",` leaves the tail `,` for the stack to judge. XGrammar
// makes the same division, into context-independent and context-dependent tokens (Dong et al., 2024). Here a
// split is computed on demand and keyed by the head's structure, so it serves every grammar that has that
// head.
//
// A key is an identity: equal keys mean the same tokens, in any grammar. So no key may depend on an address,
// which another grammar could reuse. A split is entered only when it is whole, so a LimitError leaves nothing
// behind. At worst, with a cache too small to hold anything, each automaton computes its own splits.
//
// Each shard's mutex guards that shard alone. It comes last in the order of locks: it may be taken under an
// automaton's lock, and no lock, not even another shard's, is taken under it.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "vocabulary/token_bits.hpp"
#include "vocabulary/trie.hpp"

namespace mw {

// Tokens that lead from one head to one and the same other (masks/grading.hpp), as bits or else as a list.
struct Grade {
  static constexpr size_t kMaxListed = 512;

  u32 example;
  TokenBits bits;
  std::vector<u32> tokens;

  // Turns a long list into bits: a list is applied a token at a time, and bits a row at a time.
  void settle(size_t words);
  void add_to(TokenBits& row) const;
  bool operator==(const Grade&) const = default;
};

// Holds nothing of any grammar, so either can be dropped without the other.
struct Split {
  // The tokens that end inside the head, as bits or else as a list.
  std::shared_ptr<const TokenBits> inside_bits;  // null if it is a list; may be shared with other splits
  std::vector<u32> inside;
  // What is left of the other tokens, from each place where the head can end in them.
  std::shared_ptr<const Trie> tails;  // null if there are none; may be shared with other splits
  // Nodes where the head can end that have too many tokens under them to copy into `tails`.
  std::vector<u32> forks;
  std::vector<Grade> grades;  // only in the splits of masks/grading.hpp and masks/shapes.hpp
  u32 farthest = 0;           // an upper bound on the head's cost after any token inside
  bool tangled = false;       // the head ends in too many places: `tails` and `forks` are incomplete

  bool operator==(const Split&) const = default;
  size_t bytes() const {
    constexpr size_t kBookkeeping = 128;  // roughly, its places in the cache's map and queue
    size_t graded = 0;
    for (const Grade& grade : grades)
      graded += sizeof(Grade) + (grade.bits.capacity() + grade.tokens.capacity()) * sizeof(u32);
    return sizeof(Split) + kBookkeeping + (tails ? tails->bytes() : 0) + graded +
           ((inside_bits ? inside_bits->capacity() : 0) + inside.capacity() + forks.capacity()) * sizeof(u32);
  }
};

using SharedSplit = std::shared_ptr<const Split>;

// Evicts by second chance (the clock algorithm): the oldest split goes, unless it has been used since it last
// came up. So a flood of heads that are used once does not push out those in steady use, and a hit only sets
// a flag. An evicted split lives on in the automata that hold it.
class SplitCache {
 public:
  // Several, so that threads that miss at once seldom wait for each other. Few, since each shard gets an
  // equal part of the limit, and a split larger than that part is not kept.
  static constexpr size_t kShards = 8;

  // With one shard, what is evicted does not depend on the key of the hashes.
  explicit SplitCache(size_t limit, bool has_one_shard = false)
      : limit_(limit), shard_count_(has_one_shard ? 1 : kShards) {}

  struct Priced {
    SharedSplit split;  // null if it is not there
    u64 price = 0;      // the work that it took to make
  };
  Priced find(Hash key);
  // No lock is held while making one, so two grammars may make the same split. Either will do.
  void insert(Hash key, Priced made);
  // For what takes too little work to count.
  template <class Make>
  SharedSplit find_or_make(Hash key, Make make) {
    SharedSplit split = find(key).split;
    if (!split) insert(key, {split = make()});
    return split;
  }
  // Many heads come to the same tokens, or to the same tails. With one copy, those stay in the processor's
  // cache from one grammar to the next, and so do the splits of those tails.
  std::shared_ptr<const TokenBits> share(TokenBits bits);
  std::shared_ptr<const Trie> share(const TokenTexts& texts, const std::vector<Tail>& tails);
  void set_limit(size_t limit);

  struct Counts {
    u64 bytes = 0, hits = 0, misses = 0, evictions = 0;
  };
  Counts counts();

 private:
  struct CachedSplit : Priced {
    mutable bool used = false;
  };
  struct Shard {
    std::mutex mutex;
    HashMap<CachedSplit> entries;
    std::deque<Hash> queue;
    Counts counts;
    // By their content. They keep nothing alive, and the dead ones are dropped whenever they have doubled.
    std::unordered_map<Hash, std::weak_ptr<const void>, HashHasher> parts;
    size_t max_parts = 0;
  };

  template <class Part, class Make>
  std::shared_ptr<const Part> shared_part(Hash content, Make make);
  Shard& shard_of(Hash key) { return shards_[key.b & (shard_count_ - 1)]; }
  void trim(Shard& shard);

  std::atomic<size_t> limit_;
  size_t shard_count_;
  Shard shards_[kShards];
};

}  // namespace mw
