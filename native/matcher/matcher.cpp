#include "matcher/matcher.hpp"

#include "base/pool.hpp"
#include "base/recycling.hpp"
#include "matcher/audit.hpp"
#include "matcher/foresight.hpp"

namespace mw {
namespace {

void check_ids(const std::vector<u32>& tokens, const Vocabulary& vocabulary, const char* name) {
  for (u32 token : tokens)
    if (token >= vocabulary.size())
      throw std::invalid_argument(std::string(name) + " holds " + std::to_string(token) +
                                  ", but the vocabulary has " + std::to_string(vocabulary.size()) +
                                  " tokens");
}

TokenBits permitted_tokens(const MatcherOptions& options, const Vocabulary& vocabulary) {
  TokenBits bits(vocabulary.words(), options.allowed ? 0 : ~0u);
  if (options.allowed)
    for (u32 token : *options.allowed) set_bit(bits.data(), token);
  for (u32 token : options.banned) clear_bit(bits.data(), token);
  return bits;
}

// The mask is exact: if it has been computed, it holds just the tokens that a step takes. A state under a
// token cap is not checked. Its mask is exact only if the capped text may stop anywhere, which the front end
// ensures and the core cannot.
bool agrees_with_mask(const State& state, u32 token, bool taken) {
  const Mask* mask = state.mask.load(std::memory_order_acquire);
  return !mask || state.capped || mask->has(token) == taken;
}

}  // namespace

// Frees a long history in a loop, where the default would recurse once for each step and overflow the stack.
// The outermost destructor runs the loop; one that it causes only hands its `before` back, through `orphan`.
Matcher::Step::~Step() {
  thread_local std::shared_ptr<const Step>* orphan = nullptr;
  if (orphan) {
    *orphan = std::move(before);
    return;
  }
  std::shared_ptr<const Step> next = std::move(before);
  orphan = &next;
  while (next) std::exchange(next, nullptr).reset();
  orphan = nullptr;
}

Matcher::Matcher(std::shared_ptr<Program> program, std::shared_ptr<const Vocabulary> vocabulary,
                 MatcherOptions options) {
  check_ids(options.end_tokens, *vocabulary, "eos_token_ids");
  check_ids(options.banned, *vocabulary, "banned_token_ids");
  if (options.allowed) check_ids(*options.allowed, *vocabulary, "allowed_token_ids");
  auto setup = std::make_shared<Setup>();
  setup->automaton = program->automaton(vocabulary);
  setup->max_tokens = options.max_tokens;
  setup->end_tokens = options.end_tokens;
  setup->natural_spelling = std::move(options.natural_spelling);
  auto has_text = [&](u32 token) { return !vocabulary->texts()[token].empty(); };
  if (options.allowed || !options.banned.empty() || std::ranges::any_of(options.end_tokens, has_text)) {
    setup->permitted = permitted_tokens(options, *vocabulary);
    u32* permitted = setup->permitted.data();
    std::erase_if(setup->end_tokens, [&](u32 token) { return !test_bit(permitted, token); });
    if (setup->end_tokens.empty() && !options.end_tokens.empty())
      throw GrammarError("every end token is banned or not allowed, so no output can end; allow token " +
                         std::to_string(options.end_tokens[0]));
    for (u32 token : options.end_tokens)
      if (has_text(token)) clear_bit(permitted, token);
  }
  const u32* permitted = setup->permitted.empty() ? nullptr : setup->permitted.data();
  setup->shares_planner =
      !permitted || (setup->automaton->graph().example_tokens.empty() &&
                     bits_within(vocabulary->text_tokens().data(), permitted, vocabulary->words()));
  setup->costs_hold = (options.max_tokens || permitted) &&
                      setup->automaton->costs_hold(setup->shares_planner ? nullptr : permitted);
  if (options.max_tokens && !setup->costs_hold && !setup->automaton->graph().scanners.empty())
    if (Detours detours = detours_for(*vocabulary, permitted); setup->automaton->are_free(detours)) {
      setup->detours = detours;
      setup->shares_planner = false;
    }
  setup->limits = program->limits();
  setup->audit = std::make_shared<Audit>();
  setup->program = std::move(program);
  setup->vocabulary = std::move(vocabulary);
  setup_ = std::move(setup);
  start();
}

// For a trial: it shares no automaton, and has no audit of its own.
Matcher Matcher::restarted_alone() const {
  auto setup = std::make_shared<Setup>();
  static_cast<Configuration&>(*setup) = *setup_;
  setup->program = setup_->program->afresh();
  setup->automaton = setup->program->automaton(setup->vocabulary);
  setup->audit = nullptr;
  Matcher alone;
  alone.setup_ = std::move(setup);
  alone.start();
  return alone;
}

void Matcher::start() {
  auto first = std::make_shared<Step>();
  first->state = setup_->automaton->start();
  step_ = first;
  first->plan = first_plan();
}

bool Matcher::is_end_token(u32 token) const {
  return std::ranges::find(setup_->end_tokens, token) != setup_->end_tokens.end();
}

// The state after an end token, or null if the output cannot end here. The grammar may itself name the end
// token as its last symbol.
State* Matcher::after_end_token(u32 token) const {
  State* state = step_->state;
  if (!state->accepting && state->wants_token) state = setup_->automaton->step_token(state, token, {});
  return state->accepting ? state : nullptr;
}

std::optional<u32> Matcher::tokens_left() const {
  if (!setup_->max_tokens) return {};
  return *setup_->max_tokens - std::min(*setup_->max_tokens, step_->tokens);
}

bool Matcher::mask_is_ready() const {
  const Mask* mask = step_->state->mask.load(std::memory_order_acquire);
  return step_->finished || (mask && is_roomy(*mask) && !step_->state->wants_token &&
                             !Audit::is_dear(step_->state->mask_price, setup_->limits) &&
                             step_->price * Audit::kMargin <= Audit::allowance(setup_->limits, step_->steps));
}

// Runs operation(the state's mask) within the limits. An output that stays slow gets a LimitError, since it
// would hold up every step of its batch.
template <class Operation>
auto Matcher::with_mask(Operation operation) const {
  auto run = [&] { return operation(setup_->automaton->mask(step_->state)); };
  step_->was_masked.store(true, std::memory_order_relaxed);
  if (!setup_->audit || mask_is_ready()) return run();
  setup_->audit->check_mean(*this);
  return audited(step_->state->mask_price, setup_->limits, 1, run, [&] { setup_->audit->check_mask(*this); });
}

// Computes the state's mask, and has the planner cache what the budget leaves of it.
void Matcher::compute_mask() const {
  if (step_->finished) return;
  Meter meter(step_->state->mask_price, 4);
  const Mask& mask = setup_->automaton->mask(step_->state);
  if (!is_roomy(mask) && room() >= 0)
    planner(Automaton::Lock(*setup_->automaton)).affordable(step_->state, mask, u32(room()));
}

void Matcher::prefetch() const {
  if (!mask_is_ready()) run_in_background([copy = *this] { copy.compute_mask(); }, Urgency::Soon);
  if (setup_->automaton->claim_foresight())
    run_in_background([setup = setup_] { compute_likely_masks(*setup->automaton); }, Urgency::Later);
}

void Matcher::write_permitted(const Mask& mask, u32* row) const {
  mask.write(row, vocabulary().words());
  if (!setup_->permitted.empty()) keep_bits(row, setup_->permitted.data(), vocabulary().words());
}

// The parts of a fill that come after the budget: natural spelling, and the end tokens.
void Matcher::finish_row(u32* row) const {
  if (setup_->natural_spelling && !step_->finished)
    setup_->natural_spelling->narrow(*step_->state, row, vocabulary().words());
  for (u32 token : setup_->end_tokens) (after_end_token(token) ? set_bit : clear_bit)(row, token);
}

void Matcher::fill(u32* row) const {
  if (step_->finished) {
    Mask{}.write(row, vocabulary().words());
    return finish_row(row);
  }
  with_mask([&](const Mask& mask) {
    write_permitted(mask, row);
    if (auto narrowed = narrowing(mask)) keep_bits(row, narrowed->kept.data(), vocabulary().words());
    finish_row(row);
    return true;
  });
}

bool Matcher::budget_narrows_mask() const {
  if (!setup_->max_tokens || step_->finished) return false;
  return with_mask([&](const Mask& mask) {
    std::optional<Narrowing> narrowed = narrowing(mask);
    return narrowed && is_closing(mask, *narrowed);
  });
}

std::shared_ptr<Matcher::Step> Matcher::next_step() const {
  auto step = std::allocate_shared<Step>(Recycling<Step>());
  step->before = step_;
  step->steps = step_->steps + 1;
  step->tokens = step_->tokens;
  step->closed_by_budget = step_->closed_by_budget;
  step->follows_mask = step_->was_masked.load(std::memory_order_relaxed);
  step->digest = Hash{step_->digest}.with(step->follows_mask).a;
  step->price = step_->price;
  step->has_absent_byte = step_->has_absent_byte;
  return step;
}

// Finds the state after the token of `next`, and returns whether the grammar and the budget allow it.
bool Matcher::take_token(Step& next) const {
  Automaton& automaton = *setup_->automaton;
  next.state = next.finished
                   ? after_end_token(next.token)
                   : automaton.step_token(step_->state, next.token, vocabulary().texts()[next.token]);
  MW_ASSERT(next.finished || agrees_with_mask(*step_->state, next.token, next.state != automaton.dead()));
  return next.state && next.state != automaton.dead() && (!setup_->max_tokens || charge_budget(next));
}

bool Matcher::accept(u32 token) {
  if (token >= vocabulary().size()) return false;
  // Refused tokens make states too, and return before the move_to() below, which would replace the automaton.
  if (setup_->automaton->overgrown()) move_to(step_);
  bool ends = is_end_token(token);
  if (!ends &&
      (step_->finished || (!setup_->permitted.empty() && !test_bit(setup_->permitted.data(), token))))
    return false;
  // A budget needs the mask, whose work is then not taken for the step's.
  if (setup_->max_tokens && !step_->finished)
    with_mask([&](const Mask& mask) { return narrowing(mask).has_value(); });
  auto step = next_step();
  step->token = token;
  step->tokens += 1;
  step->finished = ends;
  step->digest = Hash{step->digest}.with(token).a;
  State& state = *step_->state;
  auto take = [&] { return take_token(*step); };
  auto check = [&] { setup_->audit->check_step(*this, *step); };
  if (!(setup_->audit ? audited(state.step_price, setup_->limits, 1, take, check) : take())) return false;
  // Inside a string the state stays the same, and so does its mask, unless a budget narrows that.
  if (step->follows_mask && (step->state != &state || setup_->max_tokens))
    step->price += state.mask_price.load(std::memory_order_relaxed);
  step->price += state.step_price.load(std::memory_order_relaxed);
  move_to(std::move(step));
  return true;
}

// Nothing if the grammar or the budget refuses the event's text.
std::optional<Matcher> Matcher::after_bytes(const Event& event) const {
  const std::string& data = *event.data;
  Place place{setup_->automaton, step_->state};
  if (setup_->program->read(place, data, setup_->vocabulary) < data.size()) return {};
  Matcher moved = *this;
  auto step = next_step();
  static_cast<Event&>(*step) = event;
  step->state = place.state;
  if ((step->is_first_here = place.automaton != setup_->automaton)) moved.setup_ = setup_for(place.automaton);
  step->has_absent_byte |= setup_->detours && ByteSet::of(data).meets(setup_->detours->absent);
  if (!data.empty() && !is_far(place.state->cost)) {
    Automaton::Lock lock(*place.automaton);
    std::optional<Plan> plan = moved.planner(lock).plan(place.state, u32(room() + 1)).plan;
    if (!plan || std::ssize(*plan) > room() + 1) return {};
    step->plan = std::make_shared<Plan>(*std::move(plan));
  }
  moved.move_to(std::move(step));
  return moved;
}

bool Matcher::accept_bytes(std::string_view data) {
  if (step_->finished) return false;
  Event event = *next_step();
  event.data = std::make_shared<std::string>(data);
  Hash digest = Hash{event.digest}.with(kNever, u32(data.size()));
  for (char byte : data) digest = digest.with(u8(byte));
  event.digest = digest.a;
  auto take = [&] { return after_bytes(event); };
  auto check = [&] { setup_->audit->check_step(*this, event); };
  u64 parts = 1 + data.size() / Automaton::kBytesPerStep;
  auto moved = setup_->audit ? audited(step_->state->step_price, setup_->limits, parts, take, check) : take();
  if (moved) *this = *std::move(moved);
  return moved.has_value();
}

void Matcher::move_to(std::shared_ptr<const Step> step) {
  if (setup_->automaton->overgrown()) return relocate(*step, true);
  if (setup_->automaton->claim_successor() && setup_->audit)
    run_in_background([program = setup_->program] { program->prepare_automaton(); }, Urgency::Later);
  step_ = std::move(step);
}

size_t Matcher::validate(std::span<const std::int64_t> tokens) const {
  Matcher copy = *this;
  auto refused = [&](std::int64_t token) { return token != u32(token) || !copy.accept(u32(token)); };
  return std::ranges::find_if(tokens, refused) - tokens.begin();
}

}  // namespace mw
