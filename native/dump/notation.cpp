#include "dump/notation.hpp"

#include <cstdio>

namespace mw {
namespace {

// Enough to recognise a term by, and about what fits on a line.
constexpr size_t kMaxNotationBytes = 100;

std::string formatted(const char* format, u32 number) {
  char text[16];
  std::snprintf(text, sizeof text, format, number);
  return text;
}

// `marks` are the characters that would otherwise be read as notation.
std::string shown_char(u32 c, std::string_view marks) {
  if (c == '\n') return "\\n";
  if (c == '\r') return "\\r";
  if (c == '\t') return "\\t";
  if (c < ' ' || c > '~') return formatted("\\u{%x}", c);
  return formatted(marks.find(char(c)) == marks.npos ? "%c" : "\\%c", c);
}

std::string bracketed(const std::vector<std::string>& parts, const char* separator) {
  if (parts.size() == 1) return parts[0];
  std::string text = "(";
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text + ")";
}

std::string class_notation(std::span<const CharRange> ranges) {
  if (ranges.size() == 1 && ranges[0].first == ranges[0].last)
    return Notation::quoted(Text(&ranges[0].first, 1));
  std::vector<CharRange> gaps;
  u32 next = 0;
  for (auto [first, last] : ranges) {
    bool only_surrogates = next == kFirstSurrogate && first == kLastSurrogate + 1;
    if (first > next && !only_surrogates) gaps.push_back({next, first - 1});
    next = last + 1;
  }
  bool negated = next > kMaxChar;
  if (negated && gaps.empty()) return ".";
  std::string text = negated ? "[^" : "[";
  for (auto [first, last] : negated ? gaps : ranges) {
    text += shown_char(first, "\\]^-");
    if (last > first) text.append(last > first + 1 ? "-" : "").append(shown_char(last, "\\]^-"));
  }
  return text + "]";
}

// Adds the words of a word list, each after `prefix`, until there are more than a line can show.
void list_words(const Term* list, std::vector<u32> prefix, std::vector<std::string>& words) {
  auto add = [&](Text rest) {
    std::vector<u32> word = prefix;
    word.insert(word.end(), rest.begin(), rest.end());
    if (words.size() < kMaxNotationBytes) words.push_back(Notation::quoted(word));
  };
  if (list->kind == Term::Kind::Words) {
    for (const Word& word : list->words()) add(word.text().subspan(list->passed_chars));
    return;
  }
  if (list->nullable || prefix.size() > kMaxNotationBytes) add({});
  if (list->kind != Term::Kind::Trie || prefix.size() > kMaxNotationBytes) return;
  prefix.push_back(0);
  for (auto [c, rest] : list->branches()) {
    prefix.back() = c;
    if (words.size() < kMaxNotationBytes) list_words(rest, prefix, words);
  }
}

std::string phase_notation(const Head* head) {
  switch (head->phase) {
    case HeadKey::Phase::Whole:
      return head->encoding == Encoding::Utf8 ? "" : "inside ";
    case HeadKey::Phase::Quote:
      return "";
    case HeadKey::Phase::Closed:
      return "after ";
    case HeadKey::Phase::Skip:
      return formatted("%u", head->pending) + " more bytes, then ";
    case HeadKey::Phase::Bytes:
      return "within a character of ";
    default:
      return "within an escape of ";
  }
}

}  // namespace

std::string Notation::quoted(Text characters) {
  std::string text = "'";
  for (u32 c : characters) text += shown_char(c, "\\'");
  return text + "'";
}

std::string Notation::quoted(std::string_view bytes) {
  std::string text = "'";
  for (char byte : bytes)
    text += u8(byte) < 0x80 ? shown_char(u8(byte), "\\'") : formatted("\\x%x", u8(byte));
  return text + "'";
}

std::string Notation::counts(u32 least, u32 most) {
  if (most == kUnbounded) return least == 0 ? "*" : least == 1 ? "+" : formatted("{%u,}", least);
  if (least == 0 && most == 1) return "?";
  return formatted("{%u", least) + (least == most ? "}" : formatted(",%u}", most));
}

const std::string& Notation::of(const Term* term) {
  if (auto known = written_.find(term); known != written_.end()) return known->second;
  std::string text = write_out(term);
  if (text.size() > kMaxNotationBytes) text = text.substr(0, kMaxNotationBytes) + "...";
  return written_[term] = std::move(text);
}

std::vector<std::string> Notation::sorted(std::span<const Term* const> terms, const char* prefix) {
  std::vector<std::string> parts;
  for (const Term* term : terms) parts.push_back(prefix + of(term));
  std::ranges::sort(parts);
  return parts;
}

std::string Notation::write_out(const Term* term) {
  switch (term->kind) {
    case Term::Kind::Nothing:
      return "nothing";
    case Term::Kind::Chars:
      return class_notation(term->ranges());
    case Term::Kind::Empty:
    case Term::Kind::Words:
    case Term::Kind::Trie: {
      std::vector<std::string> words;
      list_words(term, {}, words);
      return bracketed(words, " | ");
    }
    case Term::Kind::Cat:
      return of(term->left) + " " + of(term->right);
    case Term::Kind::Alt:
      return bracketed(sorted(term->items(), ""), " | ");
    case Term::Kind::Repeat: {
      bool compound = term->left->kind == Term::Kind::Cat || term->left->kind == Term::Kind::Repeat;
      return (compound ? "(" + of(term->left) + ")" : of(term->left)) +
             counts(term->min_count, term->max_count);
    }
    case Term::Kind::Meet: {
      std::vector<std::string> parts = sorted(term->all_of(), "");
      for (std::string& part : sorted(term->none_of(), "!")) parts.push_back(std::move(part));
      return bracketed(parts, " & ");
    }
    case Term::Kind::Look:
      return std::string(term->behind ? "(?<" : "(?") + (term->negated ? "!" : "=") + of(term->left) + ")";
    case Term::Kind::Scope:
      return "scope(" + of(term->left) + ")";
    case Term::Kind::Scan:
      return (term->scan->is_stand_in ? "terminal " : "scan ") + std::to_string(term->scan->number);
    case Term::Kind::Substrings:
      return "quotation";
    case Term::Kind::Multiple:
      break;
  }
  return "multiple";
}

std::string Notation::of(const Head* head) {
  if (head->tokens) return "token";
  if (!head->term) return "nothing";
  const char* encoding = head->encoding == Encoding::Utf8   ? "text "
                         : head->encoding == Encoding::Json ? "string "
                                                            : "plain string ";
  std::string text = phase_notation(head) + encoding + of(head->term);
  if (!head->capture || !head->capture->before) return text;
  std::vector<u32> key;
  for (const Capture* piece = head->capture; piece; piece = piece->before)
    key.insert(key.end(), piece->chars.rbegin(), piece->chars.rend());
  std::ranges::reverse(key);
  return text + ", key so far " + quoted(key);
}

}  // namespace mw
