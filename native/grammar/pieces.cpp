#include "grammar/pieces.hpp"

namespace mw {
namespace {

// A class repeat whose counts span more than this is a head of its own. Its splits are then filtered from
// those of the uncounted class (masks/counted.hpp), where a joined head would walk the vocabulary again for
// each count. The bound is lower for letters, since far more tokens are made of them, and each walk is long.
constexpr u32 kMaxJoinedCount = 64, kMaxJoinedLetters = 15;
// A repeat of at most this many characters is too short to hold most tokens, however large its class.
constexpr u32 kMaxNarrowCount = 3;
constexpr ByteSet kSmallLetters = ByteSet::range('a', 'z');
// Leaves a quarter of the depth for the levels that joining and derivatives add.
constexpr u32 kMaxPieceDepth = kMaxTermDepth * 3 / 4;

// Front ends keep a rule only where it is recursive.
bool is_recursive_text(const Table& table) {
  auto has = [&](Op op) {
    return std::ranges::find(table.records(), op, &Record::op) != table.records().end();
  };
  return has(Op::Rule) && !has(Op::JsonString) && !has(Op::JsonObject) && !has(Op::Lexed);
}

class PieceBuilder {
 public:
  PieceBuilder(const Table& table, std::vector<Piece>& pieces, TermStore& terms)
      : table_(table), pieces_(pieces), terms_(terms), names_are_wide_(is_recursive_text(table)) {}

  Piece build(const Record& record) {
    Piece piece;
    operands_.clear();
    for (u32 index : record.children) {
      const Piece& child = pieces_[index];
      operands_.push_back(child.term);
      piece.size = plus(piece.size, child.size);
      piece.wide |= child.wide;
      piece.too_deep |= child.too_deep || (child.term && child.term->depth > kMaxPieceDepth);
    }
    // These have no form on the stack, so they must be terms.
    if (record.op == Op::Meet || record.op == Op::Look || record.op == Op::Scope) {
      if (piece.too_deep) too_deep();
      if (!regular()) malformed("an intersection or a lookaround holds something that is not regular");
      piece.term = boolean_term(record);
      piece.size = 1;
      piece.wide = takes_most_ascii(piece.term);
      return piece;
    }
    if (!regular() || piece.too_deep) return {.too_deep = piece.too_deep};
    Data data(record.data);
    switch (record.op) {
      case Op::Rule:
        return pieces_[record.children[0]];
      case Op::Chars:
        piece.term = terms_.chars(read_ranges(data, record.data.size() / 2, kMaxChar));
        break;
      case Op::Words:
        piece.term = terms_.words(read_words(data));
        break;
      case Op::Substrings:
        piece.term = terms_.substrings(table_.quoted_text(record));
        // It stands alone, so that its first split, which walks much of the vocabulary, serves every place.
        piece.wide = true;
        break;
      case Op::Multiple:
        piece.term = terms_.multiple(Multiple(data));
        break;
      case Op::Seq:
      case Op::Alt:
        if (operands_.size() == 1) return pieces_[record.children[0]];
        piece.term = record.op == Op::Seq ? terms_.cat(operands_) : terms_.alt(operands_);
        piece.atomic = false;
        break;
      case Op::Repeat: {
        u32 low = data.word(), high = data.word();
        piece.term = terms_.repeat(operands_[0], low, high);
        bool long_count =
            high != kUnbounded && high > low && piece.term->is_class_repeat() &&
            high - low > (piece.term->first.meets(kLetterLeads) ? kMaxJoinedLetters : kMaxJoinedCount);
        // Only the innermost wide loop is a head. A loop around it is matched on the stack, unless its rounds
        // run together: the stack would then hold every way to divide the text.
        bool is_name =
            names_are_wide_ && piece.term->is_class_repeat() && kSmallLetters.within(piece.term->first);
        bool wide_loop =
            !piece.wide &&
            (long_count || (high > kMaxNarrowCount && (is_name || takes_most_ascii(piece.term))));
        piece.atomic = (wide_loop || (piece.wide && high > 1 && runs_together(operands_[0]))) &&
                       piece.size <= Piece::kMaxHeadSize;
        piece.wide |= wide_loop;
        break;
      }
      case Op::NonEmpty: {
        const Term* body = closed_term(pieces_[record.children[0]]);
        if (!body->nullable) return pieces_[record.children[0]];
        piece.term = body->is_class_repeat() ? terms_.repeat(body->left, 1, body->max_count)
                                             : terms_.meet({body}, {terms_.empty});
        break;
      }
      default:
        return {};
    }
    return piece;
  }

 private:
  bool regular() const { return std::ranges::find(operands_, nullptr) == operands_.end(); }

  // Whether a round of a loop can be mere letters, and can both end and go on after them.
  bool runs_together(const Term* body) {
    if (body->open) return false;
    for (u32 left = std::clamp<u32>(body->chars, 1, Piece::kMaxHeadSize); left--;)
      body = terms_.derive(body, 'e');
    return body->nullable && body->first.has('e');
  }

  const Term* boolean_term(const Record& record) {
    Data data(record.data);
    if (record.op == Op::Scope) return terms_.scope(operands_[0]);
    if (record.op == Op::Look) {
      bool behind = data.word();
      return terms_.look(operands_[0], behind, data.word());
    }
    for (u32 index : record.children) closed_term(pieces_[index]);
    u32 positive = data.word();
    if (positive > operands_.size()) malformed("an intersection lacks operands");
    auto middle = operands_.begin() + positive;
    return terms_.meet({operands_.begin(), middle}, {middle, operands_.end()});
  }

  const Table& table_;
  std::vector<Piece>& pieces_;
  TermStore& terms_;
  // A programming language has names in many places, each with other marks around it, and its masks cross
  // from head to head cheaply (masks/readings.hpp).
  bool names_are_wide_;
  TermList operands_;
};

}  // namespace

std::vector<Word> read_words(Data data) {
  std::vector<Word> words;
  while (!data.done()) {
    Text text = data.text();
    words.push_back({text.data(), u32(text.size()), text_cost(text)});
  }
  return words;
}

std::vector<CharRange> read_ranges(Data& data, size_t count, u32 highest) {
  auto ends = data.take(count * 2);
  std::vector<CharRange> ranges;
  ranges.reserve(count);
  for (size_t i = 0; i < ends.size(); i += 2) {
    if (ends[i] > ends[i + 1] || ends[i + 1] > highest) malformed("a range is out of bounds");
    ranges.push_back({ends[i], ends[i + 1]});
  }
  std::ranges::sort(ranges, {}, &CharRange::first);
  size_t kept = 0;
  for (CharRange range : ranges) {
    if (kept && range.first <= ranges[kept - 1].last)
      ranges[kept - 1].last = std::max(ranges[kept - 1].last, range.last);
    else
      ranges[kept++] = range;
  }
  ranges.resize(kept);
  return ranges;
}

const Term* closed_term(const Piece& piece) {
  if (piece.too_deep) too_deep();
  if (!piece.term) malformed("a string's value or a key is not regular");
  if (piece.term->open) malformed("a lookaround is outside a scope");
  return piece.term;
}

// Depth first, so a record on a cycle meets a child that has no term yet, and is not regular.
std::vector<Piece> find_pieces(const Table& table, Work& work, TermStore& terms) {
  const auto& records = table.records();
  std::vector<Piece> pieces(records.size());
  std::vector<bool> entered(records.size());
  PieceBuilder builder(table, pieces, terms);
  std::vector<std::pair<u32, u32>> path{{u32(records.size() - 1), 0}};
  entered.back() = true;
  while (!path.empty()) {
    auto& [index, next] = path.back();
    const Record& record = records[index];
    if (next == record.children.size()) {
      work.spend(1 + record.data.size() / 16 + next / 4);
      pieces[index] = builder.build(record);
      path.pop_back();
    } else if (u32 child = record.children[next++]; !entered[child]) {
      entered[child] = true;
      path.emplace_back(child, 0);
    }
  }
  return pieces;
}

}  // namespace mw
