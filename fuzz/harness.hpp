// What the native drivers share: choices read from bytes, a vocabulary, and a checked walk.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "matcher/batch.hpp"

namespace mw::fuzz {

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

// Each choice takes one byte, and is the first option once the bytes run out.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  u32 below(size_t count) { return next_ < bytes_.size() ? u32(u8(bytes_[next_++]) % count) : 0; }
  bool one_in(u32 count) { return below(count) == count - 1; }
  template <class T>
  T of(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

 private:
  std::string_view bytes_;
  size_t next_ = 0;
};

constexpr u32 kTextTokens = 1500, kSpecialToken = kTextTokens, kEndToken = kTextTokens + 1;

// Every byte, then random cuts of JSON-like text, which cross characters, escapes and values.
inline std::shared_ptr<const Vocabulary> crossing_vocabulary() {
  const char* pieces[] = {"a",  "e",  "e",  "t",     " ",   "1",       "0",       ",",      "\"",
                          "\"", "\\", "/",  "{",     "}",   "[",       "]",       ":",      ".",
                          "\n", "é",  "雪", "🌵",    "\\n", "\":\"",   "5",       "Z",      "ae",
                          "et", "ta", "65", "\\u00", "\"",  "\\ud83c", "\\uDF35", "\":1,\""};
  std::minstd_rand random;
  TokenTexts texts;
  for (u32 byte = 0; byte < 256; ++byte) texts.add(std::string(1, char(byte)));
  while (texts.size() < kTextTokens) {
    std::string text = random() % 2 ? " " : "";
    for (u32 count = 1 + random() % 5; count--;) text += pieces[random() % std::size(pieces)];
    // Drawn apart, since compilers differ in the order in which they work out arguments.
    size_t start = text.size() > 1 && random() % 5 == 0;
    texts.add(text.substr(start, random() % 2 ? 12 : 4));
  }
  texts.add("");
  texts.add("");
  std::unordered_map<std::string, u32> names{{"e", kSpecialToken}, {"t", kEndToken}};
  return std::make_shared<Vocabulary>(std::move(texts), names, 1 << 24);
}

inline std::vector<std::string> read_tables(const char* folder) {
  require(folder && std::filesystem::is_directory(folder), "MASKWRIGHT_TABLES names a folder from seeds.py");
  std::vector<std::filesystem::path> paths(std::filesystem::directory_iterator(folder), {});
  std::sort(paths.begin(), paths.end());
  std::vector<std::string> tables;
  for (auto& path : paths) {
    std::ifstream file(path, std::ios::binary);
    tables.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  require(!tables.empty(), "there are tables to read");
  return tables;
}

inline TokenBits mask_of(const Matcher& matcher) {
  TokenBits mask(matcher.vocabulary().words());
  matcher.fill(mask.data());
  return mask;
}

// Mostly single bytes, which move a walk through the grammar where long tokens stay in a string.
template <class Random>
std::optional<u32> pick_token(const TokenBits& mask, Random& random) {
  std::vector<u32> all, marks;
  for (u32 token = 0; token <= kEndToken; ++token) {
    if (!test_bit(mask.data(), token)) continue;
    all.push_back(token);
    if (token < 128 && std::string_view("\",:{}[]ae1\\").find(char(token)) != std::string_view::npos)
      marks.push_back(token);
  }
  if (all.empty()) return {};
  auto& pool = !marks.empty() && random() % 3 ? marks : all;
  return pool[random() % pool.size()];
}

}  // namespace mw::fuzz
