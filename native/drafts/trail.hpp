// An output as a reader sees it who does not know its grammar: pieces of content, marks, and gaps.
//
// A piece is a word, a number, the inside of a quoted string, or a run of free text. Marks are the few kinds
// of punctuation that give JSON, SQL and most other notations their structure. A gap is the whitespace before
// a mark or a piece. Marks and gaps are structure, and may be remembered across requests; pieces never are.
//
// The trail is small and of a fixed size, so each draft starts from a copy. If it misreads a notation, only
// drafts suffer.
#pragma once

#include <bitset>

#include "automaton/states.hpp"
#include "drafts/source.hpp"
#include "drafts/tallies.hpp"

namespace mw::drafts {

// What can follow a gap. The first ones are the bytes of kMarkBytes.
enum Mark : u8 {
  kComma,
  kColon,
  kQuote,
  kOpenBrace,
  kOpenBracket,
  kOpenParenthesis,
  kCloseBrace,
  kCloseBracket,
  kCloseParenthesis,
  kPiece,
  kTag,   // a special token, or text such as <tool_call>
  kEdge,  // the output's start or end
};
constexpr std::string_view kMarkBytes = ",:\"{[(}])";
constexpr ByteSet kMarkSet = ByteSet::of(kMarkBytes);
static_assert(kMarkBytes.size() == kPiece && kEdge + 1 == kOutcomes);

inline bool opens(Mark mark) { return mark >= kOpenBrace && mark <= kOpenParenthesis; }
inline bool closes(Mark mark) { return mark >= kCloseBrace && mark <= kCloseParenthesis; }

// Whether nearly any text may come next, so that punctuation is content.
inline bool is_free_text(const State& state) { return ByteSet::of("aZ ?#@~,").within(state.first); }

constexpr ByteSet kLower = ByteSet::range('a', 'z'), kUpper = ByteSet::range('A', 'Z');
constexpr ByteSet kDigits = ByteSet::range('0', '9');
// So many letters are no choice among a few words.
inline bool takes_any_name(const ByteSet& bytes) {
  return std::max((bytes & kLower).count(), (bytes & kUpper).count()) >= 20;
}

// The shapes of a gap. Indents count from that of the line on which the innermost bracket opened.
enum Gap : u8 {
  kNoGap,
  kSpace,
  kLine,  // this and the next four: a new line, indented by 0 to 4 more spaces
  kLineAndTab = kLine + 5,
  kBlankLine,
  kLineAsBefore,  // indented as the line before
  kLineAtMargin,
  kOtherGap,
};
static_assert(kOtherGap + 1 == kOutcomes);

struct Excerpt {
  u32 start = 0, size = 0;  // in the source
};

struct Bracket {
  Mark mark = kEdge;
  Gap first_gap = kNoGap;
  u8 commas = 0;  // it stops at 3
  Excerpt indent;
  u32 next_member = 0;  // one past the last declared key so far
  u64 key_context = 0;  // names that key and its object; 0 for a key that the grammar does not declare
};

struct Trail {
  static constexpr u32 kMaxDepth = 12, kLongestKey = 64;

  // `start` is where the output begins in the source.
  Trail(u32 start, State* state) : gap_start(start), gap_state(state) {}

  const Bracket& bracket() const { return brackets[std::min(depth, kMaxDepth)]; }
  Bracket& bracket() { return brackets[std::min(depth, kMaxDepth)]; }
  const Bracket& enclosing() const { return brackets[std::clamp(depth, 1u, kMaxDepth) - 1]; }
  // Whether all that `state` allows, but for a closing quote, would be part of the current piece.
  bool is_in_text(const State& state) const { return quote || (in_piece && is_free_text(state)); }
  u32 piece_size(const Source& source) const { return in_piece ? source.size() - piece_start : 0; }

  // What `byte` would begin, if it is no part of a gap or of the current piece.
  std::optional<Mark> mark_of(char byte, const State& before) const;
  // Appends the text of that shape.
  void write_gap(Gap gap, const Source& source, std::string& text) const;
  // The shape of the gap that the source ends in.
  Gap gap_so_far(const Source& source) const;
  // Adds the byte to the source, too.
  void advance(Source& source, char byte, const State& before, State* after);

  Mark first = kEdge, last = kEdge;
  char quote = 0;  // that opened the current piece
  bool in_piece = false, is_escaped = false;
  bool is_key = false;  // the last piece, if it is in braces
  u32 piece_start = 0;
  u32 gap_start;     // it is the source's size if there is no gap
  State* gap_state;  // before the gap
  Excerpt line;      // the current line's indent
  Excerpt key;       // the last one
  u32 depth = 0;
  std::array<Bracket, kMaxDepth + 1> brackets;  // the first is the output itself; deeper ones share the last
  std::bitset<Source::kMaxQuestionBytes> copied;  // the bytes of the question that values have used
  u32 copied_up_to = 0;                           // the end of the last of those

 private:
  void begin(Mark mark, const Source& source);
  void end_piece(const Source& source);
};

}  // namespace mw::drafts
