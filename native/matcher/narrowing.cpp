// What a matcher's token budget does to its masks. budget/planner.hpp finds the endings that this rests on.
#include "matcher/audit.hpp"

namespace mw {

// A way to finish within the budget, or null if the budget is too far off to need one. Throws if there is no
// way to finish, so that such a request fails before its first token.
std::shared_ptr<const Plan> Matcher::first_plan() const {
  State* start = step_->state;
  if (start == setup_->automaton->dead())
    throw GrammarError("the grammar has no valid output with this vocabulary");
  if ((setup_->permitted.empty() || setup_->costs_hold) && is_far(start->cost)) return nullptr;
  Outcome outcome;
  try {
    Meter meter(start->step_price, 4);
    Automaton::Lock lock(*setup_->automaton);
    u32 tokens = is_far(start->cost) ? kUnbounded : std::max(*setup_->max_tokens, 1u) - 1;
    outcome = planner(lock).plan(start, tokens);
  } catch (const LimitError&) {
    // The shortest output is too long to tokenize, or the search for a conflict with the bans gave up.
  }
  if (setup_->audit && Audit::is_dear(start->step_price, setup_->limits))
    return setup_->audit->first_plan(*this);
  if (outcome.impossible)
    throw GrammarError(
        setup_->permitted.empty()
            ? "the vocabulary's tokens cannot write any valid output"
            : "no valid output can be written without a token that is banned, not allowed or an "
              "end token; relax those or the constraint");
  if (is_far(start->cost)) return nullptr;
  u32 needed = plus(outcome.plan ? u32(outcome.plan->size()) : start->cost, 1);
  if (outcome.plan && needed <= *setup_->max_tokens) return std::make_shared<Plan>(*outcome.plan);
  if (!outcome.plan && needed <= *setup_->max_tokens)
    throw GrammarError("no valid output was found that the allowed tokens can write within max_tokens");
  throw BudgetError("max_tokens is " + std::to_string(*setup_->max_tokens) + ", but a valid output needs " +
                        (outcome.plan ? "" : "up to ") + std::to_string(needed) +
                        " tokens, the end token included; raise max_tokens",
                    needed);
}

Planner& Matcher::planner(const Automaton::Lock& lock) const {
  if (setup_->shares_planner) return lock.planner();
  if (!setup_->planner)
    setup_->planner.emplace(lock.states(), lock.masks(), vocabulary(),
                            setup_->permitted.empty() ? nullptr : setup_->permitted.data(),
                            setup_->costs_hold, setup_->detours ? setup_->detours->missing : ByteSet{});
  return *setup_->planner;
}

// A plan that fits, for when the planner keeps no token. One exists, since the last token was allowed only
// for that reason. It is empty if the output may end here.
Plan Matcher::last_resort(const Automaton::Lock& lock) const {
  if (step_->state->accepting) return {};
  const Step* step = step_.get();
  while (step->data && step->data->empty() && !step->is_first_here) step = step->before.get();
  if (step->plan) return *step->plan;
  std::optional<Planner::Arrival> arrival;
  if (step->before && !step->data && !step->is_first_here) arrival = {step->before->state, step->token};
  lock.states().begin_step();
  std::optional<Plan> plan = planner(lock).plan(step->state, u32(room() + 1), arrival).plan;
  // Only a count of billions, within a budget of billions, is too long to plan for.
  if (!plan) throw LimitError("max_repeat", step->state->cost);
  MW_ASSERT(std::ssize(*plan) <= room() + 1);
  return *std::move(plan);
}

// Nothing if the budget leaves the whole mask.
std::optional<Matcher::Narrowing> Matcher::narrowing(const Mask& mask) const {
  if (is_roomy(mask)) return {};
  Automaton::Lock lock(*setup_->automaton);
  const Pricing* pricing = room() < 0 ? nullptr : planner(lock).affordable(step_->state, mask, u32(room()));
  if (!pricing && room() >= 0) return {};
  Narrowing narrowed{pricing ? *pricing : Pricing{TokenBits(vocabulary().words())}};
  if (!any_bit(narrowed.kept)) {
    narrowed.plan = last_resort(lock);
    if (!narrowed.plan->empty()) set_bit(narrowed.kept.data(), narrowed.plan->front());
  }
  return narrowed;
}

// Whether a fill that keeps only `kept` lacks a token that a fill without a budget has, dead ends aside.
bool Matcher::loses_tokens(const Mask& mask, const TokenBits& kept, const TokenBits& dead_ends) const {
  TokenBits unbudgeted(kept.size());
  write_permitted(mask, unbudgeted.data());
  TokenBits budgeted = unbudgeted;
  keep_bits(budgeted.data(), kept.data(), kept.size());
  remove_bits(unbudgeted.data(), dead_ends.data(), dead_ends.size());
  finish_row(unbudgeted.data());
  finish_row(budgeted.data());
  return !bits_within(unbudgeted.data(), budgeted.data(), kept.size());
}

// Whether a token is missing from the mask for lack of room. A budget also takes out the dead ends that bans
// make, however large it is, and those do not count.
bool Matcher::is_closing(const Mask& mask, const Narrowing& narrowed) const {
  if (!loses_tokens(mask, narrowed.kept, narrowed.dead_ends)) return false;
  if (setup_->costs_hold) return true;
  // The planner does not look for an ending that would surely be too long, so it may have missed dead ends.
  TokenBits dead_ends;
  if (Automaton::Lock lock(*setup_->automaton);
      const Pricing* unlimited = planner(lock).affordable(step_->state, mask, kAnyTokens))
    dead_ends = unlimited->dead_ends;
  return loses_tokens(mask, narrowed.kept, dead_ends);
}

// Returns whether the budget allows the token of `next`, and records in `next` what the budget did here.
bool Matcher::charge_budget(Step& next) const {
  if (next.finished && (step_->finished || next.closed_by_budget)) return true;
  const Mask& mask = setup_->automaton->mask(step_->state);
  std::optional<Narrowing> narrowed = narrowing(mask);
  if (!narrowed) return true;
  if (!next.finished) {
    if (!test_bit(narrowed->kept.data(), next.token)) return false;
    if (narrowed->plan)
      next.plan = std::make_shared<Plan>(narrowed->plan->begin() + 1, narrowed->plan->end());
  }
  next.closed_by_budget = next.closed_by_budget || is_closing(mask, *narrowed);
  return true;
}

}  // namespace mw
