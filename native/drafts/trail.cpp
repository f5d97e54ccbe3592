#include "drafts/trail.hpp"

namespace mw::drafts {

std::optional<Mark> Trail::mark_of(char byte, const State& before) const {
  if (byte == kSpecial) return kTag;
  if (is_in_text(before) || is_space(byte)) return {};
  if (!is_free_text(before) && kMarkSet.has(u8(byte))) return Mark(kMarkBytes.find(byte));
  if (in_piece) return {};
  return byte == '<' ? kTag : kPiece;
}

void Trail::write_gap(Gap gap, const Source& source, std::string& text) const {
  if (gap == kNoGap) return;
  text += gap == kSpace ? " " : gap == kBlankLine ? "\n\n" : "\n";
  if (gap == kSpace || gap == kLineAtMargin) return;
  Excerpt indent = gap == kLineAsBefore ? line : bracket().indent;
  text += source.text().substr(indent.start, indent.size);
  if (gap == kLineAndTab) text += '\t';
  if (gap < kLineAndTab) text.append(gap - kLine, ' ');
}

Gap Trail::gap_so_far(const Source& source) const {
  std::string text;
  for (u32 gap = kNoGap; gap < kOtherGap; ++gap, text.clear()) {
    write_gap(Gap(gap), source, text);
    if (text == source.text().substr(gap_start)) return Gap(gap);
  }
  return kOtherGap;
}

void Trail::begin(Mark mark, const Source& source) {
  if (opens(last)) bracket().first_gap = gap_so_far(source);
  if (size_t at = source.text().substr(gap_start).rfind('\n'); at != std::string_view::npos)
    line = {u32(gap_start + at + 1), u32(source.size() - gap_start - at - 1)};
  if (first == kEdge) first = mark;
  last = mark;
  if (mark == kComma && bracket().commas < 3) ++bracket().commas;
  if (closes(mark) && depth) --depth;
  if (!opens(mark)) return;
  ++depth;
  bracket() = {.mark = mark, .indent = line};
}

// A value is seldom taken from the same words twice.
void Trail::end_piece(const Source& source) {
  u32 size = piece_size(source);
  bool may_be_value = bracket().mark != kOpenBrace || !is_key;
  if (!may_be_value) key = {piece_start, std::min(size, kLongestKey)};
  in_piece = false;
  quote = 0;
  std::string_view question = source.question();
  if (size == 0 || size > question.size() || !may_be_value) return;
  std::string piece;
  for (char byte : source.text().substr(piece_start)) piece += folded(byte);
  for (size_t at = question.find(piece); at != question.npos; at = question.find(piece, at + 1)) {
    if (copied[at] || (at && is_alnum(question[at - 1]))) continue;
    if (is_digit(piece.back()) && is_digit(source[source.question_start() + at + size])) continue;
    for (copied_up_to = u32(at); copied_up_to < at + size; ++copied_up_to) copied[copied_up_to] = true;
    return;
  }
}

void Trail::advance(Source& source, char byte, const State& before, State* after) {
  std::optional<Mark> mark = mark_of(byte, before);
  bool is_gap = is_space(byte) && !is_in_text(before);
  bool ends_quote = quote && byte == quote && !is_escaped;
  bool ends_tag =
      !quote && in_piece && byte == '>' && (last == kTag || (is_free_text(before) && !is_free_text(*after)));
  if (in_piece && (mark || is_gap || ends_quote || ends_tag)) end_piece(source);
  if (ends_tag) last = kTag;
  if (mark) {
    is_key = last != kColon;
    begin(*mark, source);
    bool is_quote = *mark == kQuote || (byte == '\'' && !is_free_text(before) && is_free_text(*after));
    quote = is_quote ? byte : 0;
    in_piece = is_quote || *mark == kPiece || byte == '<';
    piece_start = source.size() + is_quote;
  }
  is_escaped = quote && !is_escaped && byte == '\\';
  source.add(byte);
  if (is_gap) return;
  gap_start = source.size();
  gap_state = after;
}

}  // namespace mw::drafts
