// The parts of a grammar while it is being simplified. They mirror the nodes of `ir/nodes.py`.
//
// Front ends read the text and decide what it means. This folder only rewrites the graph that they make, into
// one with the same texts that is quicker to match. That is many small steps on many small nodes, which take
// ten times as long in Python.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/support.hpp"

namespace mw::normalise {

// As a greatest count: no limit. Lengths stop growing here too, so that rules which double cannot overflow.
constexpr u64 kEndless = u64(1) << 62;

struct Expression;
using List = std::vector<Expression*>;
using Items = std::span<Expression* const>;

// Of characters or of counts, with both ends.
struct Range {
  u64 low, high;
};

struct Expression {
  // An Opaque one is made elsewhere, and is never looked into.
  enum class Kind : u8 { Opaque, Chars, Words, Seq, Alt, Repeat, NonEmpty, Look, Label, Rule };

  Kind kind;
  u32 number;                            // in the order of making
  List items;                            // for a kind that has one body, that body
  Range counts = {1, 1};                 // Repeat
  std::vector<Range> ranges = {};        // Chars
  std::vector<std::string> texts = {};   // Words, in UTF-8
  u32 tag = 0;                           // Label
  bool behind = false, negated = false;  // Look
  const Expression* written = nullptr;   // Rule: the one in the source that it stands for

  // It comes from the builder. The three facts below are known only then.
  bool is_built = false;
  u64 shortest = 0;       // a lower bound on its length, which is 0 exactly when it matches the empty text
  bool is_open = false;   // it holds a part whose meaning depends on what is around it
  bool is_heavy = false;  // it holds recursion or free text, which is never taken into a larger head
  u64 stamp = 0;

  Expression* body() const { return items[0]; }
  bool is(Kind other) const { return kind == other; }
  bool is_loop() const { return is(Kind::Repeat) && counts.low <= 1 && counts.high == kEndless; }
};

using Form = Expression::Kind;

// An expression as the items of a sequence, and as those of a choice.
inline List steps(Expression* node) { return node->is(Form::Seq) ? node->items : List{node}; }
inline List branches(Expression* node) { return node->is(Form::Alt) ? node->items : List{node}; }

}  // namespace mw::normalise
