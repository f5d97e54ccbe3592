// Counts of how a model has chosen, in a table of fixed size: the drafter's whole memory.
//
// A context, such as "the gap after a colon", is hashed to one slot, which counts each of up to 12 outcomes.
// An estimate starts from a prior and is refined by ever narrower contexts, each trusted as far as it has
// been seen, as in PPM (Cleary and Witten, 1984). Counts are halved when one is full, so a change of habit is
// soon followed. A new context takes the slot of an old one, which only costs a few drafts.
//
// A slot has no room for text. Callers keep values out of contexts and outcomes too, so that what one client
// wrote cannot show in the speed of another's request.
//
// A slot is one atomic word, so any thread may count, and a race loses one count at worst. The hash has no
// secret key, since the processes of a tensor-parallel host must all make the same drafts.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "base/support.hpp"

namespace mw::drafts {

constexpr u32 kOutcomes = 12;
using Odds = std::array<float, kOutcomes>;

template <class... Parts>
constexpr u64 context_of(Parts... parts) {
  u64 hash = 0x243F6A8885A308D3;
  ((hash = (hash ^ u64(parts)) * 0x9E3779B97F4A7C15, hash ^= hash >> 29), ...);
  return hash;
}

class Tallies {
 public:
  explicit Tallies(size_t slots) : slots_(slots) {}
  Tallies(const Tallies&) = delete;

  // `odds` sum to 1, and weigh as much as `trust` counts.
  void refine(Odds& odds, u64 context, float trust) const {
    u64 counts = counts_of(context);
    if (!counts) return;
    float total = trust;
    for (u32 i = 0; i < kOutcomes; ++i) total += float(counts >> 4 * i & 15);
    for (u32 i = 0; i < kOutcomes; ++i) odds[i] = (odds[i] * trust + float(counts >> 4 * i & 15)) / total;
  }

  void count(u64 context, u32 outcome) {
    MW_ASSERT(outcome < kOutcomes);
    u64 counts = counts_of(context);
    if ((counts >> 4 * outcome & 15) == 15) counts = counts >> 1 & 0x777777777777;
    slots_[context % slots_.size()].store((context & ~kCounts) | (counts + (u64(1) << 4 * outcome)),
                                          std::memory_order_relaxed);
  }

 private:
  // Four bits for each outcome. The rest of a slot tells its context from others.
  static constexpr u64 kCounts = (u64(1) << 4 * kOutcomes) - 1;

  u64 counts_of(u64 context) const {
    u64 slot = slots_[context % slots_.size()].load(std::memory_order_relaxed);
    return (slot ^ context) & ~kCounts ? 0 : slot & kCounts;
  }

  std::vector<std::atomic<u64>> slots_;
};

// What is remembered across requests: 256 KB.
struct Memory : Tallies {
  Memory() : Tallies(1 << 15) {}
};

// One kind of choice, as all outputs have made it and as this one has.
struct Habit {
  u64 broad, narrow;
  bool is_narrow_shared = true;  // if not, only this output learns the narrow context
};

class Habits {
 public:
  explicit Habits(std::shared_ptr<Memory> shared) : shared_(std::move(shared)) {}

  Odds estimate(Odds prior, const Habit& habit, float trust) const {
    shared_->refine(prior, habit.broad, trust);
    if (habit.is_narrow_shared) shared_->refine(prior, habit.narrow, trust);
    own_.refine(prior, habit.narrow, trust / 2);
    return prior;
  }

  void count(const Habit& habit, u32 outcome) {
    shared_->count(habit.broad, outcome);
    if (habit.is_narrow_shared) shared_->count(habit.narrow, outcome);
    own_.count(habit.narrow, outcome);
  }

 private:
  std::shared_ptr<Memory> shared_;
  Tallies own_{1 << 9};
};

}  // namespace mw::drafts
