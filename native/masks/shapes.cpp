#include "masks/shapes.hpp"

#include "masks/sweep.hpp"

namespace mw {
namespace {

// With more, the shapes take nearly as long to walk as the vocabulary does to sweep.
constexpr u32 kMaxShapes = 8'000;

// A split whose `tails` are the shapes, each with the index of its grade for a token. A shape is written with
// one character for each kind. It has no tails if there are too many.
SharedSplit make_shapes(const CharTests& tests, const Vocabulary& vocabulary, Work& work) {
  Sweep sweep(tests, vocabulary, work);
  std::vector<std::string> written(Sweep::kStart + 1);
  auto lengthen = [&](u32 shape, const std::string& bytes) {
    written.push_back(written[shape] + bytes);
    return u32(written.size() - 1);
  };
  bool are_few = sweep.run(kMaxShapes, lengthen);
  work.note(3 * written.size());
  if (!are_few) return std::make_shared<Split>();
  std::shared_ptr<Split> split = sweep.grades();
  TokenTexts texts;
  std::vector<Tail> shapes;
  for (const Grade& grade : split->grades) {
    shapes.push_back({texts.size(), 0});
    texts.add(written[sweep.state_after(grade.example)]);
  }
  split->tails = std::make_shared<Trie>(texts, shapes, tests.key());
  return split;
}

void walk_shapes(const Split& shapes, u32 node, Head* head, Heads& heads, PlainInside& inside) {
  const Trie& trie = *shapes.tails;
  trie.each_child(trie[node], head->first, [&](u32 child, u8 byte) {
    Head* next = heads.step(head, byte);
    if (next == heads.dead) return;
    for (Tail shape : trie.own(trie[child])) {
      shapes.grades[shape.token].add_to(inside.bits);
      inside.farthest = std::max(inside.farthest, next->cost);
    }
    walk_shapes(shapes, child, next, heads, inside);
  });
}

}  // namespace

std::optional<PlainInside> inside_by_shapes(Head* head, const CharTests& tests, const Vocabulary& vocabulary,
                                            Heads& heads) {
  SharedSplit shapes = shared_split(tests.key().with(kUnbounded), vocabulary, heads,
                                    [&] { return make_shapes(tests, vocabulary, heads.work()); });
  if (!shapes->tails) return {};
  PlainInside inside{TokenBits(vocabulary.words())};
  walk_shapes(*shapes, Trie::kRoot, head, heads, inside);
  heads.work().note(shapes->tails->size() / kNodesPerStep);
  return inside;
}

}  // namespace mw
