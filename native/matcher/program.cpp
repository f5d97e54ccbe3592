#include "matcher/program.hpp"

#include "budget/moves.hpp"
#include "dump/dump.hpp"
#include "matcher/audit.hpp"

namespace mw {

Program::Program(std::string_view table, const Limits& limits)
    : table_(std::make_shared<Table>(table, limits)), limits_(limits) {
  auto automaton = unbound();
  is_empty_ = automaton->start() == automaton->dead();
  prepare_blocks();
}

std::shared_ptr<Program> Program::afresh() const {
  Limits limits = limits_;
  limits.state_bytes = Limits{}.state_bytes;
  return std::shared_ptr<Program>(new Program(table_, limits));
}

void Program::prepare_automaton() {
  if (table_->names_tokens()) return;
  auto made = std::make_shared<Automaton>(table_, nullptr, limits_);
  auto lock = lock_in_order(mutex_);
  if (!unbound_) unbound_ = std::move(made);
}

size_t Program::bytes() {
  auto lock = lock_in_order(mutex_);
  size_t bytes = table_->bytes() + (unbound_ ? sizeof(Automaton) + unbound_->bytes() : 0);
  for (const Binding& binding : bindings_) bytes += sizeof(Automaton) + binding.automaton->bytes();
  return bytes;
}

std::shared_ptr<Automaton> Program::unbound() {
  auto lock = lock_in_order(mutex_);
  if (!unbound_ || unbound_->overgrown()) unbound_ = std::make_shared<Automaton>(table_, nullptr, limits_);
  return unbound_;
}

std::shared_ptr<Automaton> Program::automaton(const std::shared_ptr<const Vocabulary>& vocabulary) {
  auto lock = lock_in_order(mutex_);
  std::erase_if(bindings_,
                [](const Binding& b) { return b.vocabulary.expired() || b.automaton->overgrown(); });
  for (const Binding& binding : bindings_)
    if (binding.vocabulary.lock() == vocabulary) return binding.automaton;
  std::shared_ptr<Automaton> automaton = std::exchange(unbound_, nullptr);
  if (!automaton || table_->names_tokens() || automaton->overgrown())
    automaton = std::make_shared<Automaton>(table_, vocabulary.get(), limits_);
  automaton->bind(*vocabulary);
  bindings_.push_back({vocabulary, automaton});
  return automaton;
}

size_t Program::read(Place& place, std::string_view text,
                     const std::shared_ptr<const Vocabulary>& vocabulary) {
  constexpr size_t kBytesBetweenChecks = 1024;
  for (size_t taken = 0;;) {
    auto [state, more] = place.automaton->step_bytes(place.state, text.substr(taken, kBytesBetweenChecks));
    place.state = state;
    if ((taken += more) == text.size() || state == place.automaton->dead()) return taken;
    if (!place.automaton->overgrown()) continue;
    auto fresh = vocabulary ? automaton(vocabulary) : unbound();
    if (State* copy = fresh->adopt(*state)) place = {fresh, copy};
  }
}

// Whether a limit is met must not depend on earlier texts. They cannot have spared this one more work than
// the automaton has ever done, so once that is much, the text is read in a new one.
bool Program::matches(std::string_view text) {
  auto is_worn = [&](Automaton& automaton) {
    return automaton.price_since_start() * Audit::kMargin > limits_.max_step_work;
  };
  for (;;) {
    std::shared_ptr<Automaton> automaton = unbound();
    bool is_new = automaton->price_since_start() == 0;
    if (!is_worn(*automaton)) {
      Place place{automaton, automaton->start()};
      read(place, text, nullptr);
      if (is_new || !is_worn(*automaton)) return place.state->accepting;
    }
    auto lock = lock_in_order(mutex_);
    if (unbound_ == automaton) unbound_ = nullptr;
  }
}

std::optional<std::string> Program::example() {
  auto automaton = unbound();
  Automaton::Lock lock(*automaton);
  std::string text;
  for (State* state = automaton->start(); !state->accepting;) {
    lock.states().work.spend();
    int byte = cheapest_move(lock.states(), state).byte;
    if (byte < 0) return {};
    text += char(byte);
    state = lock.states().step(state, u8(byte));
  }
  return text;
}

std::string Program::dump() { return dump_nodes(unbound()->graph()); }

}  // namespace mw
