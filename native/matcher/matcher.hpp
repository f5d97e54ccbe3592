// One output's place in a grammar: its history, its end tokens, its banned tokens and its budget.
//
// The automaton knows only the grammar, so that requests can share it. All that belongs to one request is
// here, and is applied on top of a state's mask.
//
// The history is a persistent list (as in Okasaki, "Purely Functional Data Structures", 1998): each step
// points to the one before, and is constant. So a fork is a copy of two pointers, a rollback follows
// pointers, and a thread that works on its own copy needs no agreement with the others. A new step is put in
// place last, so a refused token or a LimitError leaves the matcher where it was.
//
// A step in a known state takes a look-up for each byte, and a fill copies the mask. The worst cases are a
// new mask, planning near the end of a budget (budget/planner.hpp), and a rollback to before the automaton
// was last replaced, which replays the history.
#pragma once

#include <variant>

#include "matcher/natural_spelling.hpp"
#include "matcher/program.hpp"

namespace mw {

class Audit;

struct MatcherOptions {
  std::vector<u32> end_tokens;
  std::optional<u32> max_tokens;
  std::vector<u32> banned;
  std::optional<std::vector<u32>> allowed;
  std::shared_ptr<const NaturalSpelling> natural_spelling = {};  // narrows masks, but not what is accepted
};

// src/maskwright/_core.pyi documents the methods that Python sees.
class Matcher {
 public:
  Matcher(std::shared_ptr<Program> program, std::shared_ptr<const Vocabulary> vocabulary,
          MatcherOptions options);

  const Vocabulary& vocabulary() const { return *setup_->vocabulary; }
  // Whether fill() is only a copy.
  bool mask_is_ready() const;
  void compute_mask() const;
  // Has workers compute the next mask and, once for each grammar, those that it is likely to need later.
  void prefetch() const;
  // `row` has at least vocabulary().words() words.
  void fill(u32* row) const;

  bool accept(u32 token);
  bool accept_bytes(std::string_view data);
  size_t validate(std::span<const std::int64_t> tokens) const;
  void rollback(size_t steps);

  bool is_copy_of(const Matcher& other) const { return step_ == other.step_; }
  // Whether this is `other`, or has gone on from it. It may say no once the automaton has been replaced.
  bool descends_from(const Matcher& other) const;
  bool has_program_of(const Matcher& other) const { return setup_->program == other.setup_->program; }
  Place place() const { return {setup_->automaton, step_->state}; }
  bool is_complete() const { return step_->state->accepting; }
  bool is_finished() const { return step_->finished; }
  u32 num_steps() const { return step_->steps; }
  std::optional<u32> tokens_left() const;
  // Whether some token so far was accepted where the budget had taken a token out of the mask. accept() works
  // this out, so it does not depend on which masks were filled, or by whom.
  bool closed_by_budget() const { return step_->closed_by_budget; }
  // Whether the budget takes a token out of the next mask, so that accepting any token would set that mark.
  bool budget_narrows_mask() const;

  std::string forced_bytes() const;
  std::string next_bytes() const;
  size_t valid_length(std::string_view data) const;
  std::vector<std::vector<u32>> open_labels() const;
  // The steps after the first `skipped`.
  std::vector<std::variant<u32, std::string>> history(u32 skipped = 0) const;

  // See dump/dump.hpp. The mask is the state's own, before end tokens, bans and the budget.
  std::string dump_program() const;
  std::string dump_state() const;
  std::string dump_mask() const;

 private:
  friend class Audit;

  // The settings that stay the same when the automaton is replaced. Setup adds the parts that are replaced.
  struct Configuration {
    std::shared_ptr<Program> program;
    std::shared_ptr<const Vocabulary> vocabulary;
    std::vector<u32> end_tokens;  // those that are not banned
    std::optional<u32> max_tokens;
    std::shared_ptr<const NaturalSpelling> natural_spelling;
    TokenBits permitted;             // the tokens that may be written as text; empty if that is all of them
    bool shares_planner = true;      // no ban affects the grammar, so the automaton's planner serves
    bool costs_hold = false;         // see costs_hold() in budget/token_counter.hpp
    std::optional<Detours> detours;  // set where costs do not hold, but those of masks do
    Limits limits;
    std::shared_ptr<Audit> audit;  // null in a trial
  };
  struct Setup : Configuration {
    std::shared_ptr<Automaton> automaton;
    mutable std::optional<Planner> planner;  // unused if shares_planner; the automaton's lock guards it
  };

  // The part of a step that is the same in any automaton, from which the step can be replayed.
  struct Event {
    u32 token = 0;
    u32 steps = 0, tokens = 0;  // how many so far, this one included
    bool finished = false;
    bool closed_by_budget = false;
    bool has_absent_byte = false;  // some text so far holds one that no token could have written (Detours)
    bool follows_mask = false;     // the mask before it was asked for
    u64 digest = 0;                // of all the events so far
    u64 price = 0;                 // of all the steps so far, and of the masks before them (audit.hpp)
    std::shared_ptr<const std::string> data;  // for accept_bytes
    // A way to finish within the budget. It is stored only where the planner might not find it again.
    std::shared_ptr<const Plan> plan;
  };
  struct Step : Event {
    std::shared_ptr<const Step> before;
    State* state = nullptr;
    bool is_first_here = false;  // earlier steps' states are in an automaton that was replaced
    mutable std::atomic<bool> was_masked{};

    ~Step();
  };
  // What the budget leaves of a mask.
  struct Narrowing : Pricing {
    std::optional<Plan> plan =
        {};  // set if the planner kept no token, so that only this plan's first is kept
  };

  Matcher() = default;
  Matcher restarted_alone() const;
  void start();
  std::shared_ptr<const Plan> first_plan() const;
  bool is_end_token(u32 token) const;
  State* after_end_token(u32 token) const;
  Planner& planner(const Automaton::Lock& lock) const;
  // The tokens that are left for text, once the next one and the end token are paid for.
  std::int64_t room() const { return std::int64_t(*setup_->max_tokens) - step_->tokens - 2; }
  // Whether the budget surely covers a state of this cost after the next token, so that nothing need be
  // planned.
  bool is_far(u32 cost) const { return !setup_->max_tokens || (setup_->costs_hold && cost <= room()); }
  // Whether the budget is known to take no token out of the mask.
  bool is_roomy(const Mask& mask) const {
    return is_far(mask.farthest) || (setup_->detours && !step_->has_absent_byte && mask.farthest <= room()) ||
           (setup_->shares_planner && step_->state->enough.load(std::memory_order_relaxed) <= room());
  }
  Plan last_resort(const Automaton::Lock& lock) const;
  std::optional<Narrowing> narrowing(const Mask& mask) const;
  void write_permitted(const Mask& mask, u32* row) const;
  void finish_row(u32* row) const;
  bool loses_tokens(const Mask& mask, const TokenBits& kept, const TokenBits& dead_ends) const;
  bool is_closing(const Mask& mask, const Narrowing& narrowed) const;
  bool charge_budget(Step& next) const;
  std::shared_ptr<Step> next_step() const;
  bool take_token(Step& next) const;
  std::optional<Matcher> after_bytes(const Event& event) const;
  template <class Operation>
  auto with_mask(Operation operation) const;
  std::shared_ptr<const Setup> setup_for(std::shared_ptr<Automaton> automaton) const;
  void move_to(std::shared_ptr<const Step> step);
  void relocate(const Step& last, bool has_states);

  std::shared_ptr<const Setup> setup_;
  std::shared_ptr<const Step> step_;
};

}  // namespace mw
