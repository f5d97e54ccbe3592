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

constexpr u32 kLongestWord = 24;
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
  return length < 8 ? 0.1f : length < 16 ? 0.3f : length < 32 ? 0.6f : 0.85f;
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

// The end of the number, the name or the quotation at `at`, or 0 if no likely value starts there.
u32 value_end(const Source& source, u32 at, bool is_quoted, float& weight) {
  char before = source[at - 1];
  if (is_alnum(before) || !is_alnum(source[at])) return 0;
  if (is_digit(source[at])) {
    if ((before == '.' || before == ',' || before == '^') && is_alnum(source[at - 2])) return 0;
    weight = is_quoted ? 0.3f : 1;
    return at + 1;
  }
  bool is_quotation = (before == '\'' || before == '"') && !is_alnum(source[at - 2]);
  bool follows_name = before == ' ' && [&] {
    u32 word = at - 1;
    while (is_alnum(source[word - 1])) --word;
    return is_upper(source[word]) && source[word - 1] == ' ' && is_alnum(source[word - 2]);
  }();
  bool begins_sentence = before != ' ' || !(is_alnum(source[at - 2]) || source[at - 2] == ',');
  bool is_name = is_upper(source[at]) && is_alnum(source[at + 1]) && !begins_sentence && !follows_name;
  weight = is_quotation ? 1.5f : 1;
  return is_quotation || is_name ? word_end(source, at) : 0;
}

// Values mostly come in the question's order.
void guess_starts(const Scene& scene, float total, Guesses& guesses) {
  const Source& source = scene.source;
  const Trail& trail = scene.trail;
  size_t first = guesses.list.size();
  u32 size = u32(source.question().size());
  float rank = 1;
  for (u32 i = 0; i < size && guesses.list.size() < first + 4; ++i) {
    u32 offset = (trail.copied_up_to + i) % size, at = source.question_start() + offset;
    if (trail.copied[offset] || !scene.state->first.has(u8(source[at]))) continue;
    float weight = 0;
    u32 end = value_end(source, at, trail.quote, weight);
    if (!end) continue;
    while (is_digit(source[end])) ++end;
    guesses.add(source.text().substr(at, end - at), weight * rank);
    rank *= 0.3f;
  }
  guesses.share(first, total);
}

}  // namespace

float guess_copies(const Scene& scene, Guesses& guesses) {
  const Source& source = scene.source;
  const Trail& trail = scene.trail;
  u32 size = trail.piece_size(source), matched = std::min(size, Source::kLongestRepeat);
  bool is_prose = !trail.quote && is_free_text(*scene.state);
  std::vector<Repeat> repeats;
  source.find_repeats(size, repeats);
  size_t first = guesses.list.size();
  float votes = 0, ends = 0, trust = 0;
  for (auto [at, length] : repeats) {
    u32 start = at - std::min(matched, length);
    bool is_whole =
        size && length >= matched && (size > matched || !is_alnum(source[start - 1])) && !is_prose;
    float own_trust = !is_whole                                   ? trust_in_repeat(length)
                      : size >= 3 || source.is_in_question(start) ? 0.93f
                                                                  : 0.5f;
    float vote = own_trust * own_trust * own_trust;
    if (is_whole) vote *= (source.is_in_question(start) ? 4 : 1) * (length >= size + 6 ? 6 : 1);
    if (is_whole && source.is_in_question(start) && trail.copied[start - source.question_start()]) vote /= 4;
    if (size == 0 && (source[at] == kSpecial || !scene.state->first.has(u8(source[at])))) continue;
    bool is_stopped = source[at] == kSpecial || source[at] == trail.quote;
    // Where the earlier place was a value too, its own end is the evidence.
    bool was_value = trail.quote && is_whole && length > size;
    float end = is_stopped                           ? 1
                : size == 0 || is_prose || was_value ? 0
                                                     : chance_of_end(source, trail, start, at);
    if (!is_whole && trail.quote && !is_stopped) end = std::min(end, 0.3f);
    if (end < 1) guesses.add(source.text().substr(at, word_end(source, at) - at), vote * (1 - end));
    votes += vote;
    ends += vote * end;
    trust = std::max(trust, own_trust);
  }
  float chance_of_end = votes ? trust * ends / votes : 0;
  guesses.share(first, trust - chance_of_end);
  float rest = 1 - trust;
  if (size == 0 && !is_prose) {
    float share = trail.quote ? 0.35f : 0.7f;
    size_t before = guesses.list.size();
    guess_starts(scene, rest * share, guesses);
    if (guesses.list.size() > before) rest *= 1 - share;
  } else if (!is_prose) {
    // Made-up values are mostly one or two words.
    float share = !trail.quote                           ? 0.75f
                  : !is_alnum(source[source.size() - 1]) ? 0.1f
                  : size < 16                            ? 0.55f
                                                         : 0.1f;
    chance_of_end += rest * share;
    rest *= 1 - share;
  }
  guesses.doubt += rest;
  return chance_of_end;
}

void guess_passage(const Scene& scene, Guesses& guesses) {
  std::vector<Repeat> repeats;
  scene.source.find_repeats(0, repeats);
  auto longest = std::ranges::max_element(repeats, {}, &Repeat::length);
  if (longest == repeats.end() || longest->length < kLongRepeat) return;
  const Source& source = scene.source;
  u32 end = longest->end;
  while (is_space(source[end]) && end < longest->end + kLongestWord) ++end;
  if (source[end] == kSpecial) return;
  float trust = trust_in_repeat(longest->length);
  guesses.add(source.text().substr(longest->end, end + 1 - longest->end), trust);
}

}  // namespace mw::drafts
