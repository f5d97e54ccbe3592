// The text that one request may copy from: its prompt, and then its own output.
//
// Each position is chained to the last one that ends in the same four bytes, as in LZ77 compressors, so the
// places where the text's end has stood before are found newest first. Case is ignored, since models often
// capitalise what they copy. Adding a byte takes constant time, and a search reads a fixed number of places.
//
// A draft is written at the end of the text too, but is not indexed, and is cut off again.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "vocabulary/vocabulary.hpp"

namespace mw::drafts {

// Stands for a special token. UTF-8 has no such byte.
constexpr char kSpecial = char(0xFF);

inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_space(char c) { return kJsonSpaces.has(u8(c)); }
inline bool is_letter(char c) { return is_lower(c) || is_upper(c) || (u8(c) >= 0x80 && c != kSpecial); }
inline bool is_alnum(char c) { return is_letter(c) || is_digit(c); }
inline char folded(char c) { return is_upper(c) ? char(c | 0x20) : c; }
// Such as <tool_call>, which many tokenizers have as one token of ordinary text.
inline bool is_tag(std::string_view text) {
  return text.size() >= 5 && text.front() == '<' && text.back() == '>';
}

// The share of a name's words, as in `dueDate` or `due_date`, that a text in lower case has.
float mention(std::string_view name, std::string_view text);

// The `length` bytes before `end` are also the text's last.
struct Repeat {
  u32 end, length;
};

class Source {
 public:
  static constexpr u32 kMaxQuestionBytes = 512, kLongestRepeat = 48;

  Source(const Vocabulary& vocabulary, std::span<const std::int64_t> prompt);

  std::string_view text() const { return text_; }
  u32 size() const { return u32(text_.size()); }
  // Past either end there is a special token.
  char operator[](size_t at) const { return at < text_.size() ? text_[at] : kSpecial; }

  // Ids outside the vocabulary, which hosts use for images, count as special.
  void add_tokens(const Vocabulary& vocabulary, std::span<const std::int64_t> tokens);
  void add(char byte) { text_ += byte; }
  // Makes all that has been added searchable.
  void index();
  void truncate(u32 size);

  // The newest places where the text's last four bytes stand, or its last `word` bytes begin a word.
  void find_repeats(u32 word, std::vector<Repeat>& found) const;

  // The prompt's last paragraph, which most values come from, in lower case.
  std::string_view question() const { return question_; }
  u32 question_start() const { return question_start_; }
  bool is_in_question(u32 at) const { return at - question_start_ < question_.size(); }
  // The tokens like <tool_call> that the prompt has.
  std::span<const u32> tags() const { return tags_; }

 private:
  u32 bucket_at(u32 end) const;
  u32 repeat_length(u32 end) const;
  void find_question();

  std::string text_;
  std::vector<u32> newest_, earlier_;  // by bucket, and by the end of four bytes; 0 is none
  std::string question_;
  u32 question_start_ = 0;
  std::vector<u32> tags_;
};

}  // namespace mw::drafts
