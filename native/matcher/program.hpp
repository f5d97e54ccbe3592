// A compiled grammar as the core holds it: a checked table, and its current automaton for each vocabulary. It
// is safe to share between threads.
//
// The table is small and constant, and an automaton is only a cache of what follows from it. Keeping them
// apart lets a grammar be compiled before any vocabulary is known, and lets an automaton be thrown away when
// it has grown too large. Making one builds the grammar's nodes and its first state, within
// `max_compile_work`; callers that want the same program's automaton wait meanwhile.
#pragma once

#include "matcher/automaton.hpp"

namespace mw {

struct Place {
  std::shared_ptr<Automaton> automaton;
  State* state;
};

class Program {
 public:
  Program(std::string_view table, const Limits& limits);

  // The same grammar with no automaton yet, and with caches of the default size.
  std::shared_ptr<Program> afresh() const;

  bool is_empty() const { return is_empty_; }
  const Limits& limits() const { return limits_; }
  size_t bytes();

  // An overgrown automaton is replaced here; it is freed when its last matcher has moved on.
  std::shared_ptr<Automaton> automaton(const std::shared_ptr<const Vocabulary>& vocabulary);
  // Makes the next automaton ahead of need.
  void prepare_automaton();

  // Moves through a text up to the first byte that is refused, and says how many were taken. A long text may
  // outgrow the automaton, and goes on in the next one of `vocabulary`, which may be null.
  size_t read(Place& place, std::string_view text, const std::shared_ptr<const Vocabulary>& vocabulary);

  bool matches(std::string_view text);
  // A shortest text that matches, unless that needs a token reference.
  std::optional<std::string> example();
  // See dump/dump.hpp.
  std::string dump();

 private:
  struct Binding {
    std::weak_ptr<const Vocabulary> vocabulary;
    std::shared_ptr<Automaton> automaton;
  };

  Program(std::shared_ptr<const Table> table, const Limits& limits)
      : table_(std::move(table)), limits_(limits) {}
  std::shared_ptr<Automaton> unbound();

  std::shared_ptr<const Table> table_;
  Limits limits_;
  std::mutex mutex_;  // guards `unbound_` and `bindings_`; automaton.hpp has the order of locks
  // Made to check the table, and used for questions about text. The first vocabulary takes it over, unless
  // the table names tokens.
  std::shared_ptr<Automaton> unbound_;
  std::vector<Binding> bindings_;
  bool is_empty_ = false;
};

}  // namespace mw
