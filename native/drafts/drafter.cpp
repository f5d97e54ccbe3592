#include "drafts/drafter.hpp"

#include <cmath>

namespace mw::drafts {
namespace {

// More text than this at once is only added to the source, and not read for its structure.
constexpr u32 kMaxReadBytes = 1 << 15;
// An output starts as if it had had this many misses, all expected. Each draft's count fades by the second.
constexpr float kPriorMisses = 3, kFading = 0.93f;

}  // namespace

Drafter::Drafter(std::shared_ptr<const Vocabulary> vocabulary, std::span<const std::int64_t> prompt,
                 std::shared_ptr<Memory> memory)
    : vocabulary_(std::move(vocabulary)),
      source_(*vocabulary_, prompt),
      output_start_(source_.size()),
      habits_(std::move(memory)),
      trail_(output_start_, nullptr) {}

void Drafter::extend(std::span<const std::int64_t> tokens) {
  source_.truncate(output_start_);
  source_.add_tokens(*vocabulary_, tokens);
  output_start_ = source_.size();
  followed_.reset();
}

// A fork shares its steps with the original, so this seldom has to compare the histories.
bool Drafter::is_followed_by(const Matcher& matcher) const {
  if (!followed_ || followed_->num_steps() > matcher.num_steps()) return false;
  if (matcher.descends_from(*followed_)) return true;
  std::vector<Event> history = matcher.history();
  history.resize(followed_->num_steps());
  return matcher.has_program_of(*followed_) && history == followed_->history();
}

void Drafter::follow(const Matcher& matcher) try {
  // What was learnt before a rollback is not learnt twice.
  u32 learnt = followed_ ? followed_->num_steps() : 0;
  bool goes_on = is_followed_by(matcher);
  u32 steps = goes_on ? learnt : 0;
  Place place = goes_on ? followed_->place() : Place{matcher.place().automaton, nullptr};
  followed_.reset();
  if (!goes_on) {
    source_.truncate(output_start_);
    trail_ = Trail(output_start_, place.state = place.automaton->start());
    last_token_ = {};
  }
  Scene scene{*vocabulary_, *place.automaton, source_, habits_, trail_, place.state};
  WorkLimit limit;
  u32 stop = source_.size() + kMaxReadBytes;
  std::vector<Event> events = matcher.history(steps);
  if (goes_on && !events.empty()) judge_draft(events);
  for (const Event& event : events) {
    const u32* token = std::get_if<u32>(&event);
    last_token_ = token ? vocabulary_->texts()[*token] : "";
    std::string_view text = token ? last_token_ : std::get<std::string>(event);
    bool learns = ++steps > learnt;
    if (token && matcher.is_finished() && steps == matcher.num_steps()) {
      if (learns && scene.state && !trail_.is_in_text(*scene.state)) learn_mark(scene, kEdge);
    } else if (scene.state && !limit.is_reached() && source_.size() + text.size() < stop) {
      read(token, text, scene, learns);
    } else {
      scene.state = nullptr;
      for (char byte : text) source_.add(byte);
    }
  }
  source_.index();
  if (!scene.state) trail_ = Trail(source_.size(), matcher.place().state);
  if (place.automaton != matcher.place().automaton) trail_.gap_state = matcher.place().state;
  followed_ = matcher;
} catch (const LimitError&) {
  // Reading again from the start would meet the same limit at every step.
  source_.index();
  trail_ = Trail(source_.size(), matcher.place().state);
  followed_ = matcher;
}

void Drafter::judge_draft(const std::vector<Event>& events) {
  misses_ *= kFading;
  expected_misses_ *= kFading;
  float before = 1;
  for (size_t i = 0; i < std::min(events.size(), last_draft_.tokens.size()) && before > 0; ++i) {
    expected_misses_ += 1 - last_draft_.confidences[i] / before;
    bool is_right = events[i] == Event(last_draft_.tokens[i]);
    misses_ += !is_right;
    before = is_right ? last_draft_.confidences[i] : 0;
  }
  last_draft_ = {};
}

// The bytes' states only tell marks from content. A grammar that names or counts tokens may go elsewhere.
void Drafter::read(const u32* token, std::string_view text, Scene& scene, bool learns) {
  bool goes_by_id = token && (scene.state->wants_token || scene.state->capped);
  State* last = goes_by_id ? scene.automaton.step_token(scene.state, *token, text) : nullptr;
  if (token && text.empty()) text = {&kSpecial, 1};
  for (const char& byte : text) {
    std::optional<Mark> mark = trail_.mark_of(byte, *scene.state);
    if (mark && learns && !trail_.is_in_text(*scene.state)) learn_mark(scene, *mark);
    if (byte == '"' && trail_.quote) pass_key(scene, learns);
    bool is_last = last && &byte == &text.back();
    scene.advance(byte, is_last ? last : scene.automaton.step_bytes(scene.state, {&byte, 1}).first);
  }
}

Draft Drafter::draft(u32 max_tokens, float min_confidence) {
  Draft draft;
  if (!followed_ || followed_->is_finished()) return draft;
  struct Restorer {
    Source& source;
    u32 size;
    ~Restorer() { source.truncate(size); }
  } restorer{source_, source_.size()};
  Place place = followed_->place();
  Trail trail = trail_;
  Scene scene{*vocabulary_, *place.automaton, source_, habits_, trail, place.state};
  try {
    write_draft(scene, std::min(max_tokens, kMaxTokens), min_confidence, draft);
  } catch (const LimitError&) {
    // The model may well choose a cheaper way, and the tokens so far stand.
  }
  return draft;
}

void Drafter::write_draft(Scene& scene, u32 max_tokens, float min_confidence, Draft& draft) {
  Writer writer(scene, last_token_);
  Matcher ahead = *followed_;
  WorkLimit limit;
  std::vector<u32> word;
  last_draft_ = {};
  float surprise = (misses_ + kPriorMisses) / (expected_misses_ + kPriorMisses);
  for (u32 end = 0; draft.tokens.size() < max_tokens; word.clear()) {
    u32 word_end = split_word(*vocabulary_, writer, end, word);
    if (word_end == end) return;
    for (u32 token : word) {
      // A token that the grammar names is one byte of the writer's text, whatever its own text is.
      end = std::clamp(end + u32(vocabulary_->texts()[token].size()), end + 1, word_end);
      if (draft.tokens.size() == max_tokens) return;
      // A token that is too unsure to be drafted is judged all the same, or a low opinion could never mend.
      last_draft_.tokens.push_back(token);
      last_draft_.confidences.push_back(writer.confidence(end - 1));
      float confidence = std::pow(last_draft_.confidences.back(), surprise * surprise);
      if (confidence < min_confidence) return;
      if (limit.is_reached() || !ahead.accept(token) || ahead.is_finished()) return;
      draft.tokens.push_back(token);
      draft.confidences.push_back(confidence);
    }
  }
}

}  // namespace mw::drafts
