// Drafts for speculative decoding: the tokens that a model is likely to write next under a grammar.
//
// The model verifies a draft in one pass, so a wrong one costs only time. The drafter follows one output
// (trail.hpp) and learns the model's habits from it (tallies.hpp). For a draft it writes on from the output's
// end (writer.hpp), cuts that text into tokens (splitting.hpp), and keeps those that the matcher accepts. It
// reads the grammar only through the automaton, so it serves every notation, and needs no schema's source.
//
// The writer's confidences suit a small model that decodes JSON greedily. So each output counts its own
// misses against those that were expected, and corrects for a high temperature or an unfamiliar notation.
//
// A call takes time in proportion to the tokens that are new and those that it drafts. After a rollback the
// output is read again from its start. Both stop at a fixed amount of the automaton's work.
#pragma once

#include "drafts/splitting.hpp"
#include "matcher/matcher.hpp"

namespace mw::drafts {

struct Draft {
  std::vector<u32> tokens;
  std::vector<float> confidences;  // that the tokens up to each are all right
};

// One thread at a time may use it.
class Drafter {
 public:
  static constexpr u32 kMaxTokens = 64;

  Drafter(std::shared_ptr<const Vocabulary> vocabulary, std::span<const std::int64_t> prompt,
          std::shared_ptr<Memory> memory);

  const Vocabulary& vocabulary() const { return *vocabulary_; }
  // More text to copy from.
  void extend(std::span<const std::int64_t> tokens);
  // Catches up with a matcher of the same vocabulary. This alone changes the shared memory.
  void follow(const Matcher& matcher);
  // What may come after the matcher that was last followed.
  Draft draft(u32 max_tokens, float min_confidence);

 private:
  using Event = std::variant<u32, std::string>;

  bool is_followed_by(const Matcher& matcher) const;
  void judge_draft(const std::vector<Event>& events);
  void read(const u32* token, std::string_view text, Scene& scene, bool learns);
  void write_draft(Scene& scene, u32 max_tokens, float min_confidence, Draft& draft);

  std::shared_ptr<const Vocabulary> vocabulary_;
  Source source_;
  u32 output_start_;
  Habits habits_;
  std::optional<Matcher> followed_;  // it also keeps alive the states that the trail points to
  Trail trail_;
  std::string_view last_token_;
  Draft last_draft_;                        // with the writer's own confidences
  float misses_ = 0, expected_misses_ = 0;  // in this output's recent drafts
};

}  // namespace mw::drafts
