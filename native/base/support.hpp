// Number types, errors and the counting of work, which the whole core shares.
//
// Grammars come from clients, and some small ones take exponential time. So every loop that a grammar can
// prolong spends from a budget of steps. Steps rather than seconds, so that whether a grammar is refused does
// not depend on how busy the machine is.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/assert.hpp"

namespace mw {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
__extension__ using u128 = unsigned __int128;

// As a count or a length: no limit.
constexpr u32 kUnbounded = 0xFFFFFFFF;

// A cost is an upper bound on the bytes of a shortest completion, and kNever means that there is no
// completion. Sums and products stop just below it, so that a very long text is not mistaken for none.
constexpr u32 kNever = 0xFFFFFFFF;

inline u32 plus(u32 a, u32 b) {
  if (a == kNever || b == kNever) return kNever;
  return u32(std::min<u64>(u64(a) + b, kNever - 1));
}

inline u32 times(u32 cost, u32 count) {
  if (count == 0) return 0;
  if (cost == kNever) return kNever;
  return u32(std::min<u64>(u64(cost) * count, kNever - 1));
}

struct GrammarError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// what() is the name of the limit.
struct LimitError : std::runtime_error {
  LimitError(const char* name, u64 setting) : std::runtime_error(name), value(setting) {}
  u64 value;
};

// The output cannot be completed within `max_tokens`.
struct BudgetError : std::runtime_error {
  BudgetError(const std::string& message, u32 tokens) : std::runtime_error(message), needed(tokens) {}
  u32 needed;
};

// docs/limits.md says what each limit bounds, and what raising it costs.
struct Limits {
  u32 max_states = 100'000;
  u32 max_compile_work = 2'000'000;
  u32 max_step_work = 8'000'000;
  u32 max_output_depth = 100'000;
  u64 state_bytes = 16 << 20;
  u32 max_mean_work = 100'000;
};

// A walk passes about this many nodes of a trie, by known transitions, in the time of one step.
constexpr u64 kNodesPerStep = 16;

// The steps left for one compilation, mask or token. Bulk operations spend a fraction of their size, such as
// size / 32, since their elements are much cheaper than making a term. Those divisors are rough weights.
//
// spend() may throw wherever it is called, and the automaton is used again afterwards, by other matchers too.
// So nothing may be entered in a table, or marked as done, before the last spend() that it depends on.
class Work {
 public:
  void reset(const char* name, u64 setting, u64 steps) {
    name_ = name;
    setting_ = setting;
    left_ = std::int64_t(steps);
  }
  void spend(u64 steps = 1) {
    note(steps);
    if ((left_ -= std::int64_t(steps)) < 0) throw LimitError(name_, setting_);
  }
  // For work that the vocabulary's size bounds. It counts towards an output's limit, but never ends a step.
  void note(u64 steps) { total_ += steps; }
  u64 total() const { return total_; }
  // For work that a cache has spared, and that would have been spent without it (matcher/audit.hpp).
  void recall(u64 steps) { recalled_ += steps; }
  u64 price() const { return total_ + recalled_; }

 private:
  const char* name_ = "";
  u64 setting_ = 0;
  std::int64_t left_ = 0;
  u64 total_ = 0, recalled_ = 0;
};

}  // namespace mw
