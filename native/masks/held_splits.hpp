// The splits that one automaton uses. Masks point into them, so they are held here, even once the
// vocabulary's cache has let them go; and here they are found without that cache's lock.
#pragma once

#include "masks/grading.hpp"
#include "masks/relaxation.hpp"

namespace mw {

// Works under the automaton's lock.
class HeldSplits {
 public:
  HeldSplits(const Vocabulary& vocabulary, TermStore& terms, Heads& heads)
      : vocabulary_(vocabulary), terms_(terms), heads_(heads) {}

  Relaxed relax(Head* head, bool may_drop_length) {
    return mw::relax(head, vocabulary_.longest_token(), may_drop_length, terms_, heads_);
  }
  const Split& of(const SplitRequest& request) {
    return held(request.key(), [&] { return compute_split(request, vocabulary_, terms_, heads_); });
  }
  const Split& graded(const SplitRequest& request, Grading grading) {
    return held(grades_key(request, grading),
                [&] { return grade_tokens(request, grading, vocabulary_, heads_); });
  }

  // It counts the splits that were computed for this grammar.
  size_t bytes() const { return own_bytes_ + held_.bytes(); }

 private:
  template <class Compute>
  const Split& held(Hash key, Compute compute) {
    if (const SharedSplit* known = held_.entry(key)) return **known;
    SharedSplit split = shared_split(key, vocabulary_, heads_, [&] {
      SharedSplit made = compute();
      own_bytes_ += made->bytes();
      return made;
    });
    return *held_.insert(key, std::move(split));
  }

  const Vocabulary& vocabulary_;
  TermStore& terms_;
  Heads& heads_;
  HashMap<SharedSplit> held_;
  size_t own_bytes_ = 0;
};

}  // namespace mw
