// Constructors that simplify as they build, so that equivalent expressions become one.
//
// Expressions are interned: equal ones are the same object. Each constructor takes time about linear in its
// operands. Large parts are shared and not spliced into their parents, which keeps chains of rules linear.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "base/hash.hpp"
#include "normalise/expression.hpp"

namespace mw::normalise {

// Every operand must come from this builder. It has no lock.
class Builder {
 public:
  struct Bounds {
    u64 max_repeat, max_nesting;
  };

  // pay(steps) charges the compile for work, and throws if that is too much. If `keeps_order`, sequences,
  // choices and repeats are interned but not rewritten: to a backtracking matcher, a|ab is not ab|a.
  Builder(Bounds bounds, bool keeps_order, std::function<void(u64)> pay);
  Builder(const Builder&) = delete;

  Expression *empty, *nothing, *any_char, *any_text;

  // An expression as it is written, for the normaliser to build or for adopt().
  Expression* written(Form kind, List items = {});
  // A new rule with no body yet, which has the name of `rule`.
  Expression* rule_like(const Expression* rule);
  Expression* adopt(Expression* node, u64 shortest, bool is_open);

  // `ranges` are sorted and disjoint.
  Expression* chars(std::vector<Range> ranges);
  // `length` counts the characters of `utf8`, of which there are several.
  Expression* word(std::string utf8, u64 length);
  Expression* look(Expression* body, bool behind, bool negated);
  Expression* label(Expression* body, u32 tag);
  Expression* non_empty(Expression* node);
  Expression* repeat(Expression* body, u64 low = 0, u64 high = kEndless);
  // A simpler expression with the same closure: (a+ | b?)* needs only a | b.
  Expression* loop_body(Expression* node);
  Expression* seq(const List& items);
  Expression* alt(const List& items, u32 depth = 0);

  void spend(u64 steps = 1) {
    if ((unpaid_ += steps) > kMostUnpaid) settle();
  }
  void settle() {
    if (unpaid_) pay_(std::exchange(unpaid_, 0));
  }
  // Keeps the first of each.
  void remove_repeats(List& items);
  size_t size() const { return all_.size(); }

 private:
  static constexpr u64 kMostUnpaid = 1000;
  static constexpr size_t kMostSpliced = 32, kLongestJoined = 256;

  // How many items at the end of a sequence make one repeat with the next, and that repeat.
  struct Join {
    size_t taken;
    Expression* repeat;
  };
  // Simplifying one level can simplify the next, on the caller's stack.
  class Nested {
   public:
    explicit Nested(Builder& builder);
    ~Nested() { --builder_.nesting_; }

   private:
    Builder& builder_;
  };

  Expression* add(Hash key, Form kind, List items, u64 shortest);
  Expression* intern_repeat(Expression* body, Range counts);
  Expression* intern_list(Form kind, List parts);
  Expression* non_empty_branch(Expression* node);
  Expression* runs_between(Expression* body, u64 low);
  std::optional<Range> nested_counts(const Expression* inner, Range outer) const;
  std::optional<Range> within_limit(u64 low, u64 high) const;

  // sequences.cpp
  List join_repeats(const List& items);
  std::optional<Join> repeat_ending_in(const List& before, Expression* item);
  std::optional<Join> repeat_before_its_body(const List& before, Expression* item);
  List join_texts(const List& items);

  // choices.cpp
  List factor(const List& items, u32 depth);
  List pool_repeats(const List& items);
  List pool_texts(const List& items);
  Expression* pool_words(const List& literals);

  Bounds bounds_;
  bool keeps_order_;
  std::function<void(u64)> pay_;
  u64 unpaid_ = 0, stamp_ = 0;
  u32 nesting_ = 0;
  std::deque<Expression> all_;
  HashTable<Expression> interned_;
};

inline Hash key_of(Form kind) { return Hash{}.with(u64(kind)); }
Hash hash_of_text(std::string_view text);
// Any expression is a repeat of something, if only of itself, once.
inline Expression* repeated(Expression* node) { return node->is(Form::Repeat) ? node->body() : node; }

}  // namespace mw::normalise
