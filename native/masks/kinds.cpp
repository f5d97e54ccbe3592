#include "masks/kinds.hpp"

#include <unordered_set>

namespace mw {
namespace {

// A longer list is an enum, whose characters take longer to read than the few tokens that it allows.
constexpr size_t kMaxTestedWords = 64;

}  // namespace

std::optional<CharTests> CharTests::of(const Head* head) {
  CharTests tests;
  tests.in_json_ = head->encoding != Encoding::Utf8;
  if (const Scan* scan = head->scan())
    tests.symbols_ = scan->scanner->segments();
  else if (!tests.gather(head->term))
    return {};
  Hash key = Hash{}.with(kUnbounded, 2 + tests.in_json_);
  for (const Term* term : tests.classes_) key = key.with(term->hash);
  for (u32 c : tests.chars_) key = key.with(c);
  for (auto [last, symbol] : tests.symbols_) key = key.with(last + 1, symbol);
  tests.key_ = key;
  tests.folds_ = tests.keeps_scripts_whole();
  return tests;
}

bool CharTests::gather(const Term* term) {
  std::unordered_set<const Term*> met;
  for (TermList pending{term}; !pending.empty();) {
    term = pending.back();
    pending.pop_back();
    if (!met.insert(term).second) continue;
    if (term->kind == Term::Kind::Chars) {
      classes_.push_back(term);
    } else if (term->kind == Term::Kind::Words && term->size <= kMaxTestedWords) {
      for (const Word& word : term->words()) chars_.insert(chars_.end(), word.chars, word.chars + word.size);
    } else if (term->is_atom()) {
      return false;
    } else {
      has_count_ |= term->kind == Term::Kind::Repeat && term->max_count != 1 &&
                    (term->max_count != kUnbounded || term->min_count > 1);
      if (term->left) pending.push_back(term->left);
      if (term->kind == Term::Kind::Cat) pending.push_back(term->right);
      pending.insert(pending.end(), term->items().begin(), term->items().end());
    }
  }
  std::ranges::sort(classes_, {}, &Term::hash);
  std::ranges::sort(chars_);
  chars_.erase(std::unique(chars_.begin(), chars_.end()), chars_.end());
  return true;
}

bool CharTests::keeps_scripts_whole() const {
  return std::ranges::all_of(CharTree::kScripts, [&](auto script) {
    u32 first = script.first, last = script.second;
    auto cuts_it = [&](const Term* term) {
      auto range = std::ranges::lower_bound(term->ranges(), first, {}, &CharRange::last);
      return range != term->ranges().end() && range->first <= last &&
             (range->first > first || range->last < last);
    };
    auto letter = std::ranges::lower_bound(chars_, first);
    auto symbol = std::ranges::lower_bound(symbols_, first, {}, &Alphabet::Segment::last);
    return std::ranges::none_of(classes_, cuts_it) && (letter == chars_.end() || *letter > last) &&
           (symbol == symbols_.end() || symbol->last >= last);
  });
}

// Each character at which a test's answer changes, with a name for that test.
std::vector<std::pair<u32, Hash>> CharTests::changes() const {
  std::vector<std::pair<u32, Hash>> changes{{0, {}}};
  auto add = [&](CharRange range, Hash test) {
    changes.insert(changes.end(), {{range.first, test}, {range.last + 1, test}});
  };
  for (const Term* term : classes_)
    for (CharRange range : term->ranges()) add(range, term->hash);
  for (u32 c : chars_) add({c, c}, key_.with(c));
  for (u32 first = 0; auto [last, symbol] : symbols_)
    add({std::exchange(first, last + 1), last}, key_.with(symbol));
  std::ranges::sort(changes, {}, &std::pair<u32, Hash>::first);
  return changes;
}

// An unfinished character is alike another that lacks as many bytes, and can become the same kinds.
SharedSplit CharTests::kinds(const Vocabulary& vocabulary) const {
  return vocabulary.cache().find_or_make(key_, [&] {
    // The first character of each segment, and the tests that hold in it.
    std::vector<u32> starts;
    std::vector<Hash> passed;
    for (Hash now; auto [c, test] : changes()) {
      if (starts.empty() || starts.back() != c) starts.push_back(c), passed.emplace_back();
      passed.back() = now = {now.a ^ test.a, now.b ^ test.b};
    }
    auto split = std::make_shared<Split>();
    split->forks.push_back(0);
    HashMap<u32> numbers;
    std::vector<Hash> reached;
    std::vector<u32> kind_of_segment(starts.size());
    for (const CharTree::Label& label : tree(vocabulary).labels()) {
      reached.clear();
      size_t at = std::ranges::upper_bound(starts, label.first) - starts.begin() - 1;
      bool is_escaped = in_json_ && kEscapedInJson.has(u8(label.bytes[0]));
      u32* known = label.missing ? nullptr : &kind_of_segment[at];
      if (is_escaped || (known && *known)) {
        split->inside.push_back(is_escaped ? 0 : *known);
        continue;
      }
      for (; at < starts.size() && starts[at] <= label.last; ++at)
        if (std::ranges::find(reached, passed[at]) == reached.end()) reached.push_back(passed[at]);
      std::ranges::sort(reached);
      Hash name = Hash{}.with(label.missing);
      for (Hash tests : reached) name = name.with(tests);
      if (!numbers.entry(name)) {
        numbers.insert(name, u32(split->forks.size()));
        split->forks.push_back(u32(split->inside.size()));
      }
      split->inside.push_back(*numbers.entry(name));
      if (known) *known = split->inside.back();
    }
    return split;
  });
}

}  // namespace mw
