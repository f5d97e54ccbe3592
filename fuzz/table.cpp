// Any bytes, read as a table, are refused with an error or run without touching memory that is not theirs.
#include <cstring>

#include "harness.hpp"

using namespace mw;
using namespace mw::fuzz;

extern "C" size_t LLVMFuzzerMutate(u8* data, size_t size, size_t max_size);

namespace {

// Where each whole record starts.
std::vector<size_t> record_starts(const std::vector<u32>& words) {
  std::vector<size_t> starts;
  for (size_t at = 0, end; at + 3 <= words.size(); at = end) {
    if ((end = at + 3 + words[at + 1] + words[at + 2]) > words.size()) break;
    starts.push_back(at);
  }
  return starts;
}

void mutate_record(std::vector<u32>& words, const std::vector<size_t>& starts, std::minstd_rand& random) {
  constexpr u32 kEdges[] = {0, 1, 2, 3, 18, 34, 92, 127, 0xD800, 0x10FFFF, 0x110000, 1u << 31, ~1u, ~0u};
  size_t index = random() % starts.size(), at = starts[index];
  u32 children = words[at + 1], data = words[at + 2], edge = kEdges[random() % std::size(kEdges)];
  u32 distance = 1 + random() % std::max<size_t>(index, 1);
  switch (random() % 6) {
    case 0:
      words[at] = random() % (u32(Op::TokenCap) + 1);
      break;
    case 1:
      if (children) words[at + 3 + random() % children] = random() % 8 ? distance : -u32(random() % 8);
      break;
    case 2:
      if (data) words[at + 3 + children + random() % data] = edge;
      break;
    case 3:
      words.insert(words.begin() + at + 3, distance);
      ++words[at + 1];
      break;
    case 4:
      words.insert(words.begin() + at + 3 + children + data, edge);
      ++words[at + 2];
      break;
    default:  // a new root around the old one
      words.insert(words.end(), {u32(random() % (u32(Op::TokenCap) + 1)), 1, 2, 1, u32(random() % 3), edge});
  }
}

}  // namespace

// Most changes of bytes break the framing, and never get past the first check.
extern "C" size_t LLVMFuzzerCustomMutator(u8* data, size_t size, size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<u32> words(size / 4);
  if (words.empty() || random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::memcpy(words.data(), data, words.size() * 4);
  for (u32 count = 1 + random() % 3; count--;)
    if (auto starts = record_starts(words); !starts.empty()) mutate_record(words, starts, random);
  size = std::min(words.size() * 4, max_size);
  std::memcpy(data, words.data(), size);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  static const auto vocabulary = crossing_vocabulary();
  std::minstd_rand random(size);
  try {
    std::string_view table(reinterpret_cast<const char*>(data), size);
    auto program = std::make_shared<Program>(table, Limits{500, 20'000, 20'000, 100, 1 << 18});
    program->matches("{\"a\":[1,\"\\u00e9\"]}");
    if (auto text = program->example()) program->matches(*text);
    Matcher matcher(program, vocabulary, {{kEndToken}, random() % 4 ? std::optional<u32>() : 12, {}, {}});
    for (int step = 0; step < 6; ++step) {
      matcher.forced_bytes();
      matcher.open_labels();
      if (auto token = pick_token(mask_of(matcher), random)) matcher.accept(*token);
    }
  } catch (const GrammarError&) {
  } catch (const BudgetError&) {
  } catch (const LimitError&) {
  }
  return 0;
}
