// On any well-formed grammar, a mask is what accept() takes, no state is a dead end, a budget holds, and
// every draft is valid.
#include "drafts/drafter.hpp"
#include "grammars.hpp"

using namespace mw;
using namespace mw::fuzz;

namespace {

constexpr u32 kMaxSteps = 20;
// With a tiny allowance of memory, each token that is tried can make the automaton and its mask again.
constexpr u64 kMaxWorkOfCheck = 100'000;

void check_mask(const Matcher& matcher, const TokenBits& mask, u32 first, u32 stride) {
  auto agrees = [&](u32 token) {
    if (Matcher(matcher).accept(token) == test_bit(mask.data(), token)) return;
    std::fprintf(stderr, "token %u is %s the mask\n", token, test_bit(mask.data(), token) ? "in" : "not in");
    require(false, "the mask is what accept() takes");
  };
  u64 enough = work_of_thread + kMaxWorkOfCheck;
  for (u32 token = first; token < kTextTokens && work_of_thread < enough; token += stride) agrees(token);
  agrees(kSpecialToken);
  agrees(kEndToken);
}

void check_draft(const Matcher& matcher, drafts::Drafter& drafter, u32 max_tokens) {
  drafter.follow(matcher);
  drafts::Draft draft = drafter.draft(max_tokens, 0);
  require(draft.tokens.size() <= max_tokens, "a draft is no longer than was asked");
  Matcher ahead = matcher;
  float before = 1;
  for (size_t i = 0; i < draft.tokens.size(); before = draft.confidences[i++]) {
    require(ahead.accept(draft.tokens[i]), "a drafted token is accepted");
    require(draft.confidences[i] >= 0 && draft.confidences[i] <= before, "confidence falls from 1 to 0");
  }
}

void walk(Matcher matcher, drafts::Drafter& drafter, const MatcherOptions& options, std::minstd_rand& random,
          bool verbose) {
  // Without a budget, a ban may leave a dead end that could not be found up front.
  bool can_always_end = options.max_tokens || options.banned.empty();
  std::vector<TokenBits> masks;
  for (u32 turn = 0; turn < kMaxSteps && !matcher.is_finished(); ++turn) {
    const TokenBits& mask = masks.emplace_back(mask_of(matcher));
    u32 stride = random() % 8 ? 31 : 1;
    check_mask(matcher, mask, random() % stride, stride);
    if (turn % 3 != 2) check_draft(matcher, drafter, turn % 7);
    auto token = pick_token(mask, random);
    require(token || !can_always_end, "no state is a dead end");
    if (!token) return;
    if (std::string forced = matcher.forced_bytes(); !forced.empty())
      require(matcher.valid_length(forced) == forced.size(), "forced bytes are valid");
    if (verbose) std::fprintf(stderr, "accept %u\n", *token);
    bool is_closed = matcher.closed_by_budget() || matcher.budget_narrows_mask();
    require(matcher.accept(*token), "a token in the mask is accepted");
    require(matcher.closed_by_budget() == is_closed, "a token from a narrowed mask marks the output");
    require(matcher.num_steps() <= options.max_tokens.value_or(kUnbounded), "the budget holds");
    if (random() % 8) continue;
    size_t steps = 1 + random() % masks.size();
    if (verbose) std::fprintf(stderr, "rollback %zu\n", steps);
    matcher.rollback(steps);
    require(mask_of(matcher) == masks[masks.size() - steps], "rollback restores the mask");
    masks.resize(masks.size() - steps);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  static const auto vocabulary = crossing_vocabulary();
  static const auto tables = read_tables(std::getenv("MASKWRIGHT_TABLES"));
  static const char* table_file = std::getenv("MASKWRIGHT_SAVE_TABLE");
  Choices choose({reinterpret_cast<const char*>(data), size});
  std::minstd_rand random(choose.below(256) * 7919 + 1);
  vocabulary->cache().set_limit(choose.of<size_t>({1 << 24, 1 << 24, 1 << 16, 0}));
  Limits limits{2000, 50'000, 200'000, 1000, choose.of<u64>({1 << 24, 1 << 24, 1 << 16, 1 << 12})};
  MatcherOptions options{{kEndToken}, {}, {}, {}};
  if (choose.one_in(2)) options.max_tokens = 1 + choose.below(2 * kMaxSteps);
  if (choose.one_in(5))
    options.banned = {choose.of<u32>({'a', 'e', '1', ',', '"', '}', ' ', '\n', 0xA9, 0xF0, kSpecialToken})};
  std::string table = GrammarWriter(choose, tables).write();
  if (table_file) {
    std::ofstream(table_file, std::ios::binary) << table;
    std::fprintf(stderr, "max_tokens %u, banned %u\n", options.max_tokens.value_or(0),
                 options.banned.empty() ? 0 : options.banned[0]);
  }
  try {
    auto program = std::make_shared<Program>(table, limits);
    if (auto text = program->example()) require(program->matches(*text), "the example matches");
    std::vector<std::int64_t> prompt(table.begin(), table.begin() + std::ptrdiff_t(table.size() % 97));
    drafts::Drafter drafter(vocabulary, prompt, std::make_shared<drafts::Memory>());
    walk(Matcher(program, vocabulary, options), drafter, options, random, table_file);
  } catch (const GrammarError& error) {
    require(!std::strstr(error.what(), "malformed"), error.what());
  } catch (const BudgetError& error) {
    require(error.needed > *options.max_tokens, "a budget that is refused is too small");
  } catch (const LimitError&) {
  }
  return 0;
}
