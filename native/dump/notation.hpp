// Writes terms and heads as one short line of ASCII, in a notation close to that of regular expressions.
//
//   'ab'  a literal      [a-z]  a class      .  any character      x y  x, then y      (x | y)  either
//   x* x+ x? x{2,5}      (x & y & !z)  in x and in y, but not in z      (?=x) (?<!x)  lookarounds
//
// Operands are stored in the order of their hashes, which differs in each process, so they are sorted as text
// here. Terms share their parts, and one written out in full can be exponentially long: each is therefore
// written once, remembered, and cut short with "...".
#pragma once

#include <string>
#include <unordered_map>

#include "heads/heads.hpp"

namespace mw {

class Notation {
 public:
  const std::string& of(const Term* term);
  std::string of(const Head* head);

  static std::string quoted(Text characters);
  static std::string quoted(std::string_view bytes);
  // As a suffix, such as * or {2,5}.
  static std::string counts(u32 least, u32 most);

 private:
  std::string write_out(const Term* term);
  std::vector<std::string> sorted(std::span<const Term* const> terms, const char* prefix);

  std::unordered_map<const Term*, std::string> written_;
};

}  // namespace mw
