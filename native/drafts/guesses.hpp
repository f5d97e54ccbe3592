// Texts that may come next, with weights, and what their authors get to see.
//
// Each author knows one thing: layout.cpp marks and gaps, names.cpp keys and other closed lists of words, and
// copies.cpp values. An author need not check a guess against the grammar; the writer drops those that fail.
#pragma once

#include "drafts/trail.hpp"
#include "matcher/automaton.hpp"

namespace mw::drafts {

struct Guess {
  // What comes after the text.
  enum class Then : u8 { Anything, Piece, Token, End };

  u32 start, size;  // in Guesses::text
  float weight;
  Then then;
  u32 token;
};

struct Guesses {
  std::string text;
  std::vector<Guess> list;
  float doubt = 0;  // the weight of all that nobody guessed

  void add(std::string_view guess, float weight, Guess::Then then = Guess::Then::Anything, u32 token = 0) {
    list.push_back({u32(text.size()), u32(guess.size()), weight, then, token});
    text += guess;
  }
  // Scales the guesses from index `first` on to weigh `total` together.
  void share(size_t first, float total) {
    float sum = 0;
    for (const Guess& guess : std::span(list).subspan(first)) sum += guess.weight;
    for (Guess& guess : std::span(list).subspan(first)) guess.weight *= total / sum;
  }
  void clear() {
    text.clear();
    list.clear();
    doubt = 0;
  }
};

// A place in an output, real or drafted. The source ends there.
struct Scene {
  const Vocabulary& vocabulary;
  Automaton& automaton;
  Source& source;
  Habits& habits;
  Trail& trail;
  State* state;

  // Null if the grammar refuses it.
  State* after(State* from, std::string_view text) const {
    State* next = automaton.step_bytes(from, text).first;
    return next == automaton.dead() ? nullptr : next;
  }
  State* after(State* from, char byte) const { return after(from, {&byte, 1}); }
  void advance(char byte, State* next) {
    trail.advance(source, byte, *state, next);
    state = next;
  }
};

// layout.cpp. The guesses weigh `total` together.
void guess_marks(const Scene& scene, float total, Guesses& guesses);
void learn_mark(Scene& scene, Mark mark);

// names.cpp
// The declared keys that an object still lacks.
struct MissingKeys {
  bool any_ahead = false, any_skipped = false, any_mentioned = false;
};
MissingKeys missing_keys(const Scene& scene, const State& state);
// Whether a declared key is being written.
bool guess_keys(const Scene& scene, Guesses& guesses);
// Call it before a closing quote. It notes in the trail which key that ends, if any.
void pass_key(Scene& scene, bool learns);
// The grammar's own words, such as keywords and the values of an enum. Returns whether it allows no other.
bool guess_words(const Scene& scene, Guesses& guesses);

// copies.cpp
// How a piece goes on. Returns the chance that it ends here, which the caller has to guess a text for.
float guess_copies(const Scene& scene, Guesses& guesses);
// A long passage that is being repeated, marks and all. Returns the weight of its guess.
float guess_passage(const Scene& scene, Guesses& guesses);

}  // namespace mw::drafts
