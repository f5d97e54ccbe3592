// Rewrites a grammar so that how it was written has no cost.
//
// Rules are resolved from the leaves up. One that is not recursive is replaced by its body, which is shared
// and not copied. In a recursive group, all but a few rules are inlined too, and those few become loops where
// they can (recursion.hpp). The rules that remain are real nesting: none is left-recursive, and none matches
// the empty text.
//
// A rule is rebuilt at most three times. Only the rewriting of left recursion is worse than linear.
#pragma once

#include <memory>

#include "normalise/graph.hpp"

namespace mw::normalise {

class Normaliser {
 public:
  // The bodies of `rules`, and of those that they reach, are written sequences, choices, repeats and labels,
  // over leaves that come from `builder`.
  Normaliser(const List& rules, Builder& builder) : build_(builder) { resolve(rules, Pass::AsWritten); }

  // The normal form of one of those rules.
  Expression* result(Expression* rule);
  // The recursive rules that were dropped because they can never finish.
  const List& endless() const { return endless_; }

 private:
  enum class Pass {
    AsWritten,  // makes loops of the rules as they stand, which gives the simplest ones
    NonEmpty,  // takes the empty text out of each rule first, which uncovers the left recursion that it hides
    Final,     // only inlines what is no longer recursive
  };
  // What an expression can match at the least. A sequence has the largest of its items', and a choice the
  // smallest.
  enum class Least { Empty, Text, NoText };
  // What rebuilding an expression has to go through.
  struct Outline {
    List parts;  // those that may hold a rule, from the leaves up
    List rules;  // once for each mention; their bodies are not looked into
  };
  using Built = Map<Expression*>;

  void resolve(const List& rules, Pass pass);
  void resolve_recursive(const List& group, Pass pass);
  Outline outline(Expression* start, const Built& done);
  const List& rules_used_by(Expression* rule);
  Expression* rebuild(Expression* node, const Outline& outline, Built& built);
  Expression* rebuild_body(Expression* rule, Built& built);
  Map<Least> least_matches(const List& group);
  Least least_match(Expression* rule, Map<Least>& least);

  Builder& build_;
  Built resolved_;
  List endless_;
  Map<List> uses_;
  Map<Outline> outlines_;
  // The rules that were resolved to expressions with stand-ins. Few are asked for again.
  Map<std::shared_ptr<Built>> stale_;
};

}  // namespace mw::normalise
