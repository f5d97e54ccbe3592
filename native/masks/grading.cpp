#include "masks/grading.hpp"

#include <unordered_map>

namespace mw {
namespace {

struct Grader {
  const SplitRequest& request;
  Heads& heads;
  Split& split;
  bool counts_chars;
  std::unordered_map<Hash, size_t, HashHasher> grade_of = {};
  std::pair<const Head*, u32> last = {};
  size_t last_grade = 0;
  u64 visited = 0;

  void descend(u32 index, Head* head, u32 chars, bool has_exit) {
    const Trie& trie = request.trie;
    bool may_end = head->accepting && index != request.node;
    trie.each_child(trie[index], head->first, [&](u32 child, u8 byte) {
      ++visited;
      Head* next = heads.step(head, byte);
      if (next == heads.dead || split.tangled) return;
      bool exit_above = has_exit || (may_end && request.follow.has(byte));
      u32 taken = chars + (counts_chars && next->phase == HeadKey::Phase::Whole);
      if (trie[child].own) add(trie.own(trie[child]), next, taken);
      split.tangled |= exit_above && trie[child].own;
      if (trie[child].child_count) descend(child, next, taken, exit_above);
    });
  }

  void add(std::span<const Tail> tails, const Head* head, u32 chars) {
    if (std::exchange(last, {head, chars}) != std::pair(head, chars)) {
      last_grade = grade_of.try_emplace(head->hash.with(chars), split.grades.size()).first->second;
      if (last_grade == split.grades.size()) split.grades.push_back({tails[0].token, {}, {}});
    }
    for (Tail tail : tails) split.grades[last_grade].tokens.push_back(tail.token);
  }
};

}  // namespace

SharedSplit grade_tokens(const SplitRequest& request, Grading grading, const Vocabulary& vocabulary,
                         Heads& heads) {
  auto split = std::make_shared<Split>();
  Grader grader{request, heads, *split, grading == Grading::ByHeadAndLength};
  grader.descend(request.node, request.head, 0, false);
  vocabulary.count_walk(grader.visited);
  heads.work().note(grader.visited / kNodesPerStep);
  if (split->tangled) split->grades.clear();
  for (Grade& grade : split->grades) grade.settle(vocabulary.words());
  return split;
}

}  // namespace mw
