#include "matcher/audit.hpp"

namespace mw {
namespace {

// One for each beam of a search, say. Each may hold an automaton.
constexpr size_t kMaxTrials = 4;
constexpr size_t kTrialCacheBytes = 16 << 20;
// A trial that is behind goes on for this long after it has cleared an output, so that it catches up.
constexpr u64 kWorkAhead = 1000;

}  // namespace

template <class Operation>
auto Audit::Trial::alone(Operation operation) {
  struct Scope {
    Trial& trial;
    SplitCache* cache_before = std::exchange(private_cache, &trial.cache);
    u64 work_before = work_of_thread;
    int exceptions = std::uncaught_exceptions();

    ~Scope() {
      private_cache = cache_before;
      trial.work += work_of_thread - work_before;
      if (std::uncaught_exceptions() > exceptions) trial.matcher.reset();
    }
  } scope{*this};
  return operation();
}

Audit::Trial::Trial(const Matcher& model) : cache(kTrialCacheBytes, true), log{{0, 0}} {
  alone([&] { matcher = model.restarted_alone(); });
  work = 0;
}

void Audit::Trial::fill() {
  if (log.back().has_mask) return;
  TokenBits row(matcher->vocabulary().words());
  alone([&] { matcher->fill(row.data()); });
  log.back().has_mask = true;
}

// A text may be of any length, so its work does not count towards the mean.
void Audit::Trial::take(const Matcher::Event& event) {
  if (event.follows_mask) fill();
  u64 work_before = work;
  if (!alone([&] { return event.data ? matcher->accept_bytes(*event.data) : matcher->accept(event.token); }))
    return matcher.reset();
  if (event.data) work = work_before;
  log.push_back({event.digest, work});
}

void Audit::Trial::replay(const Matcher::Event& event) {
  take(event);
  if (!matcher) throw std::logic_error("a step that was accepted is refused when the output is replayed");
}

// A trial may take long, so it is never run with the GIL.
std::unique_lock<std::mutex> Audit::lock() {
  if (must_not_wait) throw Busy{};
  return lock_in_order(mutex_);
}

// A trial that is on the way to `last`, and in `path` the steps that it has yet to take. Unless it `goes_on`
// from there, it may be past that step.
Audit::Trial& Audit::trial_for(const Matcher& matcher, const Matcher::Step& last, bool goes_on, Path& path) {
  auto is_on_the_way = [&](const Trial& trial) {
    const Matcher::Step* step = &last;
    for (path.clear(); step->steps >= trial.log.size(); step = step->before.get()) path.push_back(step);
    if (trial.log[step->steps].digest != step->digest) return false;
    if (path.empty()) return !goes_on || (trial.matcher && step->steps + 1 == trial.log.size());
    return trial.matcher && (path.back()->follows_mask || !trial.log.back().has_mask);
  };
  if (auto found = std::ranges::find_if(trials_, is_on_the_way); found != trials_.end()) {
    trials_.splice(trials_.begin(), trials_, found);
  } else {
    if (trials_.size() == kMaxTrials) trials_.pop_back();
    is_on_the_way(trials_.emplace_front(matcher));
  }
  return trials_.front();
}

Audit::Trial& Audit::trial_at(const Matcher& matcher) {
  Path path;
  Trial& trial = trial_for(matcher, *matcher.step_, true, path);
  for (; !path.empty(); path.pop_back()) trial.replay(*path.back());
  return trial;
}

void Audit::check_mean(const Matcher& matcher) {
  const Limits& limits = matcher.setup_->program->limits();
  const Matcher::Step* last = matcher.step_.get();
  u64 allowed = allowance(limits, last->steps);
  for (u32 late = 0; late < kLateSteps && last->before && last->price * kMargin > allowed; ++late)
    last = last->before.get();
  if (last->price * kMargin <= allowed) return;
  auto guard = lock();
  Path path;
  Trial& trial = trial_for(matcher, *last, false, path);
  for (u64 work_before = trial.work; !path.empty(); path.pop_back()) {
    u64 bound =
        trial.log.back().work + (last->price - std::min(last->price, path.back()->before->price)) * kMargin;
    if (bound <= allowed && trial.work - work_before > kWorkAhead) return;
    if (trial.log.back().work > allowed) break;
    trial.replay(*path.back());
  }
  if (!path.empty() || trial.log[last->steps].work > allowed)
    throw LimitError("max_mean_work", limits.max_mean_work);
}

void Audit::check_mask(const Matcher& matcher) {
  auto guard = lock();
  const Matcher::Step& step = *matcher.step_;
  auto has_passed = [&](const Trial& trial) {
    return step.steps < trial.log.size() && trial.log[step.steps].digest == step.digest &&
           trial.log[step.steps].has_mask;
  };
  if (std::ranges::none_of(trials_, has_passed)) trial_at(matcher).fill();
}

void Audit::check_step(const Matcher& matcher, const Matcher::Event& next) {
  auto guard = lock();
  auto has_passed = [&](const Trial& trial) {
    return next.steps < trial.log.size() && trial.log[next.steps].digest == next.digest;
  };
  if (std::ranges::none_of(trials_, has_passed)) trial_at(matcher).take(next);
}

std::shared_ptr<const Plan> Audit::first_plan(const Matcher& matcher) {
  auto guard = lock();
  return trial_at(matcher).matcher->step_->plan;
}

}  // namespace mw
