// Which mark comes next, and the gap before it: a model's layout.
//
// The mark is estimated first and the gap given the mark, since the line break before a closing brace says
// nothing of the gap before a comma. The priors describe JSON as most models write it, and hold only until
// the model's own habits have been seen once or twice.
#include "drafts/guesses.hpp"

namespace mw::drafts {
namespace {

constexpr float kMarkTrust = 2, kGapTrust = 0.6f;
// A less likely gap is not worth checking against the grammar.
constexpr float kLeastGapOdds = 0.015f;
constexpr u32 kLongestForcedGap = 80;

// The state where the grammar first lets a gap end, if it lets one begin.
State* after_least_gap(const Scene& scene, State* state) {
  for (u32 length = 0; state && length < kLongestForcedGap; ++length) {
    if (length && !state->first.within(kJsonSpaces)) break;
    state = scene.after(state, state->first.has(' ') ? ' ' : '\n');
  }
  return state;
}

// The prompt's tags that end free text here.
template <class Visit>
void each_tag(const Scene& scene, State* state, Visit visit) {
  for (u32 token : scene.source.tags()) {
    std::string_view text = scene.vocabulary.texts()[token];
    if (State* after = scene.after(state, text); after && !is_free_text(*after)) visit(text);
  }
}

// A bit for each mark that the grammar allows after the last one, with or without a gap.
u32 allowed_marks(const Scene& scene) {
  u32 marks = 0;
  State* start = scene.trail.gap_state;
  for (bool has_gap : {false, true}) {
    State* state = !has_gap ? start : is_free_text(*start) ? nullptr : after_least_gap(scene, start);
    if (!state) continue;
    marks |= u32(state->accepting) << kEdge | u32(state->wants_token) << kTag;
    if (is_free_text(*state)) {
      marks |= 1 << kPiece;
      each_tag(scene, state, [&](std::string_view) { marks |= 1 << kTag; });
      continue;
    }
    for (u32 mark = 0; mark < kPiece; ++mark) marks |= u32(state->first.has(u8(kMarkBytes[mark]))) << mark;
    // Without a gap, these bytes would only lengthen a piece.
    bool follows_piece = !has_gap && scene.trail.last == kPiece;
    if (!follows_piece && (state->first - kMarkSet - kJsonSpaces - ByteSet::of("<")).any())
      marks |= 1 << kPiece;
    marks |= u32(state->first.has('<')) << kTag;
  }
  return marks;
}

struct MarkChoice {
  Habit habit;
  Odds prior;
};

MarkChoice mark_choice(const Scene& scene, u32 allowed) {
  const Trail& trail = scene.trail;
  const Bracket& bracket = trail.bracket();
  bool may_end_object = bracket.mark == kOpenBrace && allowed >> kCloseBrace & 1;
  MissingKeys missing = may_end_object ? missing_keys(scene, *trail.gap_state) : MissingKeys{};
  u64 progress = may_end_object ? context_of(missing.any_ahead, missing.any_skipped, missing.any_mentioned)
                                : context_of(bracket.commas, trail.last);
  u64 broad = context_of('m', allowed, bracket.mark, opens(trail.last), progress);
  // Which keys follow which is shared. How long a key's array is, or whether it is null, belongs to a value.
  u64 key = bracket.mark == kOpenBrace ? bracket.key_context : trail.enclosing().key_context;
  MarkChoice choice{{broad, context_of(broad, key), may_end_object}, {}};
  choice.prior = {1, 1, 2, 1, 0.5f, 0.3f, 0.7f, 0.7f, 0.7f, 0.7f, 1, 1.2f};
  if (may_end_object) choice.prior[kComma] = missing.any_ahead ? 1 : 0.15f;
  if (opens(trail.last)) choice.prior[kCloseBrace] = choice.prior[kCloseBracket] = 0.1f;
  float sum = 0;
  for (u32 mark = 0; mark < kOutcomes; ++mark) sum += choice.prior[mark] *= float(allowed >> mark & 1);
  for (float& odds : choice.prior) odds /= sum;
  return choice;
}

// A bracket's first gap sets the style of its other gaps, and the enclosing bracket's that of the first.
Gap style_of(const Trail& trail) {
  return opens(trail.last) ? trail.enclosing().first_gap : trail.bracket().first_gap;
}

Habit gap_habit(const Trail& trail, Mark mark) {
  // After a value, the gap does not depend on the value's type.
  Mark last = trail.last == kQuote || closes(trail.last) ? kPiece : trail.last;
  bool starts_value = opens(mark) || mark == kQuote || mark == kPiece;
  u64 broad = context_of('g', last, starts_value ? kPiece : mark, trail.bracket().mark, style_of(trail),
                         opens(last) ? context_of(trail.depth == 1, trail.first) : 0);
  return {broad, context_of(broad, mark, std::min(trail.depth, 3u))};
}

Odds gap_prior(const Trail& trail, Mark mark) {
  Gap style = style_of(trail), likely = kNoGap, second = kSpace;
  bool has_lines = style >= kLine && style < kOtherGap;
  if (closes(mark)) {
    if (has_lines && !opens(trail.last)) likely = kLine;
  } else if (opens(trail.last)) {
    bool is_document = trail.depth == 1 && trail.first == kOpenBrace;
    if (has_lines || is_document) likely = has_lines ? style : Gap(kLine + 2);
    second = likely == kNoGap ? kSpace : kNoGap;
  } else if (trail.last == kComma || trail.last == kColon) {
    likely = has_lines && trail.last == kComma ? style : kSpace;
    second = kNoGap;
  } else if (trail.last != kEdge && mark != kEdge && (trail.last == kTag || mark == kTag)) {
    likely = kLine;
  } else if (trail.last != kEdge && mark == kPiece) {
    likely = kSpace;
    second = kLineAsBefore;
  }
  Odds prior;
  prior.fill(0.1f / kOutcomes);
  prior[likely] += 0.8f;
  prior[second] += 0.1f;
  return prior;
}

// `text` is what is left of the gap.
void add_mark(const Scene& scene, Mark mark, std::string text, float weight, Guesses& guesses) {
  State* state = scene.after(scene.state, text);
  if (!state) return;
  if (mark < kPiece) {
    if (state->first.has(u8(kMarkBytes[mark]))) guesses.add(text + kMarkBytes[mark], weight);
  } else if (mark == kPiece) {
    if ((state->first - kMarkSet - kJsonSpaces).any() && !(text.empty() && scene.trail.in_piece))
      guesses.add(text, weight, Guess::Then::Piece);
  } else if (mark == kEdge) {
    if (state->accepting) guesses.add(text, weight, Guess::Then::End);
  } else if (state->wants_token) {
    u32 token = kNever;
    for (const Item& item : state->items)
      if (item.head->tokens) token = std::min(token, item.head->tokens->example);
    guesses.add(text, weight, Guess::Then::Token, token);
  } else if (is_free_text(*state)) {
    each_tag(scene, state, [&](std::string_view tag) { guesses.add(text + std::string(tag), weight); });
  } else if (state->first.has('<')) {
    guesses.add(text + '<', weight);
  }
}

}  // namespace

void guess_marks(const Scene& scene, float total, Guesses& guesses) {
  const Trail& trail = scene.trail;
  u32 allowed = allowed_marks(scene);
  if (!allowed) return;
  MarkChoice choice = mark_choice(scene, allowed);
  Odds marks = scene.habits.estimate(choice.prior, choice.habit, kMarkTrust);
  std::string_view written = scene.source.text().substr(trail.gap_start);
  std::string text;
  size_t first = guesses.list.size();
  for (u32 index = 0; index < kOutcomes; ++index) {
    if (!(allowed >> index & 1)) continue;
    Mark mark = Mark(index);
    Odds gaps = scene.habits.estimate(gap_prior(trail, mark), gap_habit(trail, mark), kGapTrust);
    // The grammar or the output may have ruled out every likely gap.
    for (size_t before = guesses.list.size(); bool is_likely : {true, false}) {
      for (u32 gap = kNoGap; gap < kOtherGap; ++gap) {
        if ((gaps[gap] >= kLeastGapOdds) != is_likely) continue;
        text.clear();
        trail.write_gap(Gap(gap), scene.source, text);
        if (text.starts_with(written))
          add_mark(scene, mark, text.substr(written.size()), marks[mark] * gaps[gap], guesses);
      }
      if (guesses.list.size() > before) break;
    }
  }
  guesses.share(first, total);
}

// Only free choices are counted, so that a grammar with a fixed layout teaches nothing about the model.
void learn_mark(Scene& scene, Mark mark) {
  const Trail& trail = scene.trail;
  u32 allowed = allowed_marks(scene);
  if (std::popcount(allowed) > 1 && allowed >> mark & 1)
    scene.habits.count(mark_choice(scene, allowed).habit, mark);
  const ByteSet& first = trail.gap_state->first;
  if (first.meets(kJsonSpaces) && first.count() > 1)
    scene.habits.count(gap_habit(trail, mark), trail.gap_so_far(scene.source));
}

}  // namespace mw::drafts
