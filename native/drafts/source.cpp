#include "drafts/source.hpp"

namespace mw::drafts {
namespace {

constexpr u32 kIndexedBytes = 4, kMaxRepeats = 24, kMaxTags = 8;
// Of a longer prompt only the end is kept, which bounds a request's index at about 2 MB.
constexpr size_t kMaxPromptTokens = 1 << 16;
// A word too short for the index is looked for this far back.
constexpr u32 kScannedBytes = 4096;
// Less is taken for a role's name or a cue such as "Answer:".
constexpr size_t kShortestQuestion = 16;
// Words that agree this far count as one, which covers most inflections.
constexpr size_t kStemBytes = 5;

}  // namespace

Source::Source(const Vocabulary& vocabulary, std::span<const std::int64_t> prompt) {
  add_tokens(vocabulary, prompt);
  newest_.resize(std::bit_ceil(std::clamp<size_t>(text_.size(), 1 << 10, 1 << 16)));
  index();
  find_question();
}

void Source::add_tokens(const Vocabulary& vocabulary, std::span<const std::int64_t> tokens) {
  for (std::int64_t token : tokens.last(std::min(tokens.size(), kMaxPromptTokens))) {
    std::string_view text = u64(token) < vocabulary.size() ? vocabulary.texts()[u32(token)] : "";
    text_ += text.empty() ? std::string_view(&kSpecial, 1) : text;
    if (is_tag(text) && tags_.size() < kMaxTags && !std::ranges::count(tags_, token))
      tags_.push_back(u32(token));
  }
  // No copy runs on from here into the output.
  text_ += kSpecial;
}

u32 Source::bucket_at(u32 end) const {
  u32 bytes;
  std::memcpy(&bytes, text_.data() + end - kIndexedBytes, sizeof bytes);
  return (bytes | 0x20202020) * 0x9E3779B1 >> 16 & u32(newest_.size() - 1);
}

void Source::index() {
  for (u32 end = u32(earlier_.size()); end < size(); ++end)
    earlier_.push_back(end < kIndexedBytes ? 0 : std::exchange(newest_[bucket_at(end)], end));
}

void Source::truncate(u32 size) {
  for (; earlier_.size() > size; earlier_.pop_back())
    if (u32 end = u32(earlier_.size() - 1); end >= kIndexedBytes) newest_[bucket_at(end)] = earlier_.back();
  text_.resize(size);
}

u32 Source::repeat_length(u32 end) const {
  u32 length = 0, most = std::min(end, kLongestRepeat);
  while (length < most && folded(text_[end - 1 - length]) == folded(text_[size() - 1 - length])) ++length;
  return length;
}

void Source::find_repeats(u32 word, std::vector<Repeat>& found) const {
  found.clear();
  u32 end = size() < kIndexedBytes ? 0 : newest_[bucket_at(size())];
  for (u32 tries = 2 * kMaxRepeats; end && tries && found.size() < kMaxRepeats; end = earlier_[end], --tries)
    if (u32 length = repeat_length(end); length >= kIndexedBytes) found.push_back({end, length});
  if (word == 0 || word >= kIndexedBytes) return;
  char first = folded(text_[size() - word]);
  u32 stop = size() - std::min(size(), kScannedBytes);
  for (u32 start = size() - word; start-- > stop && found.size() < 2 * kMaxRepeats;) {
    if (folded(text_[start]) != first || is_alnum((*this)[size_t(start) - 1])) continue;
    if (u32 length = repeat_length(start + word); length >= word && length < kIndexedBytes)
      found.push_back({start + word, length});
  }
}

void Source::find_question() {
  std::string_view before = text_, message;
  while (!before.empty() && message.size() < kShortestQuestion) {
    size_t start = before.rfind(kSpecial) + 1;
    message = before.substr(start);
    before = before.substr(0, start ? start - 1 : 0);
  }
  message.remove_prefix(message.size() - std::min<size_t>(message.size(), kMaxQuestionBytes));
  if (message.size() > kShortestQuestion)
    if (size_t gap = message.rfind("\n\n", message.size() - kShortestQuestion); gap != message.npos)
      message.remove_prefix(gap + 2);
  question_start_ = message.empty() ? 0 : u32(message.data() - text_.data());
  for (char byte : message) question_ += folded(byte);
}

float mention(std::string_view name, std::string_view text) {
  u32 words = 0, found = 0;
  std::string stem;
  for (size_t start = 0, end; start < name.size(); start = end) {
    end = start + 1;
    if (!is_alnum(name[start])) continue;
    while (end < name.size() && is_alnum(name[end]) && !(is_lower(name[end - 1]) && is_upper(name[end])))
      ++end;
    stem.clear();
    for (char byte : name.substr(start, std::min(end - start, kStemBytes))) stem += folded(byte);
    auto is_word_at = [&](size_t at) {
      size_t after = at + stem.size();
      bool is_whole = stem.size() > 3 || after == text.size() || !is_alnum(text[after]);
      return is_whole && (at == 0 || !is_alnum(text[at - 1]));
    };
    size_t at = text.find(stem);
    while (at != text.npos && !is_word_at(at)) at = text.find(stem, at + 1);
    ++words;
    found += at != text.npos;
  }
  return words ? float(found) / float(words) : 0;
}

}  // namespace mw::drafts
