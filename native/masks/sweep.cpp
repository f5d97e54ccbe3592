#include "masks/sweep.hpp"

namespace mw {

bool Sweep::run(Head* start, Heads& heads) {
  heads_ = {heads.dead, start};
  HashMap<u32> numbers;
  numbers.insert(start->hash, kStart);
  farthest_ = start->cost;
  return run(kUnbounded, [&](u32 state, std::string_view bytes) {
    Head* head = heads_[state];
    for (char byte : bytes) head = heads.step(head, u8(byte));
    if (head == heads.dead) return kDead;
    if (const u32* known = numbers.entry(head->hash)) return *known;
    farthest_ = std::max(farthest_, head->cost);
    heads_.push_back(head);
    return numbers.insert(head->hash, u32(heads_.size() - 1));
  });
}

PlainInside Sweep::inside() const {
  PlainInside inside{TokenBits(vocabulary_.words()), farthest_};
  BlockVector<u8> lives(states_.size());
  std::ranges::transform(states_, lives.begin(), [](u16 state) { return state != kDead; });
  const u32* ends = tree_.ends().data();
  for (u32& word : inside.bits) {
    u32 bits = 0;
#pragma GCC unroll 32
    for (u32 bit = 1; bit <= 32; ++bit) bits = 2 * bits + lives[ends[32 - bit]];
    word = bits;
    ends += 32;
  }
  return inside;
}

// A grade is a list until it grows too long for one, and is bits from then on. Rows of bits lie at the same
// place in their pages, and would push each other out of the processor's cache. So they are gathered in small
// tiles, a few words at a time.
std::shared_ptr<Split> Sweep::grades() const {
  constexpr u32 kTileWords = 16;
  work_.note(vocabulary_.size() / kSweptPerStep);
  auto split = std::make_shared<Split>();
  std::vector<Grade>& grades = split->grades;
  grades.resize(state_count_, {kNever, {}, {}});
  std::vector<std::array<u32, kTileWords>> tiles(1);
  std::vector<u32> tile_of(state_count_, kNever), tiled;
  tile_of[kDead] = 0;
  for (u32 first = 0; first < vocabulary_.words(); first += kTileWords) {
    u32 words = std::min(kTileWords, vocabulary_.words() - first);
    // These reads are scattered. In a loop of their own, they do not wait for each other.
    std::array<u16, kTileWords * 32> after;
    for (u32 i = 0; i < words * 32; ++i) after[i] = u16(state_after(first * 32 + i));
    for (u32 bit = 0; bit < 32; ++bit) {
      for (u32 word = 0; word < words; ++word) {
        u32 token = (first + word) * 32 + bit, state = after[word * 32 + bit];
        if (tile_of[state] != kNever) [[likely]] {
          tiles[tile_of[state]][word] |= 1u << bit;
          continue;
        }
        Grade& grade = grades[state];
        grade.example = std::min(grade.example, token);
        grade.tokens.push_back(token);
        if (grade.tokens.size() <= Grade::kMaxListed) continue;
        grade.settle(vocabulary_.words());
        tile_of[state] = u32(tiles.size());
        tiles.emplace_back();
        tiled.push_back(state);
      }
    }
    for (u32 state : tiled)
      add_bits(grades[state].bits.data() + first, std::exchange(tiles[tile_of[state]], {}).data(), words);
  }
  std::erase_if(grades, [](const Grade& grade) { return grade.example == kNever; });
  return split;
}

}  // namespace mw
