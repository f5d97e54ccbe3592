// One grammar's lazily built states and masks for one vocabulary, shared by all its matchers and threads.
//
// Nearly every step finds its transition and its mask computed already, and reads them without a lock: they
// are published with a release store, and never change or move afterwards. Only a miss takes the lock. At
// worst, then, the misses of one grammar wait for each other; those of different grammars never do.
//
// Nothing is freed piecemeal, since a reader may be anywhere. An automaton that outgrows its allowance is
// replaced whole, as RE2 flushes its DFA's cache, and is freed when its last matcher has moved on.
//
// The core's locks, in the order in which they may be taken:
//
//   1. Audit::mutex_         the trials of one output
//   2. Program::mutex_       which automaton is the current one for each vocabulary
//   3. Automaton::mutex_     all computing: States, MaskBuilder and every Planner of this automaton
//   4. a SplitCache shard's  that shard's entries
//
// A thread holds at most one of each. The pool's lock is taken with none of them held, and none asks for
// Python's GIL while it holds one. A thread that holds the GIL waits only for a shard's, which is never held
// for long.
#pragma once

#include <mutex>

#include "automaton/transplant.hpp"
#include "budget/detours.hpp"
#include "budget/planner.hpp"
#include "masks/masks.hpp"

namespace mw {

// Thrown in place of waiting for a lock, while `must_not_wait` is set. Nothing has changed.
struct Busy {};
inline thread_local bool must_not_wait = false;
// All the work that this thread has done under automata's locks, and its price (audit.hpp).
inline thread_local u64 work_of_thread = 0, price_of_thread = 0;

inline void raise_price(std::atomic<u32>& price, u64 least) {
  u32 wanted = u32(std::min<u64>(least, kNever)), known = price.load(std::memory_order_relaxed);
  while (known < wanted && !price.compare_exchange_weak(known, wanted, std::memory_order_relaxed)) {
  }
}

// Locks an audit, a program or an automaton. Each must come before any automaton's lock.
inline std::unique_lock<std::mutex> lock_in_order(std::mutex& mutex) {
  MW_ASSERT(!locked_states);
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock && must_not_wait) throw Busy{};
  if (!lock) lock.lock();
  return lock;
}

class Automaton {
 public:
  Automaton(std::shared_ptr<const Table> table, const Vocabulary* vocabulary, const Limits& limits)
      : table_(std::move(table)), states_(*table_, vocabulary, limits), start_work_(states_.work.total()) {
    bytes_ = states_.bytes();
    allowance_ = bytes_ + limits.state_bytes * std::clamp<u64>(start_work_ / kDearStart, 1, kMaxAllowances);
    states_.terms.largest_search = 0;
  }

  // The right to compute, with a fresh allowance of work. The caller keeps the vocabulary alive.
  class Lock {
   public:
    explicit Lock(Automaton& automaton)
        : automaton_(automaton),
          guard_(lock_in_order(automaton.mutex_)),
          work_before_(states().work.total()),
          price_before_(states().work.price()) {
      if constexpr (kAssertions) locked_states = &states();
      states().begin_step();
    }
    ~Lock() {
      Work& work = states().work;
      // A search that comes near to `max_states` is priced as a step that comes as near to its own limit.
      if (u64 size = std::exchange(states().terms.largest_search, 0); size * 8 > states().limits().max_states)
        work.recall(size * states().limits().max_step_work / states().limits().max_states);
      work_of_thread += work.total() - work_before_;
      price_of_thread += work.price() - price_before_;
      automaton_.measure();
      if constexpr (kAssertions) locked_states = nullptr;
    }

    States& states() const { return automaton_.states_; }
    MaskBuilder& masks() const { return *automaton_.masks_; }
    // For matchers that permit every token.
    Planner& planner() const {
      if (!automaton_.planner_)
        automaton_.planner_.emplace(states(), masks(), *automaton_.vocabulary_, nullptr,
                                    automaton_.costs_hold(nullptr));
      return *automaton_.planner_;
    }

   private:
    Automaton& automaton_;
    std::unique_lock<std::mutex> guard_;
    u64 work_before_, price_before_;
  };

  // Gives the automaton its vocabulary. It is called once, before any mask is asked for.
  void bind(const Vocabulary& vocabulary) {
    Lock lock(*this);
    vocabulary_ = &vocabulary;
    masks_.emplace(states_, vocabulary);
  }

  const NodeGraph& graph() const { return states_.graph; }
  // See budget/token_counter.hpp. Null permits every token.
  bool costs_hold(const u32* permitted) {
    if (permitted) return mw::costs_hold(*table_, graph(), *vocabulary_, permitted);
    if (costs_hold_ < 0) costs_hold_ = mw::costs_hold(*table_, graph(), *vocabulary_, nullptr);
    return costs_hold_;
  }
  State* start() const { return states_.start; }
  State* dead() const { return states_.dead; }

  // Stops at the first byte that is refused, and says how many were taken.
  std::pair<State*, size_t> step_bytes(State* state, std::string_view text) {
    std::optional<Lock> lock;
    for (size_t taken = 0; taken < text.size(); ++taken) {
      State* next = states_.known_step(state, u8(text[taken]));
      if (!next) {
        if (!lock) lock.emplace(*this);
        if (taken % kBytesPerStep == 0) states_.begin_step();
        next = states_.step(state, u8(text[taken]));
      }
      if (next == dead()) return {next, taken};
      state = next;
    }
    return {state, text.size()};
  }

  // Goes by the token's id where the grammar names or counts tokens, by a leap where each byte would make a
  // state that is never used again, and otherwise byte by byte.
  State* step_token(State* state, u32 token, std::string_view text) {
    if (state->wants_token || state->capped) return Lock(*this).states().step_token(state, token, text);
    if (state->leaping && text.size() > 1) {
      const Leap* leaps = state->leaps.load(std::memory_order_acquire);
      for (const Leap* leap = leaps; leap; leap = leap->next)
        if (leap->token == token) return leap->target;
      if ((!leaps || leaps->length < kMaxLeaps) && ByteSet::of(text).within(kLiteralInJson))
        return Lock(*this).states().leap(state, token, text);
    }
    return text.empty() ? dead() : step_bytes(state, text).first;
  }

  const Mask& mask(State* state) {
    if (const Mask* known = state->mask.load(std::memory_order_acquire)) return *known;
    Lock lock(*this);
    u64 price_before = states_.work.price();
    const Mask* mask = masks_->mask_of(state);
    raise_price(state->mask_price, states_.work.price() - price_before);
    return *mask;
  }

  // See automaton/transplant.hpp. A live output needs the copied states, so they do not count against the
  // cache's allowance.
  State* adopt(const State& state) {
    Lock lock(*this);
    size_t bytes_before = states_.bytes();
    State* copy = transplant(state, states_);
    allow_more(2 * (states_.bytes() - bytes_before));
    return copy;
  }

  // True for the first caller only, who then has the likely masks computed (foresight.hpp).
  bool claim_foresight() { return !foreseen_.exchange(true); }

  // True for the first caller once the automaton is nearly full, if the next one is slow to make.
  bool claim_successor() {
    return start_work_ >= kDearStart && bytes() > allowance_.load(std::memory_order_relaxed) / 8 * 7 &&
           !succeeded_.exchange(true);
  }
  // The work that it took to make the automaton, and the price of all that it has computed since.
  u64 start_work() const { return start_work_; }
  u64 price_since_start() { return Lock(*this).states().work.price() - start_work_; }
  // See budget/detours.hpp.
  bool are_free(const Detours& detours) {
    Lock lock(*this);
    Hash key;
    for (size_t i = 0; i < detours.missing.words.size(); ++i)
      key = key.with(detours.missing.words[i]).with(detours.absent.words[i]);
    const bool* known = free_detours_.entry(key);
    return known ? *known : free_detours_.insert(key, mw::are_free(detours, states_));
  }

  size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  bool overgrown() const { return bytes() > allowance_.load(std::memory_order_relaxed); }
  // Raises the allowance. States that live matchers need cannot be dropped, so they must not cause the next
  // flush.
  void allow_more(size_t bytes) { allowance_ += bytes; }

  // `max_step_work` is meant for one token, so a long text gets a new allowance for each long token's worth
  // of bytes.
  static constexpr size_t kBytesPerStep = 16;

 private:
  // Leaps are searched one by one. A state that is left by more tokens than this is busy enough to deserve
  // transitions by byte, which tokens share.
  static constexpr u32 kMaxLeaps = 8;

  // A programming language takes this much work to start, or several times as much, and its first masks fill
  // one allowance. So it gets more, lest it do little else than start again.
  static constexpr u64 kDearStart = 100'000, kMaxAllowances = 4;

  void measure() {
    size_t bytes = free_detours_.bytes() + states_.bytes() + (masks_ ? masks_->bytes() : 0) +
                   (planner_ ? planner_->bytes() : 0);
    bytes_.store(bytes, std::memory_order_relaxed);
  }

  std::shared_ptr<const Table> table_;
  const Vocabulary* vocabulary_ = nullptr;
  std::mutex mutex_;
  States states_;
  u64 start_work_;
  std::optional<MaskBuilder> masks_;
  std::optional<Planner> planner_;
  std::atomic<bool> foreseen_{}, succeeded_{};
  HashMap<bool> free_detours_;
  std::atomic<int> costs_hold_{-1};  // for all the tokens; negative until it is known
  std::atomic<size_t> bytes_, allowance_;
};

}  // namespace mw
