#include "budget/token_counter.hpp"

#include "grammar/nodes.hpp"

namespace mw {
namespace {

// The characters at which the grammar's classes and words may change their answer.
std::vector<u32> alphabet_cuts(const Table& table) {
  std::vector<u32> cuts{0, 0x20, 0x7F, 0x80, 0x800, 0x10000, kMaxChar + 1};
  auto isolate = [&](u32 c) {
    if (c < 0x20 || (c >= 0x7F && c <= kMaxChar)) cuts.insert(cuts.end(), {c, c + 1});
  };
  for (const Record& record : table.records()) {
    switch (record.op) {
      case Op::Chars:
        for (size_t i = 0; i < record.data.size(); ++i) cuts.push_back(record.data[i] + u32(i % 2));
        break;
      case Op::Words:
        for (Data data(record.data); !data.done();)
          for (u32 c : data.text()) isolate(c);
        break;
      case Op::JsonObject:  // Its names escape their control characters. Its other numbers do no harm.
        for (u32 c : record.data)
          if (c >= 0x7F) isolate(c);
        break;
      case Op::Substrings:
        for (u32 c : record.data) isolate(c);
        break;
      default:
        break;
    }
  }
  std::ranges::sort(cuts);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  return cuts;
}

}  // namespace

const Ending* better(const Ending* a, const Ending* b) {
  if (a->tokens != b->tokens) return a->tokens < b->tokens ? a : b;
  if (a->is_bound != b->is_bound) return a->is_bound == (a->tokens == kNever) ? a : b;
  const Ending *x = a, *y = b;
  while (x != y && x->next && y->next && x->symbol == y->symbol) x = x->next, y = y->next;
  return !x->next || (y->next && x->symbol <= y->symbol) ? a : b;
}

void append_char(u32 c, Encoding encoding, Symbols& text) {
  constexpr std::string_view kShort = "\"\\\b\f\n\r\t", kLetters = "\"\\bfnrt", kHex = "0123456789abcdef";
  if (encoding == Encoding::Utf8 || c >= 0x80 || !kEscapedInJson.has(u8(c))) {
    text.push_back(lead_byte(c));
    for (u32 i = utf8_size(c) - 1; i--;) text.push_back(0x80 | (c >> 6 * i & 0x3F));
  } else if (size_t index = kShort.find(char(c)); index != kShort.npos) {
    text.insert(text.end(), {'\\', u32(kLetters[index])});
  } else {
    text.insert(text.end(), {'\\', 'u', '0', '0', u32(kHex[c >> 4]), u32(kHex[c & 15])});
  }
}

// Calls visit(node, symbols taken, rest) for each permitted token that the ending begins with, shortest
// first. A token that is a symbol has the root for its node.
template <class Visit>
void TokenCounter::each_first_token(const Ending* ending, Visit visit) const {
  if (ending->symbol >= kFirstToken) {
    if (permits(ending->symbol - kFirstToken)) visit(Trie::kRoot, 1, ending->next);
    return;
  }
  const Trie& trie = vocabulary.trie();
  u32 node = Trie::kRoot;
  for (const Ending* at = ending; at->next && at->symbol < kFirstToken; at = at->next) {
    if ((node = trie.child(trie[node], u8(at->symbol))) == Trie::kRoot) return;
    if (trie[node].own && (!permitted || vocabulary.token_at(node, permitted)))
      visit(node, trie[node].depth, at->next);
  }
}

const Ending* TokenCounter::prepend(std::span<const u32> text, const Ending* next, Arena& arena) const {
  if (next == &kUnsure || next == &kNoEnding) return next;
  work_.spend(text.size() / 2);
  std::span<Ending> made = arena.array<Ending>(text.size());
  for (size_t i = text.size(); i--; next = &made[i]) {
    made[i] = {kNever, text[i], next, next->is_bound};
    each_first_token(&made[i], [&](u32, u32, const Ending* rest) {
      made[i].tokens = std::min(made[i].tokens, plus(rest->tokens, 1));
    });
  }
  return next;
}

Plan TokenCounter::plan_of(const Ending* ending) const {
  MW_ASSERT(!ending->is_bound && ending->tokens != kNever);
  Plan plan;
  while (ending->next) {
    u32 chosen = Trie::kRoot;
    const Ending* after = nullptr;
    each_first_token(ending, [&](u32 node, u32, const Ending* rest) {
      if (plus(rest->tokens, 1) == ending->tokens) chosen = node, after = rest;
    });
    plan.push_back(chosen ? *vocabulary.token_at(chosen, permitted) : ending->symbol - kFirstToken);
    ending = after;
  }
  return plan;
}

std::vector<u32> TokenCounter::tokens_up_to(const Ending* ending, size_t length) const {
  std::vector<u32> tokens(length + 1, kNever);
  tokens[0] = 0;
  for (size_t i = 0; i < length; ++i, ending = ending->next)
    each_first_token(ending, [&](u32, u32 taken, const Ending*) {
      if (i + taken <= length) tokens[i + taken] = std::min(tokens[i + taken], plus(tokens[i], 1));
    });
  return tokens;
}

// Costs hold if every byte is a token. Some vocabularies lack a few control bytes, and the first bytes of
// unused planes of Unicode. That does no harm while the grammar treats each such character just like one of
// the same length that can be written.
bool costs_hold(const Table& table, const NodeGraph& graph, const Vocabulary& vocabulary,
                const u32* permitted) {
  auto is_permitted = [&](u32 token) { return !permitted || test_bit(permitted, token); };
  if (!std::ranges::all_of(graph.example_tokens, is_permitted)) return false;
  ByteSet missing = vocabulary.missing_bytes(permitted);
  if (!missing.any()) return true;
  if (missing.meets(ByteSet::range(0x20, 0x7E) | kContinuationBytes)) return false;
  std::vector<u32> cuts = alphabet_cuts(table);
  for (size_t i = 1; i < cuts.size() && cuts[i] <= kMaxChar + 1; ++i)
    if (lead_bytes(cuts[i - 1], cuts[i] - 1).within(missing)) return false;
  return true;
}

}  // namespace mw
