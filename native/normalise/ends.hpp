// Takes a rule off one end of an expression. Comments speak of the left end.
#pragma once

#include "normalise/graph.hpp"

namespace mw::normalise {

class End {
 public:
  enum Side { kLeft, kRight };
  // The expression is `rule tail | rest`, and `rest` does not begin with the rule.
  struct Split {
    Expression *tail, *rest;
  };

  End(Builder& builder, Side side) : build_(builder), side_(side) {}

  // The rules to look into. None of them reaches itself at this end through the others.
  Set solved;

  Split split(Expression* node, Expression* rule);
  // The open rules that `node` can begin with.
  List rules(Expression* node);
  // Rewrites as recursion a loop that recursion makes ambiguous: A = (A x)* y is A = A x A | y.
  Expression* unloop(Expression* body, Expression* rule);
  // Drops padding that the rule has anyway: in A = ws A x | ws y, the first ws adds nothing.
  Expression* unpad(Expression* body, Expression* rule);

 private:
  // Turns the items of a sequence into those from this end inwards, and back.
  List inwards(List items) const;
  Expression* join(Expression* first, Items others = {});
  Expression* join(Expression* first, Expression* second) { return join(first, Items(&second, 1)); }
  List leading(Expression* node) const;
  template <class Visit>
  bool all_ways(Expression* body, Visit visit);
  Split split_part(const Vertex& part, const Map<Split>& splits);

  Builder& build_;
  Side side_;
};

}  // namespace mw::normalise
