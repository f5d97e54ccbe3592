// Heads: terms encoded as bytes, in UTF-8 or as a JSON string.
//
// A term takes characters, but a token is bytes, and may end inside a character or an escape. A head is a
// term together with an encoding and a place within the current character. For the term é+ as a JSON string,
// the bytes "\u00 lead to a head that wants two more hex digits. Escapes are dealt with here alone, so no
// term or grammar has to describe them.
//
// Heads are the states of a DFA over bytes that is built lazily, as RE2's is (Cox, "Regular Expression
// Matching in the Wild", 2010): a transition is computed when first taken, and is a lookup from then on. At
// worst every byte makes a new head, at the price of a derivative, or of one for each segment of the term's
// alphabet if the byte ends inside a character.
//
// Invariants, which the sanitizer build asserts:
// - A hash is an identity: heads are interned by the hash of their HeadKey.
// - Every head but `dead` can be completed, even from the middle of a character: its cost is not kNever.
// - A head that is hashed by an address, that of a tagged word list or of a token reference, is not
//   shareable.
// - A head is entered in the table, and a transition is set, only once it is whole, so a LimitError leaves
//   both valid.
//
// Every method of Heads needs the automaton's lock.
#pragma once

#include "heads/transitions.hpp"
#include "terms/terms.hpp"

namespace mw {

struct TokenChoice;

// The characters that a head has taken, as a list of chunks, last first. An undeclared key or an item of a
// distinct array is captured so that it can be refused if it comes again.
struct Capture {
  Hash hash;
  const Capture* before = nullptr;
  Text chars;
  u32 length = 0;  // of all the chunks, less whitespace: the item cannot be written in fewer
};

// Json is a string in quotes, with any escapes. PlainJson writes printable ASCII only as itself, so that a
// constant is written in only one way and can be forced.
enum class Encoding : u8 { Utf8, Json, PlainJson };

// All that tells one head from another.
struct HeadKey {
  enum class Phase : u8 {
    Whole,      // between characters
    Skip,       // `pending` bytes before the end of a character; `term` is already past it
    Bytes,      // `pending` bytes before the end of a character, whose bits so far are in `partial`
    Quote,      // before the opening quote
    Escape,     // after a backslash
    Hex,        // `pending` digits before the end of \uXXXX; `partial` holds those so far
    Backslash,  // after the high surrogate in `partial`
    LowU,       // after its backslash
    LowHex,     // like Hex, with the high surrogate's digits in front
    Closed,     // after the closing quote; `partial` is the tag of a tagged word
    Token,      // wants one whole token
  };

  const Term* term = nullptr;
  const Capture* capture = nullptr;
  u32 partial = 0;
  Encoding encoding = Encoding::Utf8;
  Phase phase = Phase::Whole;
  u8 pending = 0;
  bool keyed = false;  // what follows the head depends on which text it matched

  bool is_word_list() const { return phase == Phase::Whole && term->kind == Term::Kind::Words; }
  const Scan* scan() const { return term && term->kind == Term::Kind::Scan ? term->scan : nullptr; }
  // What the head leaves for the next one, if it is a lexer's.
  const Boundary* boundary() const { return scan() ? term->scan->boundary : nullptr; }
  bool in_string() const { return phase == Phase::Whole && encoding != Encoding::Utf8; }
};

struct Head : HeadKey {
  Hash hash;
  ByteSet first;  // holds every byte that the head can take, and perhaps more
  Transitions<Head> next;
  const TokenChoice* tokens = nullptr;
  u32 number = 0;          // in the order of making, which unlike an address is the same in every process
  u32 cost = 0;            // an upper bound on the bytes to the nearest end
  bool accepting = false;  // the head may end here
  bool shareable = false;  // its splits may go in the vocabulary's cache, and are worth it
  short cheapest = -1;     // the result of cheapest_byte(), once it is known
};

class Heads {
 public:
  Heads(Arena& arena, Work& work, TermStore& terms);

  Head* dead;
  // `no_text` is the capture before the first character. `unknown_text` stands for any text, and stays so
  // whatever is added: masks use it, or each token would make a head of its own.
  const Capture *no_text, *unknown_text;

  Head* start(const Term* term, Encoding encoding, const Capture* capture = nullptr);
  Head* token(const TokenChoice* tokens);
  Head* intern(const HeadKey& key);
  // The same head, with `unknown_text` in place of what it has captured.
  Head* without_capture(Head* head);

  // The same head as one of another automaton of this grammar. Null if it cannot be copied.
  Head* adopt(const Head& head);
  // The same head, as if it had captured `text`.
  Head* with_capture(const Head* head, Text text);

  Head* step(Head* head, u8 byte) {
    if (!head->first.has(byte)) return dead;
    if (Head* known = head->next.get(head, byte)) return known;
    return head->next.set(head, byte, advance(*head, byte), arena_);
  }

  // Takes several bytes without making the heads in between. `head` is between characters, and the text is
  // ASCII that stands for itself. The caller makes sure that the head cannot end on the way.
  Head* leap(const Head* head, std::string_view ascii);

  // The first byte of a cheapest non-empty completion, or -1 if the head can take no byte.
  int cheapest_byte(Head* head);
  // Breaks ties between completions, in favour of bytes that make long tokens. Lower is better.
  static u32 preference(u8 byte);

  // The head's term once its character is finished. Null in an escape, or if that depends on how it is.
  const Term* term_after_char(const Head* head);
  // The fewest characters that finish the head after the one that it is in, which is no escape.
  u32 chars_to_end(const Head* head);

  Work& work() { return work_; }

  // What this automaton's splits have cost, which tells when a dearer shortcut will pay (masks/splitter.cpp).
  struct SplitWork {
    u64 steps = 0;
    bool needed_sweep = false;
  };
  u64 split_work = 0;
  std::unordered_map<Hash, SplitWork, HashHasher> split_work_by_kinds;
  HashMap<bool> priced_splits;  // see shared_split()

  size_t bytes() const { return table_.bytes() + split_work_by_kinds.size() * 64; }

 private:
  Head* advance(const Head& head, u8 byte);
  Head* advance_in_char(HeadKey key, u8 byte);
  Head* advance_in_escape(HeadKey key, u8 byte);
  Head* after_char(HeadKey key, u32 c);
  template <class Chars>
  const Capture* extend(const Capture* capture, const Chars& chars);
  u32 cost_of(const HeadKey& key);
  u32 escape_cost(const HeadKey& key, u32 first, u32 last, u32 digits);
  u32 cheapest_after(const Term* term, u32 first, u32 last);

  Arena& arena_;
  Work& work_;
  TermStore& terms_;
  HashTable<Head> table_;
  u32 made_ = 0;
};

}  // namespace mw
