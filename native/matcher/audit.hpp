// Decides whether an output has met a limit, in a way that is the same in every process.
//
// The work that a step really takes depends on what other outputs have left in the caches. Were that the
// measure, a request could fail on one replica and pass on the next, or fail on only one rank of a model. So
// the measure is the work that the output takes alone: in a trial, which replays it with an automaton and a
// cache of splits of its own. Nothing in the core orders its work by an address or a keyed hash, so a trial
// always counts the same steps.
//
// A trial doubles the work, so few outputs get one. Each state notes the most that its mask, and a step from
// it, have cost anyone: their prices. A cached split counts at what it cost to make. An output is taken to
// need at most kMargin times the prices on its way, and is tried only as far as that does not clear it. The
// verdict can so depend on a cache only where other outputs have spared it more than that, in parts that have
// no price.
//
// The mean is judged a few steps late, so that a trial need not follow drafts that are then rolled back. If
// one has gone another way even so, a new trial starts from the beginning.
#pragma once

#include <list>

#include "matcher/matcher.hpp"

namespace mw {

// Serves a matcher and its copies. Each check throws the LimitError of the trial, if there is one.
class Audit {
 public:
  static constexpr u64 kMargin = 4;
  static constexpr u32 kLateSteps = 8;

  // The work that an output may have taken when the mean is judged at this step. First masks are the slowest,
  // so it may spend twice `max_step_work` on top of its mean.
  static u64 allowance(const Limits& limits, u32 steps) {
    return 2 * u64(limits.max_step_work) + u64(steps - std::min(steps, kLateSteps)) * limits.max_mean_work;
  }
  static bool is_dear(const std::atomic<u32>& price, const Limits& limits) {
    return price.load(std::memory_order_relaxed) * kMargin > limits.max_step_work;
  }

  void check_mean(const Matcher& matcher);
  void check_mask(const Matcher& matcher);
  void check_step(const Matcher& matcher, const Matcher::Event& next);
  // What a trial finds for Matcher::first_plan().
  std::shared_ptr<const Plan> first_plan(const Matcher& matcher);

 private:
  using Path = std::vector<const Matcher::Step*>;  // the last step first

  struct Trial {
    struct Entry {
      u64 digest, work;  // of the output up to a step, before that step's mask
      bool has_mask = false;
    };

    explicit Trial(const Matcher& model);
    void fill();
    void take(const Matcher::Event& event);    // which may be refused
    void replay(const Matcher::Event& event);  // which the output has taken
    template <class Operation>
    auto alone(Operation operation);

    SplitCache cache;
    std::optional<Matcher> matcher;  // empty once it has done work that is not on its way
    std::vector<Entry> log;
    u64 work = 0;
  };

  std::unique_lock<std::mutex> lock();
  Trial& trial_for(const Matcher& matcher, const Matcher::Step& last, bool goes_on, Path& path);
  Trial& trial_at(const Matcher& matcher);

  std::mutex mutex_;
  std::list<Trial> trials_;  // the latest to be used first
};

// Notes what the computing in its scope costs. `parts` is how many allowances of work that is meant to take.
class Meter {
 public:
  Meter(std::atomic<u32>& price, u32 quarters, u64 parts = 1)
      : price_(price),
        before_(price_of_thread),
        parts_(parts),
        quarters_(std::exchange(step_quarters, quarters)) {}
  Meter(const Meter&) = delete;
  ~Meter() {
    step_quarters = quarters_;
    if (price_of_thread != before_) raise_price(price_, (price_of_thread - before_) / parts_);
  }

 private:
  std::atomic<u32>& price_;
  u64 before_, parts_;
  u32 quarters_;
};

// Runs an operation that changes only caches. If it proves dear, check() has a trial judge it, and that
// verdict stands: the operation is then given ample work.
template <class Operation, class Check>
auto audited(std::atomic<u32>& price, const Limits& limits, u64 parts, Operation operation, Check check) {
  constexpr u32 kFirstQuarters = 4 / Audit::kMargin, kAmpleQuarters = 4 * Audit::kMargin;
  if (!Audit::is_dear(price, limits)) {
    try {
      auto result = (Meter(price, kFirstQuarters, parts), operation());
      if (!Audit::is_dear(price, limits)) return result;
    } catch (const LimitError&) {
      // The next attempt will find part of the work done, and must not pass for cheap.
      raise_price(price, limits.max_step_work);
    }
  }
  check();
  return Meter(price, kAmpleQuarters, parts), operation();
}

}  // namespace mw
