#include "masks/splitter.hpp"

#include <deque>

#include "masks/counted.hpp"
#include "masks/shapes.hpp"
#include "masks/stretches.hpp"
#include "masks/sweep.hpp"

namespace mw {
namespace {

// These constants choose between ways to the same mask, so they affect only time and memory.

// Where this many tokens leave the head at one node, the split notes the node as a fork, rather than copy a
// large part of the vocabulary's trie into its tails.
constexpr u32 kForkWeight = 700;
// A head that can end at most bytes leaves several tails for each token. Past this many, the split is marked
// as tangled and keeps none, which bounds its size; the mask walks that head instead.
constexpr size_t kMaxTails = 20'000;
// A list is applied a token at a time and bits a row at a time, so only a short list is the quicker.
constexpr size_t kMaxListedInside = 512;
// A slice takes a search of the term and several passes over a row of bits. A subtree with fewer tokens, or a
// class with fewer lead bytes, is left to the walk, which has little to do there.
constexpr u32 kMinSlicedWeight = 48;
constexpr u32 kMinStretchClass = 5;

// Grades and shapes take longer to make than one split, so they wait until a grammar's splits have cost about
// as much. The sanitizer build hardly waits, so that its small vocabularies reach them.
constexpr u64 kWorkBeforeGrades = kAssertions ? 50 : 3'000, kWorkBeforeShapes = 6 * kWorkBeforeGrades;
// A walk gives way to a sweep once it has visited too many nodes that a sweep would spare: a few, one for
// each so many of the trie's, and one for each so many tokens that the walk has behind it.
constexpr u32 kMinSpared = 32, kNodesPerSpared = 100, kTokensPerSpared = 8, kTokensPerFolded = 48;

constexpr ByteSet kAllBytes = ByteSet::range(0, 255);

class Splitter {
 public:
  Splitter(const SplitRequest& request, const Vocabulary& vocabulary, TermStore& terms, Heads& heads)
      : request_(request), trie_(request.trie), vocabulary_(vocabulary), terms_(terms), heads_(heads) {}

  SharedSplit compute() {
    const TrieNode& anchor = trie_[request_.node];
    // The token index speaks of a token's first byte and of all the rest, so a slice can begin only after one
    // byte of a whole token.
    sliceable_ = &trie_ == &vocabulary_.trie() && anchor.depth <= 1;
    u64 work_before = heads_.work().total();
    take_scattered_tokens();
    if (sliceable_ && request_.node == Trie::kRoot) {
      sort_all_tokens();
    } else {
      bool is_after_char = anchor.depth == 1 && trie_.label(request_.node) < 0x80;
      descend(request_.node, request_.head, is_after_char ? slice(request_.node, request_.head) : nullptr,
              false);
    }
    vocabulary_.count_walk(visited_);
    heads_.work().note(visited_ / kNodesPerStep + tails_.size() / 8);
    heads_.split_work += heads_.work().total() - work_before;
    if (tests_) heads_.split_work_by_kinds[tests_->key()].steps += heads_.work().total() - work_before;
    for (const Slice& slice : slices_)
      if (slice.starts.any()) add_slice(slice);
    if (split_->inside.size() > kMaxListedInside) bits_.resize(vocabulary_.words());
    if (!bits_.empty()) {
      for (u32 token : std::exchange(split_->inside, {})) set_bit(bits_.data(), token);
      if (auto few = list_if_few(bits_, kMaxListedInside))
        split_->inside = std::move(*few);
      else
        split_->inside_bits = vocabulary_.cache().share(std::move(bits_));
    }
    split_->inside.shrink_to_fit();
    if (!split_->tangled && !tails_.empty())
      split_->tails = vocabulary_.cache().share(vocabulary_.texts(), tails_);
    return std::move(split_);
  }

 private:
  // The tokens that begin with one of `starts`, which all lead to `term`, and go on with its stretch. They
  // are found by bit operations, so the walk skips each subtree that holds no other live token.
  struct Slice {
    const Term* term;
    Stretch stretch;
    ByteSet starts;
    u64 must_walk;  // a summary of the bytes that can take a token out of the stretch alive
    // Where the head has had no chance to end yet, a token must also hold one of these for that.
    u64 must_walk_before_exit;
    bool exits_anywhere;  // so a token that is too long for the stretch may still live
  };

  // For a head that takes words, walks the tokens at which it is likely to end in a small trie of their own:
  // in a JSON string those with a quote or a backslash, and elsewhere those with white space. The main walk
  // then has no need to search for them.
  void take_scattered_tokens() {
    Head* head = request_.head;
    if (!sliceable_ || request_.node != Trie::kRoot ||
        (head->first & kLetterLeads).count() < kMinStretchClass)
      return;
    bool is_bare = head->encoding == Encoding::Utf8;
    if (is_bare ? !request_.follow.meets(kJsonSpaces)
                : !head->in_string() || !request_.follow.within(kJsonMarks | kJsonSpaces))
      return;
    const Trie& trie = is_bare ? vocabulary_.spaced_trie() : vocabulary_.quoted_trie();
    SplitRequest request{trie, Trie::kRoot, head, request_.follow};
    Splitter scattered(request, vocabulary_, terms_, heads_);
    scattered.may_fork_ = false;
    scattered.descend(Trie::kRoot, head, nullptr, false);
    split_ = std::move(scattered.split_);
    tails_ = std::move(scattered.tails_);
    visited_ = scattered.visited_;
    done_ = is_bare ? kJsonSpaces : kQuoteAndBackslash;
  }

  // From the vocabulary's root, where there are shortcuts that find all the plain tokens inside the head at
  // once. After one of those, the walk is only for the tokens with a byte that is escaped, or that may follow
  // the head.
  void sort_all_tokens() {
    Head* head = request_.head;
    unplain_ = (head->encoding == Encoding::Utf8 ? request_.follow : kQuoteAndBackslash) - done_;
    unplain_summary_ = summary_of(unplain_);
    std::optional<PlainInside> inside = inside_from_experience();
    if (!inside) {
      size_t listed = split_->inside.size(), tails = tails_.size();
      bool was_tangled = split_->tangled;
      may_give_way_ = true;
      descend(Trie::kRoot, head, nullptr, false);
      if (!gave_way_) return;
      may_give_way_ = gave_way_ = false;
      split_->inside.resize(listed);
      split_->forks.clear();
      split_->tangled = was_tangled;
      tails_.resize(tails);
      slices_.clear();
      if (tests()) heads_.split_work_by_kinds[tests_->key()].needed_sweep = true;
      if (!(inside = inside_by_grades(head, vocabulary_, terms_, heads_))) inside = inside_by_sweep();
    }
    if (inside) {
      bits_ = std::move(inside->bits);
      split_->farthest = std::max(split_->farthest, inside->farthest);
      sliceable_ = false;
    }
    descend(Trie::kRoot, head, nullptr, inside.has_value());
  }

  // Nothing unless heads like this one have been slow to walk.
  std::optional<PlainInside> inside_from_experience() {
    Head* head = request_.head;
    const Term* term = head->term;
    if (heads_.split_work < kWorkBeforeGrades || head->scan() || term->is_class_repeat() || term->universal ||
        (term->first & kLetterLeads).count() < kMinStretchClass)
      return {};
    Heads::SplitWork spent{heads_.split_work};
    if (tests()) spent = heads_.split_work_by_kinds[tests_->key()];
    std::optional<PlainInside> inside;
    if (spent.needed_sweep || spent.steps >= kWorkBeforeGrades)
      inside = inside_by_grades(head, vocabulary_, terms_, heads_);
    if (!inside && tests_ && tests_->has_count() && spent.steps >= kWorkBeforeShapes)
      inside = inside_by_shapes(head, *tests_, vocabulary_, heads_);
    return !inside && spent.needed_sweep ? inside_by_sweep() : inside;
  }

  std::optional<PlainInside> inside_by_sweep() {
    if (!tests_) return {};
    Sweep sweep(*tests_, vocabulary_, heads_.work());
    return sweep.run(request_.head, heads_) ? std::optional(sweep.inside()) : std::nullopt;
  }

  // For a node one byte into the vocabulary's trie. Null if its subtree is better walked.
  const Slice* slice(u32 node, const Head* head) {
    if (!sliceable_ || trie_[node].weight < kMinSlicedWeight) return nullptr;
    const Term* term = heads_.term_after_char(head);
    if (!term) return nullptr;
    auto found = std::ranges::find(slices_, term, &Slice::term);
    Slice& slice = found != slices_.end() ? *found : slices_.emplace_back(make_slice(term));
    if (slice.stretch.length < 2 || slice.stretch.leads.count() < kMinStretchClass) return nullptr;
    slice.starts.add(trie_.label(node));
    return &slice;
  }

  // A token that leaves the stretch can live on only by a byte that the term takes, by a quote or an escape,
  // or by a byte that follows the head.
  Slice make_slice(const Term* term) {
    bool json = request_.head->encoding != Encoding::Utf8;
    Stretch stretch = find_stretch(terms_, term, json ? kLeadBytes - kEscapedInJson : kLeadBytes,
                                   vocabulary_.longest_token());
    ByteSet follow = request_.follow & stretch.follow, must_walk = stretch.beyond;
    u64 before_exit = ~u64(0);
    if (json) {
      must_walk = (must_walk - kEscapedInJson) | kQuoteAndBackslash;
    } else if (follow.meets(stretch.leads)) {
      // What follows may take over anywhere in the stretch, and go on with any byte.
      must_walk = kLeadBytes;
      before_exit = summary_of(((stretch.beyond - stretch.leads) | follow) - done_);
    } else {
      must_walk |= follow;
    }
    bool exits_anywhere = !json && follow.meets(stretch.leads) && stretch.length != kUnbounded;
    return {term, stretch, {}, summary_of(must_walk - stretch.leads - done_), before_exit, exits_anywhere};
  }

  // The tokens of a class depend on no head, so they are cached too, as a split under a key of their own
  // kind.
  template <class Find>
  SharedSplit class_tokens(const ByteSet& leads, const ByteSet& starts, Find find) {
    Hash key = Hash{}.with(kUnbounded, kUnbounded);
    for (size_t i = 0; i < leads.words.size(); ++i) key = key.with(leads.words[i]).with(starts.words[i]);
    return vocabulary_.cache().find_or_make(key, [&] {
      auto made = std::make_shared<Split>();
      made->inside_bits = std::make_shared<TokenBits>(find());
      return made;
    });
  }

  // Adds the tokens that start rightly, go on only with the stretch's class, and are short enough for it.
  void add_slice(const Slice& slice) {
    const TokenIndex& index = vocabulary_.index();
    SharedSplit of_class = class_tokens(slice.stretch.leads, slice.starts, [&] {
      TokenBits bits = index.starting_with(slice.starts);
      SharedSplit continuing =
          class_tokens(slice.stretch.leads, {}, [&] { return index.continuing_with(slice.stretch.leads); });
      keep_bits(bits.data(), continuing->inside_bits->data(), bits.size());
      return bits;
    });
    TokenBits bits = *of_class->inside_bits;
    index.keep_at_most(plus(slice.stretch.length, 1), bits);
    // Under a node one byte in, these bits include that byte's own token, of which the head took nothing.
    // That is harmless: whoever walked to the node has allowed the token already.
    if (bits_.empty())
      bits_ = std::move(bits);
    else
      add_bits(bits_.data(), bits.data(), bits.size());
    constexpr u32 kUnfinishedCharAndQuote = 4;
    split_->farthest = std::max(split_->farthest, plus(slice.stretch.farthest, kUnfinishedCharAndQuote));
  }

  // Whether the slice has every live token under `node`: no byte there leaves the stretch alive, and a token
  // that is longer than the stretch is either dead or absent.
  bool is_decided(u32 node, const Slice& slice, bool has_exit) const {
    u64 below = trie_[node].below;
    bool may_exit = has_exit || below & slice.must_walk_before_exit;
    if (below & slice.must_walk && may_exit) return false;
    return (slice.stretch.exact && !(slice.exits_anywhere && may_exit)) ||
           u32(trie_[node].depth + trie_[node].height) <= slice.stretch.length + 1;
  }

  // Whether the tokens below this node leave tails here. They do if the head can end here, unless they are so
  // many that the node is noted as a fork instead. Ending at the first node is not the split's concern: the
  // heads that follow are in the state already.
  bool exits_at(u32 index, Head* head, const ByteSet& follow) {
    if (!head->accepting || index == request_.node) return false;
    const TrieNode& node = trie_[index];
    if (node.weight < kForkWeight || !may_fork_) return true;
    u32 leaving = trie_.weight_by(node, follow - head->first);
    if (leaving >= kForkWeight) split_->forks.push_back(index);
    return leaving < kForkWeight;
  }

  bool is_sweep_quicker(const TrieNode& node) {
    auto outweighs = [&](const CharTree& tree, u32 share) {
      return spared_ > kMinSpared + tree.nodes().size() / kNodesPerSpared + node.first_tail / share;
    };
    if (outweighs(vocabulary_.char_tree(false), kTokensPerSpared)) return true;
    return outweighs(vocabulary_.char_tree(true), kTokensPerFolded) && tests() && tests()->folds();
  }

  const std::optional<CharTests>& tests() {
    if (!std::exchange(has_tests_, true)) tests_ = CharTests::of(request_.head);
    return tests_;
  }

  // Walks the tokens below a node, where `head` is the one after the bytes that lead to it. `slice` is set
  // while those bytes are all in its stretch, and `is_plain` while a shortcut of sort_all_tokens() speaks for
  // them.
  //
  // A token that the head takes whole is inside, and needs no tail. So the places where the head could have
  // ended are only noted on the way down, in `exits_`, and become tails where the head dies.
  void descend(u32 index, Head* head, const Slice* slice, bool is_plain) {
    const TrieNode& node = trie_[index];
    bool is_spared = may_give_way_ && exits_.empty() && !(node.below & unplain_summary_);
    if (is_spared && spared_ > kMinSpared && is_sweep_quicker(node)) gave_way_ = true;
    ByteSet follow =
        head->accepting && head->boundary() ? request_.follow & head->boundary()->next : request_.follow;
    bool exits = exits_at(index, head, follow);
    ByteSet wanted = !exits_.empty() ? kAllBytes : exits ? head->first | follow : head->first;
    if (node.depth > 0 || head->in_string()) wanted -= done_;
    trie_.each_child(node, wanted, [&](u32 child, u8 byte) {
      if (gave_way_) return;
      ++visited_;
      spared_ += is_spared;
      const Slice* within =
          slice && (slice->stretch.leads.has(byte) || is_continuation(byte)) ? slice : nullptr;
      bool exit_here = exits && follow.has(byte);
      if (within && is_decided(child, *within, exit_here || !exits_.empty())) return;
      bool still_plain = is_plain && !(head->encoding == Encoding::Utf8 ? exit_here : unplain_.has(byte));
      if (still_plain && !(trie_[child].below & unplain_summary_)) return;
      if (exit_here) exits_.push_back(node.depth);
      Head* next = heads_.step(head, byte);
      if (next == heads_.dead) {
        add_tails(trie_[child]);
      } else {
        for (Tail tail : trie_.own(trie_[child])) split_->inside.push_back(tail.token);
        if (trie_[child].own) split_->farthest = std::max(split_->farthest, next->cost);
        if (node.depth == 0 && trie_[child].child_count) within = this->slice(child, next);
        bool is_sliced = node.depth == 0 && within && is_decided(child, *within, false);
        if (trie_[child].child_count && !is_sliced) descend(child, next, within, still_plain);
      }
      if (exit_here) exits_.pop_back();
    });
  }

  // The head has died at `node`: each token under it leaves one tail for each place where the head could have
  // ended.
  void add_tails(const TrieNode& node) {
    split_->tangled |= tails_.size() + exits_.size() * node.weight > kMaxTails;
    if (split_->tangled) return;
    for (u32 depth : exits_)
      for (Tail tail : trie_.subtree(node)) tails_.push_back({tail.token, tail.offset + depth});
  }

  const SplitRequest& request_;
  const Trie& trie_;
  const Vocabulary& vocabulary_;
  TermStore& terms_;
  Heads& heads_;
  std::shared_ptr<Split> split_ = std::make_shared<Split>();
  TokenBits bits_;  // tokens inside, beside those that `split_` lists
  std::deque<Slice> slices_;
  std::vector<u32> exits_;  // the depths on the current path at which the head can end
  std::vector<Tail> tails_;
  ByteSet done_;  // the tokens that hold one of these bytes, but for a leading space, are sorted already
  ByteSet unplain_;
  u64 unplain_summary_ = 0, visited_ = 0, spared_ = 0;
  std::optional<CharTests> tests_;
  bool has_tests_ = false, sliceable_ = false, may_give_way_ = false, gave_way_ = false;
  bool may_fork_ = true;  // a fork can name only a node of the trie that the caller asked about
};

}  // namespace

TokenBits plain_tokens(const Vocabulary& vocabulary, bool json) {
  ByteSet leads = json ? kLeadBytes - kEscapedInJson : kLeadBytes;
  TokenBits bits = vocabulary.index().continuing_with(leads);
  keep_bits(bits.data(), vocabulary.index().starting_with(leads).data(), bits.size());
  return bits;
}

SharedSplit compute_split(const SplitRequest& request, const Vocabulary& vocabulary, TermStore& terms,
                          Heads& heads) {
  if (SharedSplit counted = count_split(request, vocabulary, terms, heads)) return counted;
  return Splitter(request, vocabulary, terms, heads).compute();
}

}  // namespace mw
