// Writes the likeliest text after an output, a little at a time, and says how sure it is of each byte.
//
// Where the grammar allows one byte, that is the text. Elsewhere the writer gathers guesses (guesses.hpp) and
// follows them byte by byte, always with the heaviest share. So guesses that begin alike support each other,
// and a byte's chance is its share of the weight. Every byte is checked against the automaton, which costs a
// look-up, or a new state that the real output is likely to need as well.
#pragma once

#include "drafts/guesses.hpp"

namespace mw::drafts {

// A grammar's steps can be dear, and drafts must not slow the batch that they are meant to speed up.
class WorkLimit {
 public:
  bool is_reached() const { return work_of_thread - start_ > kMaxWork; }

 private:
  static constexpr u64 kMaxWork = 50'000;

  u64 start_ = work_of_thread;
};

class Writer {
 public:
  // It changes the scene's trail, and adds to its source. `last_token` is the text of the output's last.
  Writer(const Scene& scene, std::string_view last_token)
      : scene_(scene), start_(scene.source.size()), last_token_(last_token) {}

  // Writes on as far as is needed. Nothing if the writer has no guess for that byte.
  std::optional<char> byte_at(u32 index);
  std::string_view text() const { return scene_.source.text().substr(start_); }
  // Whether the text ends before a word that the writer has no guess for. A number does not count.
  bool lacks_word() const {
    const ByteSet& next = scene_.state->first;
    return is_done_ && is_piece_next_ && (takes_any_name(next) || !next.meets(kDigits));
  }
  // The chance that the text is right up to this byte.
  float confidence(u32 index) const { return written_[index].confidence; }
  // The token that a kSpecial byte stands for.
  u32 token_at(u32 index) const { return written_[index].token; }

 private:
  struct Byte {
    float confidence;
    u32 token;
  };

  bool write_more();
  void gather();
  void discount_merges();
  bool follow_guesses();
  bool finish(const Guess& guess);
  void write(char byte, State* next, u32 token = 0);

  Scene scene_;
  u32 start_;
  std::string_view last_token_;
  Guesses guesses_;
  std::vector<Byte> written_;
  float confidence_ = 1;
  bool is_piece_next_ = false, is_done_ = false;
  WorkLimit limit_;
};

}  // namespace mw::drafts
