// The state of a decimal number that must be a multiple of a step, and within bounds.
//
// An automaton for "a multiple of n" needs up to n states, and n may be near 10^18. So the state is
// the digits so far, and whether they can be completed is worked out by arithmetic. It is exact: every value
// is scaled to a 128-bit integer, and no floating point is used.
//
// The digits so far, followed by k more, cover one interval of values. distance() tries each k, and each
// number of decimal places, until the interval holds a multiple. That is a few hundred tests at most for each
// first digit.
#pragma once

#include <optional>

#include "base/hash.hpp"
#include "table/table.hpp"

namespace mw {

class Multiple {
 public:
  explicit Multiple(Data data);

  // What is left after one more character. It may have no completion: ask distance().
  std::optional<Multiple> after(u32 c) const;
  // The fewest characters that complete the number, or kNever.
  u32 distance() const;
  Hash hash() const;
  u64 digest() const { return u64((step_ * 31 + digits_) * 31 + low_ + high_) * 31 + places_; }
  bool operator==(const Multiple&) const = default;

 private:
  enum class Phase : u8 {
    Start,     // before the first digit
    Whole,     // in the digits before the point
    Zero,      // after a leading zero, which only a point may follow
    Point,     // just after the point
    Fraction,  // in the digits after it
  };

  u32 whole_distance() const;
  bool hits(u128 base, u128 width, u128 grain, u128 low) const;

  // The step and the bounds are scaled by 10^scale_. `digits_` is the digits so far as an integer, `places_`
  // of them after the point. Once no bound can matter it is kept modulo `step_`, so a long number cannot
  // overflow.
  u128 step_, low_, high_, digits_ = 0;
  u32 scale_, places_ = 0;
  bool fraction_, bounded_;
  Phase phase_ = Phase::Start;
};

}  // namespace mw
