// Moves a matcher into a new automaton, and back to a step whose automaton may be gone.
#include "matcher/matcher.hpp"

namespace mw {
namespace {

// When its automaton is replaced, a matcher replays its last few steps in the new one, so that a short
// rollback stays quick. It looks further back for a state that can be copied, and at worst replays them all.
constexpr size_t kReplayedSteps = 2, kMaxTransplantAttempts = 64;

}  // namespace

std::shared_ptr<const Matcher::Setup> Matcher::setup_for(std::shared_ptr<Automaton> automaton) const {
  auto setup = std::make_shared<Setup>();
  static_cast<Configuration&>(*setup) = *setup_;
  setup->automaton = std::move(automaton);
  return setup;
}

// Moves the matcher to a copy of the step `last` in the program's current automaton, so that the old
// automaton can be freed. `has_states` is false if the step's own automaton is gone, and its state must not
// be read.
void Matcher::relocate(const Step& last, bool has_states) {
  Place place{setup_->program->automaton(setup_->vocabulary), nullptr};
  // Whoever has made the new automaton, an output that is alone would have had to.
  u64 price_before = price_of_thread;
  if (has_states) {
    work_of_thread += place.automaton->start_work();
    price_of_thread += place.automaton->start_work();
  }
  std::vector<const Step*> steps;
  for (const Step* old = &last; !place.state; old = old->before.get()) {
    steps.push_back(old);
    if (!old->before)
      place.state = place.automaton->start();
    else if (has_states &&
             (steps.size() > kReplayedSteps || old->is_first_here || (old->data && !old->data->empty())))
      place.state = place.automaton->adopt(*old->state);
    has_states &= !old->is_first_here && steps.size() < kMaxTransplantAttempts;
  }
  std::shared_ptr<Automaton> first = place.automaton;
  size_t bytes_before = first->bytes();
  std::shared_ptr<const Step> step = steps.back()->before;
  for (size_t i = steps.size(); i--;) {
    const Step& old = *steps[i];
    auto copy = std::make_shared<Step>();
    static_cast<Event&>(*copy) = old;
    copy->was_masked = old.was_masked.load();
    std::shared_ptr<Automaton> before = old.data ? place.automaton : nullptr;
    if (i + 1 < steps.size() && old.data)
      setup_->program->read(place, *old.data, setup_->vocabulary);
    else if (i + 1 < steps.size() && !(old.finished && place.state->accepting))
      place.state = place.automaton->step_token(place.state, old.token,
                                                old.finished ? "" : vocabulary().texts()[old.token]);
    copy->state = place.state;
    if (i == 0) copy->price += price_of_thread - price_before;
    copy->is_first_here = i + 1 == steps.size() ? step != nullptr : before && before != place.automaton;
    copy->before = std::move(step);
    step = std::move(copy);
  }
  // The allowance grows with the cost of a full replay. Otherwise a long output would be replayed at every
  // step.
  if (!steps.back()->before) first->allow_more(2 * (first->bytes() - bytes_before));
  setup_ = setup_for(std::move(place.automaton));
  step_ = std::move(step);
}

void Matcher::rollback(size_t steps) {
  if (steps > step_->steps)
    throw std::invalid_argument("cannot roll back " + std::to_string(steps) + " steps: only " +
                                std::to_string(step_->steps) + " were taken");
  if (steps == 0) return;
  std::shared_ptr<const Step> step = step_;
  bool has_state = true;
  for (; steps--; step = std::shared_ptr(step->before)) has_state &= !step->is_first_here;
  // With a budget, last_resort() may also need the state before the last token.
  if (has_state && !(step->is_first_here && !step->data && setup_->max_tokens))
    step_ = std::move(step);
  else
    relocate(*step, false);
}

}  // namespace mw
