// Values, copied from the prompt or from earlier in the output.
//
// Once a value has begun, each place where its text has stood before votes for how it goes on, or that it
// ends. That is prompt lookup (Saxena, 2023), but it knows where the value began, so one token is enough to
// match. Before a value has begun, the guess is a number or a name in the question that no value has used.
//
// Nothing here is learnt, so nothing of one request's values reaches another. The chances are rounded
// frequencies from the recordings of benchmarks/drafts.py.
#include "drafts/guesses.hpp"

namespace mw::drafts {
namespace {

constexpr u32 kLongestWord = 24, kMaxStarts = 4, kNearBytes = 28;
// A repeat of this length is hardly by chance.
constexpr u32 kLongRepeat = 16;

// The end of the word at `at`, with the one space or mark that may come before it.
u32 word_end(const Source& source, u32 at) {
  u32 end = at + 1;
  while (end < at + kLongestWord && is_alnum(source[end])) ++end;
  return end;
}

// The chance that text goes on as at an earlier place, if only its last `length` bytes stood there.
float trust_in_repeat(u32 length) {
  constexpr std::array kByFourBytes{0.05f, 0.1f, 0.2f, 0.35f, 0.55f, 0.7f, 0.8f, 0.85f, 0.9f, 0.93f, 0.95f};
  return kByFourBytes[std::min<size_t>(length / 4, kByFourBytes.size() - 1)];
}

// The chance that a value ends at `at`, if it has been copied from `start` on.
float chance_of_end(const Source& source, const Trail& trail, u32 start, u32 at) {
  char last = source[at - 1], next = source[at], then = source[at + 1];
  if (next == kSpecial || next == '\n' || next == trail.quote) return 0.97f;
  if (is_alnum(next)) return is_digit(last) && !is_digit(next) ? 0.7f : 0.02f;
  if (!trail.quote) return (next == '.' || next == '_') && is_alnum(then) ? 0.05f : 0.97f;
  if (next != ' ' && is_alnum(then)) return next == '\'' ? 0.6f : 0.1f;
  if (next == '\'' || next == ')') return 0.9f;
  if (at - start >= 40) return next == '.' ? 0.5f : 0.1f;
  if (next == ',') return is_upper(source[at + 2]) || is_digit(source[at + 2]) ? 0.4f : 0.9f;
  if (next != ' ') return next == ':' ? 0.4f : 0.9f;
  if (!is_alnum(last)) return 0.1f;
  u32 word = at;
  while (word > start && is_alnum(source[word - 1])) --word;
  bool is_name = is_upper(source[word]);
  if (is_upper(then)) return is_name ? 0.1f : 0.4f;
  if (is_name) return 0.85f;
  // In many languages the short words are those that join phrases.
  bool is_next_short = word_end(source, at) - at <= 4, is_last_short = at - word <= 3 && is_letter(last);
  return is_last_short ? 0.2f : is_next_short ? 0.8f : 0.5f;
}

// The chance that a value of the right type starts at `at`: a number, a name or a quotation.
float chance_of_start(const Source& source, u32 at, bool is_quoted) {
  char before = source[at - 1];
  if (is_alnum(before) || !is_alnum(source[at])) return 0;
  bool is_joined = is_alnum(source[at - 2]);
  if (is_digit(source[at]))
    return is_joined && before != ' ' && before != '-' ? 0 : is_quoted ? 0.08f : 0.75f;
  if (!is_quoted) return 0;
  if (before == '\'' || before == '"') return is_joined ? 0 : 0.5f;
  bool begins_sentence = before != ' ' || !(is_joined || source[at - 2] == ',');
  if (begins_sentence || !is_upper(source[at]) || !is_alnum(source[at + 1])) return 0;
  u32 word = at - 1;
  while (is_alnum(source[word - 1])) --word;
  bool follows_name = is_upper(source[word]) && source[word - 1] == ' ' && is_alnum(source[word - 2]);
  return follows_name ? 0 : 0.4f;
}

// Values mostly come in the question's order, and near the words of their key. Returns how much of `most`
// the guesses weigh.
float guess_starts(const Scene& scene, float most, Guesses& guesses) {
  const Source& source = scene.source;
  const Trail& trail = scene.trail;
  std::string_view key = source.text().substr(trail.key.start, trail.key.size);
  size_t first = guesses.list.size();
  u32 size = u32(source.question().size());
  float rank = 1, best = 0;
  for (u32 i = 0; i < size && guesses.list.size() < first + kMaxStarts; ++i) {
    u32 offset = (trail.copied_up_to + i) % size, at = source.question_start() + offset;
    if (trail.copied[offset] || !scene.state->first.has(u8(source[at]))) continue;
    float chance = chance_of_start(source, at, trail.quote);
    if (chance == 0) continue;
    u32 end = word_end(source, at);
    if (is_digit(source[at]))
      for (end = at; is_digit(source[end]);) ++end;
    u32 from = offset - std::min(offset, kNearBytes);
    float nearness = mention(key, source.question().substr(from, end - at + offset - from + kNearBytes / 2));
    guesses.add(source.text().substr(at, end - at), chance * rank * (1 + 8 * nearness));
    best = std::max(best, chance);
    rank *= 0.3f;
  }
  guesses.share(first, most * best);
  return most * best;
}

// What one earlier place says of the current piece.
struct Vote {
  float trust;   // that the piece goes on, or ends, as it does there
  float weight;  // against other places
  float end;     // the chance that it says to end
};

// `is_prose` is for free text outside quotes, which has no start to match and no end to guess.
Vote vote_of(const Source& source, const Trail& trail, Repeat repeat, bool is_prose) {
  auto [at, length] = repeat;
  u32 size = trail.piece_size(source), matched = std::min(size, Source::kLongestRepeat);
  u32 start = at - std::min(matched, length);
  bool is_whole = size && !is_prose && length >= matched && (size > matched || !is_alnum(source[start - 1]));
  bool is_stopped = source[at] == kSpecial || source[at] == trail.quote;
  float end = is_stopped ? 1 : size == 0 || is_prose ? 0 : chance_of_end(source, trail, start, at);
  // A long passage goes on as it did, whatever its pieces.
  if (length >= size + kLongRepeat && !trail.quote) {
    float trust = trust_in_repeat(length);
    return {is_whole ? std::max(trust, 0.9f) : trust, 20 * trust * trust * trust, float(is_stopped)};
  }
  if (!is_whole) {
    float trust = trust_in_repeat(length);
    return {trust, trust * trust * trust, trail.quote && !is_stopped ? std::min(end, 0.3f) : end};
  }
  // In a program, many names begin with the same letter.
  if (!trail.quote && size < 3 && is_letter(source[start])) return {0.25f, 0.05f, end};
  if (source.is_in_question(start)) {
    u32 offset = start - source.question_start();
    float weight = trail.copied[offset] ? 1.f : offset >= trail.copied_up_to ? 6.f : 4.f;
    if (source[start] != source[trail.piece_start]) weight /= 2;
    return {0.93f, weight * (2 - float(offset) / float(source.question().size())), end};
  }
  // After the same marks the earlier text was a value too, so its own end is the evidence. After a longer
  // repeat it was the same key's.
  if (trail.quote && length >= size + 3) return {0.9f, length >= size + 6 ? 6.f : 1.f, float(is_stopped)};
  // Elsewhere, words joined like this are mostly the names of keys.
  if (trail.quote && source[at] == '_') return {0.6f, 0.1f, 0.8f};
  return size >= 3 ? Vote{0.8f, 0.4f, end} : Vote{0.4f, 0.05f, end};
}

// The chance that a value ends here if it is no copy. Made-up values are mostly one or two words.
float chance_of_own_end(const Source& source, const Trail& trail) {
  if (!trail.quote) return 0.75f;
  return is_alnum(source[source.size() - 1]) && trail.piece_size(source) < 16 ? 0.55f : 0.1f;
}

}  // namespace

float guess_copies(const Scene& scene, Guesses& guesses) {
  const Source& source = scene.source;
  u32 size = scene.trail.piece_size(source);
  bool is_prose = !scene.trail.quote && is_free_text(*scene.state);
  std::vector<Repeat> repeats;
  source.find_repeats(size, repeats);
  size_t first = guesses.list.size();
  float weights = 0, ends = 0, trust = 0;
  for (Repeat repeat : repeats) {
    u32 at = repeat.end;
    if (size == 0 && (source[at] == kSpecial || !scene.state->first.has(u8(source[at])))) continue;
    Vote vote = vote_of(source, scene.trail, repeat, is_prose);
    if (vote.end < 1)
      guesses.add(source.text().substr(at, word_end(source, at) - at), vote.weight * (1 - vote.end));
    weights += vote.weight;
    ends += vote.weight * vote.end;
    trust = std::max(trust, vote.trust);
  }
  float end = weights > 0 ? trust * ends / weights : 0, rest = 1 - trust;
  guesses.share(first, trust - end);
  if (!is_prose && size == 0) {
    // Where a name may stand as well, a number from the question is far less likely.
    if (scene.trail.quote || !takes_any_name(scene.state->first)) rest -= guess_starts(scene, rest, guesses);
  } else if (!is_prose) {
    float own_end = rest * chance_of_own_end(source, scene.trail);
    end += own_end;
    rest -= own_end;
  }
  guesses.doubt += rest;
  return end;
}

float guess_passage(const Scene& scene, Guesses& guesses) {
  std::vector<Repeat> repeats;
  scene.source.find_repeats(0, repeats);
  auto longest = std::ranges::max_element(repeats, {}, &Repeat::length);
  if (longest == repeats.end() || longest->length < kLongRepeat) return 0;
  const Source& source = scene.source;
  u32 end = longest->end;
  while (is_space(source[end]) && end < longest->end + kLongestWord) ++end;
  if (source[end] == kSpecial) return 0;
  float trust = trust_in_repeat(longest->length);
  guesses.add(source.text().substr(longest->end, end + 1 - longest->end), trust);
  return trust;
}

}  // namespace mw::drafts
