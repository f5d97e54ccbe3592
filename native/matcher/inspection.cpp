// The questions that a matcher answers off the per-token path.
#include "dump/dump.hpp"
#include "matcher/matcher.hpp"

namespace mw {
namespace {

// A count can force billions of bytes. A caller that takes this many gets the next ones by asking again.
constexpr size_t kMaxForcedBytes = 4096;
// A graph of stacks can hold exponentially many, and an explanation needs only a few.
constexpr size_t kMaxLabelPaths = 64;

// The bytes that can come next, up to `enough` of them. A state's `first` may hold more, so each is tried.
ByteSet live_bytes(States& states, State* state, u32 enough) {
  ByteSet live;
  state->first.each([&](u8 byte) {
    if (live.count() < enough && states.step(state, byte) != states.dead) live.add(byte);
  });
  return live;
}

}  // namespace

std::string Matcher::forced_bytes() const {
  Automaton::Lock lock(*setup_->automaton);
  std::string text;
  for (State* state = step_->state;
       !state->accepting && !state->wants_token && text.size() < kMaxForcedBytes;) {
    ByteSet live = live_bytes(lock.states(), state, 2);
    if (live.count() != 1) break;
    live.each([&](u8 byte) { text += char(byte); });
    state = lock.states().step(state, u8(text.back()));
  }
  return text;
}

std::string Matcher::next_bytes() const {
  Automaton::Lock lock(*setup_->automaton);
  std::string bytes;
  if (!step_->finished)
    live_bytes(lock.states(), step_->state, 256).each([&](u8 byte) { bytes += char(byte); });
  return bytes;
}

size_t Matcher::valid_length(std::string_view data) const {
  Place place{setup_->automaton, step_->state};
  return step_->finished ? 0 : setup_->program->read(place, data, setup_->vocabulary);
}

// Follows stacks from top to bottom, depth first, and lists the labels on each. When many paths are pending
// it follows only a stack's last edge, which still leads to the bottom.
std::vector<std::vector<u32>> Matcher::open_labels() const {
  std::vector<std::vector<u32>> paths;
  std::vector<std::pair<const Stack*, std::vector<u32>>> pending;
  for (const Item& item : step_->state->items) pending.push_back({item.stack, {}});
  for (size_t finished = 0; !pending.empty() && finished < kMaxLabelPaths;) {
    auto [stack, tags] = std::move(pending.back());
    pending.pop_back();
    if (stack->done) {
      ++finished;
      paths.emplace_back(tags.rbegin(), tags.rend());
    }
    for (const Edge& edge : stack->edges) {
      if (&edge != &stack->edges.back() && pending.size() >= 4 * kMaxLabelPaths) continue;
      auto& below =
          pending.emplace_back(edge.rest, &edge == &stack->edges.back() ? std::move(tags) : tags).second;
      if (edge.node->kind == GrammarNode::Kind::Label) below.push_back(edge.node->tag);
    }
  }
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

std::vector<std::variant<u32, std::string>> Matcher::history(u32 skipped) const {
  std::vector<std::variant<u32, std::string>> events(step_->steps - skipped);
  for (const Step* step = step_.get(); step->steps > skipped; step = step->before.get()) {
    if (step->data)
      events[step->steps - skipped - 1] = *step->data;
    else
      events[step->steps - skipped - 1] = step->token;
  }
  return events;
}

bool Matcher::descends_from(const Matcher& other) const {
  const Step* step = step_.get();
  while (step->steps > other.step_->steps) step = step->before.get();
  return step == other.step_.get();
}

std::string Matcher::dump_program() const { return dump_nodes(setup_->automaton->graph()); }

std::string Matcher::dump_state() const { return mw::dump_state(setup_->automaton->graph(), *step_->state); }

std::string Matcher::dump_mask() const {
  return mw::dump_mask(setup_->automaton->mask(step_->state), vocabulary());
}

}  // namespace mw
