// Which of the grammar's own words comes next: a declared key, a tool's name, a keyword or an enum's value.
//
// Keys are read from the automaton's frame, which lists those that an object still lacks. Models mostly keep
// their declared order, and the habits learn where this one does not, in general and for each object. Other
// words are found by trying the few bytes that each state allows. Which of them was chosen is a value, so
// that is never remembered: the question and this output are the only evidence.
#include "drafts/guesses.hpp"

namespace mw::drafts {
namespace {

constexpr float kKeyTrust = 2;
// Of an object with more keys, only so many of those nearest to the last one are weighed.
constexpr size_t kMaxKeys = 24;
constexpr u32 kMaxWords = 32, kMaxWordBytes = 64, kMaxWordSteps = 400;
// In a programming language each step makes a new state, and one of many keywords is a poor guess.
constexpr u32 kMaxKeywordSteps = 24;
constexpr ByteSet kNameBytes = kLower | kUpper | kDigits | ByteSet::of("_-.");

bool is_key_head(const Head& head) { return head.term && head.term->tagged && head.in_string(); }

void append_utf8(Text chars, std::string& text) {
  for (u32 c : chars) {
    text += char(lead_byte(c));
    for (u32 left = utf8_size(c) - 1; left--;) text += char(0x80 | (c >> 6 * left & 0x3F));
  }
}

u64 name_context(const Collection& collection, u32 member) {
  u64 context = context_of(collection.members.size());
  for (const Member* each : {&collection.members.front(), &collection.members[member]})
    for (u32 c : each->name.text().first(std::min(each->name.size, kMaxWordBytes)))
      context = context_of(context, c);
  return context;
}

// The members of `words`: first those after the last key in their declared order, then those passed over.
std::vector<u32> in_likely_order(std::span<const Word> words, u32 next_member) {
  std::vector<u32> members;
  for (const Word& word : words) members.push_back(word.tag);
  auto kept = members.begin() + std::ptrdiff_t(std::min(members.size(), kMaxKeys));
  std::ranges::partial_sort(members, kept, {}, [=](u32 member) { return member - next_member; });
  members.erase(kept, members.end());
  return members;
}

std::span<const Word> missing_words(const Frame& frame) {
  for (const Frame::Key& key : frame.keys)
    if (key.head->term->tagged) return key.head->term->words();
  return {};
}

// The frame of an object that some item of `state` has at that phase. With a union there are several, in an
// order that differs between processes, so the choice goes by the node's rank.
template <class Filter>
std::pair<const Item*, const Frame*> object_at(const State& state, Edge::Phase phase, Filter is_wanted) {
  std::pair<const Item*, const Frame*> found;
  u32 rank = kNever;
  for (const Item& item : state.items) {
    if (!is_wanted(*item.head)) continue;
    for (const Edge& edge : item.stack->edges) {
      if (!edge.frame || edge.phase() != phase || edge.node->rank >= rank) continue;
      rank = edge.node->rank;
      found = {&item, edge.frame};
    }
  }
  return found;
}

struct KeyChoice {
  u32 member;
  Habit habit;
  float prior;
};

std::vector<KeyChoice> key_choices(const Scene& scene, const Frame& frame) {
  const Bracket& bracket = scene.trail.bracket();
  std::vector<KeyChoice> choices;
  std::string name;
  u32 required_before = 0;
  for (u32 member : in_likely_order(missing_words(frame), bracket.next_member)) {
    const Member& declared = frame.collection->members[member];
    name.clear();
    append_utf8(declared.name.text(), name);
    bool is_mentioned = !declared.required && mention(name, scene.source.question()) >= 0.5f;
    bool is_skipped = member < bracket.next_member;
    size_t place = std::min<size_t>(choices.size(), 2);
    float prior = declared.required && !required_before ? 0.8f : place == 0 ? 0.55f : 0.3f / float(place);
    if (is_skipped && !declared.required) prior /= 2;
    if (is_mentioned) prior += (1 - prior) / 4;
    u64 broad = context_of('k', place, declared.required, required_before > 0, is_skipped, is_mentioned);
    u64 narrow = context_of('k', bracket.key_context, name_context(*frame.collection, member), is_mentioned);
    choices.push_back({member, {broad, narrow}, prior});
    required_before += declared.required;
  }
  return choices;
}

// A depth-first search for the words that a state can go on with.
class WordSearch {
 public:
  WordSearch(const Scene& scene, Guesses& guesses)
      : scene_(scene),
        guesses_(guesses),
        word_(scene.source.text().substr(scene.source.size() - scene.trail.piece_size(scene.source))),
        written_(word_.size()),
        is_program_(scene.automaton.graph().suits_descent && !scene.trail.quote) {}

  // Returns whether every word was found.
  bool search(State* state) {
    ByteSet bytes = state->first - ByteSet::of("\\") - ByteSet::range(0, 0x1F);
    bool is_quoted = scene_.trail.quote, has_word = false;
    if (!is_quoted) {
      bytes -= kMarkSet | kJsonSpaces;
      bool may_end = !word_.empty() && (state->accepting || state->first.meets(kMarkSet | kJsonSpaces));
      if ((has_word = may_end && word_.size() > written_)) add();
      // What could follow without a gap is the next word, or a constant number's needless zeros.
      if (may_end && (!is_alnum(word_.back()) || is_program_)) return has_word || !bytes.meets(kNameBytes);
      if (may_end)
        bytes = bytes & (is_letter(word_.back())         ? kNameBytes
                         : word_.find('.') == word_.npos ? kDigits
                                                         : ByteSet{});
    }
    if (takes_any_name(bytes) || word_.size() >= kMaxWordBytes) return has_word;
    bool is_whole = (bytes & kDigits).count() < 9;
    if (!is_whole) bytes -= kDigits | ByteSet::of("+-.");
    // Where a grammar ignores case, as SQL's does, one spelling is enough.
    bool wants_lower = !word_.empty() && is_lower(word_.back());
    (bytes & (wants_lower ? kLower : kUpper)).each([&](u8 byte) {
      bytes -= ByteSet::range(byte ^ 0x20, byte ^ 0x20);
    });
    bytes.each([&](u8 byte) {
      if (++steps_ > (is_program_ ? kMaxKeywordSteps : kMaxWordSteps) || words_ >= kMaxWords)
        return void(is_whole = false);
      State* next = scene_.after(state, char(byte));
      if (!next) return;
      word_ += char(byte);
      if (is_quoted && (char(byte) == scene_.trail.quote || is_free_text(*next)))
        add();
      else
        is_whole &= !is_free_text(*next) && search(next);
      word_.pop_back();
    });
    return is_whole;
  }

 private:
  void add() {
    float share = mention(word_, scene_.source.question());
    float weight = (word_.starts_with("null") ? 0.3f : word_ == "false" ? 0.6f : 1) + 12 * share * share;
    guesses_.add(std::string_view(word_).substr(written_), weight);
    ++words_;
  }

  const Scene& scene_;
  Guesses& guesses_;
  std::string word_;
  size_t written_;
  bool is_program_;
  u32 steps_ = 0, words_ = 0;
};

}  // namespace

MissingKeys missing_keys(const Scene& scene, const State& state) {
  MissingKeys missing;
  const Frame* frame = object_at(state, Edge::kKeys, [](const Head&) { return true; }).second;
  if (!frame) return missing;
  u32 next_member = scene.trail.bracket().next_member;
  std::string name;
  for (u32 member : in_likely_order(missing_words(*frame), next_member)) {
    (member < next_member ? missing.any_skipped : missing.any_ahead) = true;
    name.clear();
    append_utf8(frame->collection->members[member].name.text(), name);
    missing.any_mentioned = missing.any_mentioned || mention(name, scene.source.question()) >= 0.5f;
  }
  return missing;
}

bool guess_keys(const Scene& scene, Guesses& guesses) {
  auto [item, frame] = object_at(*scene.state, Edge::kAfterKey, is_key_head);
  if (!item) return false;
  const Term& left = *item->head->term;
  size_t first = guesses.list.size();
  std::string text;
  auto add = [&](const Word& word, float weight) {
    text.clear();
    append_utf8(word.text().subspan(left.passed_chars), text);
    guesses.add(text + '"', weight);
  };
  if (left.words().size() > 1)
    for (const KeyChoice& choice : key_choices(scene, *frame))
      if (auto word = std::ranges::find(left.words(), choice.member, &Word::tag); word != left.words().end())
        add(*word, scene.habits.estimate({1 - choice.prior, choice.prior}, choice.habit, kKeyTrust)[1]);
  if (guesses.list.size() == first) add(left.words().front(), 1);
  guesses.share(first, 1);
  return true;
}

void pass_key(Scene& scene, bool learns) {
  Bracket& bracket = scene.trail.bracket();
  auto is_whole_key = [](const Head& head) { return is_key_head(head) && head.term->nullable; };
  auto [item, frame] = object_at(*scene.state, Edge::kAfterKey, is_whole_key);
  if (!item) {
    if (scene.trail.is_key && bracket.mark == kOpenBrace) bracket.key_context = 0;
    return;
  }
  u32 member = item->head->term->words().front().tag;
  if (learns && missing_words(*frame).size() > 1)
    for (const KeyChoice& choice : key_choices(scene, *frame))
      scene.habits.count(choice.habit, choice.member == member);
  bracket.key_context = name_context(*frame->collection, member);
  bracket.next_member = member + 1;
}

bool guess_words(const Scene& scene, Guesses& guesses) {
  size_t first = guesses.list.size();
  bool is_whole = WordSearch(scene, guesses).search(scene.state);
  // Once a keyword has begun, it is likely even where something else could follow.
  guesses.share(first, is_whole ? 1 : scene.trail.piece_size(scene.source) ? 0.5f : 0.05f);
  return is_whole;
}

}  // namespace mw::drafts
