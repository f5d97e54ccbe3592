#include "drafts/writer.hpp"

#include <functional>

namespace mw::drafts {
namespace {

// The weight of the unforeseen among guesses that seem to cover everything.
constexpr float kLeastDoubt = 0.01f;
// What is left of the doubt once a guess has begun rightly.
constexpr float kDoubtLeft = 0.1f;

bool is_forced(const State& state) {
  return state.first.count() == 1 && !state.accepting && !state.wants_token;
}

// A guess's byte at `index`, or past 255 what follows its text.
u32 symbol_of(const Guesses& guesses, const Guess& guess, u32 index) {
  return index < guess.size ? u8(guesses.text[guess.start + index]) : 256 + u32(guess.then);
}

}  // namespace

std::optional<char> Writer::byte_at(u32 index) {
  while (index >= written_.size() && !is_done_) is_done_ = limit_.is_reached() || !write_more();
  if (index >= written_.size()) return {};
  return text()[index];
}

void Writer::write(char byte, State* next, u32 token) {
  if (byte == '"' && scene_.trail.quote) pass_key(scene_, false);
  scene_.advance(byte, next);
  written_.push_back({confidence_, token});
  is_piece_next_ = false;
}

bool Writer::write_more() {
  if (is_forced(*scene_.state)) {
    char byte = char(scene_.state->first.first());
    State* next = scene_.after(scene_.state, byte);
    if (next) write(byte, next);
    return next;
  }
  guesses_.clear();
  gather();
  if (written_.empty()) discount_merges();
  return follow_guesses();
}

void Writer::gather() {
  const Trail& trail = scene_.trail;
  guesses_.doubt = kLeastDoubt;
  if (!trail.in_piece && !is_piece_next_)
    return guess_marks(scene_, 1 - guess_passage(scene_, guesses_), guesses_);
  if (trail.quote && guess_keys(scene_, guesses_)) return;
  bool is_closed = guess_words(scene_, guesses_);
  bool has_words = !guesses_.list.empty();
  float end = guess_copies(scene_, guesses_);
  if (is_closed) {
    guesses_.doubt = kLeastDoubt;
    end = has_words ? std::max(end, 0.5f) : 1;
  }
  if (trail.quote)
    guesses_.add({&trail.quote, 1}, end);
  else if (trail.in_piece && !is_free_text(*scene_.state))
    guess_marks(scene_, end, guesses_);
}

// A model that meant to write `",` would have done so in one token, so after `"` a comma is unlikely.
void Writer::discount_merges() {
  if (last_token_.empty() || is_alnum(last_token_.back()) || is_space(last_token_.back())) return;
  const Trie& trie = scene_.vocabulary.trie();
  const TrieNode& last = trie[scene_.vocabulary.node_of(last_token_)];
  for (Guess& guess : guesses_.list) {
    if (guess.size == 0 || is_alnum(guesses_.text[guess.start])) continue;
    u32 longer = trie.child(last, u8(guesses_.text[guess.start]));
    if (longer != Trie::kRoot && trie[longer].own) guess.weight *= 0.02f;
  }
}

// Returns whether anything was decided, and there may be more to write.
bool Writer::follow_guesses() {
  std::vector<Guess>& alive = guesses_.list;
  std::vector<std::pair<u32, float>> shares;
  for (u32 index = 0;;) {
    std::erase_if(alive, [&](const Guess& guess) {
      u32 symbol = symbol_of(guesses_, guess, index);
      return !(guess.weight > 0) || (symbol < 256 && !scene_.state->first.has(u8(symbol)));
    });
    if (alive.empty()) return index > 0;
    shares.clear();
    float total = guesses_.doubt;
    for (const Guess& guess : alive) {
      u32 symbol = symbol_of(guesses_, guess, index);
      auto share = std::ranges::find(shares, symbol, &std::pair<u32, float>::first);
      (share == shares.end() ? shares.emplace_back(symbol, 0) : *share).second += guess.weight;
      total += guess.weight;
    }
    auto [best, weight] = *std::ranges::max_element(shares, {}, &std::pair<u32, float>::second);
    auto is_best = [&, best = best](const Guess& guess) { return symbol_of(guesses_, guess, index) == best; };
    // These guesses say nothing of what follows them, so new ones are needed.
    if (best == 256 + u32(Guess::Then::Anything)) return index > 0;
    State* next = best < 256 ? scene_.after(scene_.state, char(best)) : scene_.state;
    if (!next) {
      std::erase_if(alive, is_best);
      continue;
    }
    if (!is_forced(*scene_.state)) confidence_ *= weight / total;
    guesses_.doubt *= kDoubtLeft * weight / total;
    std::erase_if(alive, std::not_fn(is_best));
    if (best >= 256) return finish(alive.front());
    write(char(best), next);
    ++index;
  }
}

// The end token is never drafted: the pass that accepts the text before it yields one more token anyway.
bool Writer::finish(const Guess& guess) {
  if (guess.then == Guess::Then::Piece) return !std::exchange(is_piece_next_, true);
  if (guess.then == Guess::Then::End) return false;
  State* next = scene_.automaton.step_token(scene_.state, guess.token, {});
  if (next == scene_.automaton.dead()) return false;
  write(kSpecial, next, guess.token);
  return true;
}

}  // namespace mw::drafts
