// Reads and checks the flat table that python/bind_table.cpp writes, which is the only form in which a
// grammar reaches the core.
//
// One buffer crosses from Python in one call, can be saved as it is, and spares the core all parsing of text.
// It is a sequence of records of 32-bit words, the root last:
//
//     operation, number of children, number of data words, children..., data...
//
// A table may come from a file, so none of it is trusted. Table checks the outline, in time linear in its
// size. Each record's data is checked as it is read, through Data.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "base/support.hpp"
#include "table/suffix_automaton.hpp"

namespace mw {

// The values are those of `Op` in `ir/table.py`, and are part of the saved form, so they never change.
// `ir/nodes.py` says what each operation means. Beside each are its children and then, after a semicolon, its
// data. A text is a length and that many code points.
enum class Op : u32 {
  Rule = 0,            // body, which may come later in the table
  Chars = 1,           // none; the first and last code point of each range
  Words = 2,           // none; texts
  Seq = 3,             // items
  Alt = 4,             // items
  Repeat = 5,          // body; least count, greatest count, and 1 if it is lazy
  NonEmpty = 6,        // body
  Meet = 7,            // those that must match, those that must not; how many must
  Look = 8,            // body; behind, negated
  Scope = 9,           // body
  Multiple = 10,       // none; scale, fraction, bounded, and in four words each: step, low, high
  JsonString = 11,     // value; plain
  JsonObject = 12,     // marks, colon, members' values, pairs of keys and value; sizes, members
  DistinctArray = 13,  // marks, triples of strings, other items and those compact; sizes, plain, quotas
  Label = 14,          // body; tag
  Token = 15,          // none; negated, number of ranges, ranges of ids, names
  IfSpecial = 16,      // then, otherwise; name
  TokenCap = 17,       // body; 0, tokens
  Substrings = 18,     // none; a text, and the length of each of its chunks unless they are its characters
  Lexed = 19,          // body, margins
  Spaced = 20,         // body, the lexemes that may be ignored after it
  Lexeme = 21,         // pattern, filter; whether it may end anywhere
  LineEnd = 22,        // blank lines
  Block = 23,          // body
};

// A collection's children begin with its marks: the empty collection, the opening, the separator and the
// closing. An object's next child is its colon.
constexpr size_t kArrayMarks = 4, kObjectMarks = 5;

using Text = std::span<const u32>;

[[noreturn]] inline void malformed(const std::string& what) {
  throw GrammarError("the compiled grammar is malformed: " + what);
}

// A cursor over one record's data, which never reads past it.
class Data {
 public:
  explicit Data(std::span<const u32> words) : words_(words) {}

  bool done() const { return words_.empty(); }
  u32 word() { return take(1)[0]; }
  Text text() { return take(word()); }
  u128 number() {
    auto parts = take(4);
    return u128(parts[3]) << 96 | u128(parts[2]) << 64 | u128(parts[1]) << 32 | parts[0];
  }
  std::span<const u32> take(size_t count) {
    if (count > words_.size()) malformed("a record is cut short");
    auto taken = words_.first(count);
    words_ = words_.subspan(count);
    return taken;
  }

 private:
  std::span<const u32> words_;
};

struct Record {
  Op op;
  std::span<const u32> children;  // indices of records
  std::span<const u32> data;
};

class Table {
 public:
  explicit Table(std::string_view serialized, const Limits& limits = {});
  Table(const Table&) = delete;

  const std::vector<Record>& records() const { return records_; }
  // Whether the grammar depends on the vocabulary.
  bool names_tokens() const { return names_tokens_; }
  // `record` is one of this table's, and its operation is Substrings.
  const SuffixAutomaton& quoted_text(const Record& record) const { return quoted_texts_.at(&record); }
  size_t bytes() const { return bytes_; }

 private:
  void index_quoted_texts(const Limits& limits);

  std::vector<u32> words_;
  std::vector<Record> records_;
  std::map<const Record*, SuffixAutomaton> quoted_texts_;
  size_t bytes_ = 0;
  bool names_tokens_ = false;
};

}  // namespace mw
