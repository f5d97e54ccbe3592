// The second pass over a table: a node for each record that the root reaches and that no head has absorbed.
#include "grammar/nodes.hpp"

#include <numeric>

#include "grammar/pieces.hpp"
#include "lexer/lexed.hpp"
#include "vocabulary/vocabulary.hpp"

namespace mw {
namespace {

using NodeKind = GrammarNode::Kind;

// Rules that only name each other may form a cycle. Giving up on a longer chain only costs speed.
constexpr int kMaxRuleHops = 8;

std::string to_utf8(Text text) {
  std::string bytes;
  for (u32 c : text) {
    if (!is_char(c)) throw GrammarError("a token's name is not valid Unicode");
    bytes += utf8_of(c);
  }
  return bytes;
}

class NodeBuilder {
 public:
  NodeBuilder(const Table& table, const Vocabulary* vocabulary, Arena& arena, Work& work, TermStore& terms,
              Heads& heads)
      : table_(table),
        records_(table.records()),
        vocabulary_(vocabulary),
        arena_(arena),
        work_(work),
        terms_(terms),
        heads_(heads),
        pieces_(find_pieces(table, work, terms)),
        node_of_(records_.size()) {}

  NodeGraph build() {
    graph_.root = node_for(u32(records_.size() - 1));
    while (!pending_.empty()) {
      u32 index = pending_.back();
      pending_.pop_back();
      fill(*node_of_[index], records_[index]);
    }
    if (!lexical_.empty())
      nodes_ = rewrite_lexed(nodes_, {table_, pieces_, lexical_, arena_, work_, terms_, heads_}, graph_);
    bool is_recursive = analyse_nodes(nodes_, graph_.has_non_empty, work_, heads_);
    auto needs_stack = [](const GrammarNode* node) {
      return node->collection || node->kind == NodeKind::Cap;
    };
    graph_.suits_descent = (is_recursive || !lexical_.empty()) && std::ranges::none_of(nodes_, needs_stack);
    return graph_;
  }

 private:
  GrammarNode* make() {
    work_.spend();
    return nodes_.emplace_back(arena_.make<GrammarNode>());
  }

  void set_head(GrammarNode& node, Head* head) {
    node.kind = NodeKind::Head;
    node.head = head;
    node.cost = head->cost;
  }

  GrammarNode* head_node(const Term* term) {
    GrammarNode* node = make();
    set_head(*node, heads_.start(term, Encoding::Utf8));
    return node;
  }

  // A node is made blank and filled in later, from `pending_`. So cycles and deep grammars need no recursion.
  GrammarNode* node_for(u32 index) {
    if (node_of_[index]) return node_of_[index];
    if (pieces_[index].is_head()) return node_of_[index] = head_node(closed_term(pieces_[index]));
    pending_.push_back(index);
    return node_of_[index] = make();
  }

  void set_children(GrammarNode& node, NodeKind kind, const std::vector<GrammarNode*>& children) {
    node.kind = kind;
    node.children = arena_.copy(children);
    if (kind == NodeKind::Seq) node.suffix_costs = arena_.array<u32>(children.size() + 1);
  }

  // The children of a sequence or an alternation, with each group of small regular items joined into one
  // head. In a sequence a group is of neighbours. In an alternation order does not matter, so it goes on past
  // the items that cannot be joined.
  std::vector<GrammarNode*> joined_children(const Record& record) {
    std::vector<GrammarNode*> children;
    std::vector<u32> group;
    u32 group_size = 0;
    auto end_group = [&] {
      if (group.size() > 1) {
        TermList items;
        for (u32 index : group) items.push_back(closed_term(pieces_[index]));
        children.push_back(head_node(record.op == Op::Seq ? terms_.cat(items) : terms_.alt(items)));
      } else if (!group.empty()) {
        children.push_back(node_for(group[0]));
      }
      group.clear();
      group_size = 0;
    };
    auto is_letters = [&](u32 index) {
      const Term* term = pieces_[index].term;
      return term->first.meets(ByteSet::of("eE")) && !term->is_word_list();
    };
    for (u32 index : record.children) {
      const Piece& piece = pieces_[index];
      // A wide loop stands alone as a rule. But in [A-Z][^.]*, a head for the first class would end inside
      // most tokens that it takes. So the loop is joined to a class of letters before it, for which e and E
      // stand.
      if (record.op == Op::Seq && piece.wide && piece.is_head() && !group.empty() &&
          is_letters(group.back())) {
        std::vector<u32> letters(std::find_if_not(group.rbegin(), group.rend(), is_letters).base(),
                                 group.end());
        group.resize(group.size() - letters.size());
        end_group();
        group = std::move(letters);
        group.push_back(index);
        end_group();
        continue;
      }
      if (piece.joinable() ? group_size + piece.size > Piece::kMaxHeadSize : record.op == Op::Seq)
        end_group();
      if (piece.joinable()) {
        group.push_back(index);
        group_size += piece.size;
      } else {
        children.push_back(node_for(index));
      }
    }
    end_group();
    return children;
  }

  GrammarNode* make(NodeKind kind, const std::vector<GrammarNode*>& children) {
    GrammarNode* node = make();
    set_children(*node, kind, children);
    return node;
  }

  // Rewrites (C | X)* as C* (X C*)*, where C is regular and takes most characters, and X is the rest. As
  // written, each character of free text would end a head and go through the stack; rewritten, the text stays
  // inside the head C*. Returns false, and leaves the node alone, if the loop is not of that form.
  bool fill_text_loop(GrammarNode& node, u32 body) {
    if (node.min_count > 1 || node.max_count != kUnbounded) return false;
    for (int hops = 0; hops < kMaxRuleHops && records_[body].op == Op::Rule; ++hops)
      body = records_[body].children[0];
    if (records_[body].op != Op::Alt || pieces_[body].is_head()) return false;
    auto items = records_[body].children;
    work_.spend(items.size() / 8);
    auto is_text = [&](u32 item) { return pieces_[item].joinable() && !pieces_[item].term->nullable; };
    TermList texts;
    for (u32 item : items)
      if (is_text(item)) texts.push_back(closed_term(pieces_[item]));
    const Term* text = terms_.alt(texts);
    if (!takes_most_ascii(text)) return false;
    std::vector<GrammarNode*> others;
    for (u32 item : items)
      if (!is_text(item)) others.push_back(node_for(item));
    GrammarNode* any_text = head_node(terms_.repeat(text, 0, kUnbounded));
    GrammarNode* other = make(NodeKind::Seq, {make(NodeKind::Alt, others), any_text});
    GrammarNode* first = node.min_count
                             ? make(NodeKind::Alt, {head_node(terms_.repeat(text, 1, kUnbounded)), other})
                             : any_text;
    GrammarNode* rest = make(NodeKind::Repeat, {other});
    rest->max_count = kUnbounded;
    set_children(node, NodeKind::Seq, {first, rest});
    return true;
  }

  void fill(GrammarNode& node, const Record& record) {
    Data data(record.data);
    auto wrap = [&](NodeKind kind, size_t child = 0) {
      set_children(node, kind, {node_for(record.children[child])});
    };
    switch (record.op) {
      case Op::Seq:
        return set_children(node, NodeKind::Seq, joined_children(record));
      case Op::Alt:
        return set_children(node, NodeKind::Alt, joined_children(record));
      case Op::Rule:
        return wrap(NodeKind::Alt);
      case Op::IfSpecial:
        return wrap(NodeKind::Alt, vocabulary_ && vocabulary_->special_token(to_utf8(data.text())) ? 0 : 1);
      case Op::NonEmpty:
        graph_.has_non_empty = true;
        return wrap(NodeKind::NonEmpty);
      case Op::Label:
        node.tag = data.word();
        return wrap(NodeKind::Label);
      case Op::Repeat:
        node.min_count = data.word();
        node.max_count = data.word();
        if (node.min_count <= node.max_count && !fill_text_loop(node, record.children[0]))
          wrap(NodeKind::Repeat);
        return;
      case Op::JsonString: {
        Encoding encoding = data.word() ? Encoding::PlainJson : Encoding::Json;
        return set_head(node, heads_.start(term_of(record, 0), encoding));
      }
      case Op::TokenCap: {
        const Term* body = term_of(record, 0);
        if (!body->nullable) malformed("a token cap holds a text without its prefixes");
        node.max_tokens = data.take(2)[1];
        set_head(node, heads_.start(node.max_tokens ? body : terms_.empty, Encoding::Utf8));
        node.kind = NodeKind::Cap;
        return;
      }
      case Op::Lexed:
      case Op::Spaced:
      case Op::LineEnd:
      case Op::Block: {
        std::vector<GrammarNode*> children;
        for (u32 child : record.children) children.push_back(node_for(child));
        set_children(node, NodeKind::Alt, children);
        [[fallthrough]];
      }
      case Op::Lexeme:
        lexical_[&node] = &record;
        return;
      case Op::Token:
        return set_head(node, token_head(data));
      case Op::JsonObject:
      case Op::DistinctArray:
        return fill_collection(node, record);
      default:
        malformed("a record is not regular");
    }
  }

  const Term* term_of(const Record& record, size_t child) {
    return closed_term(pieces_[record.children[child]]);
  }

  Head* token_head(Data data) {
    bool negated = data.word();
    std::vector<CharRange> ids = read_ranges(data, data.word(), kUnbounded);
    std::vector<Word> names = read_words(data);
    TokenChoice* choice = arena_.make<TokenChoice>();
    if (!vocabulary_) return heads_.token(choice);
    work_.spend(vocabulary_->size() / 256);
    auto bits = arena_.array<u32>(vocabulary_->words());
    choice->bits = bits;
    if (!ids.empty() && ids.back().last >= vocabulary_->size())
      throw GrammarError("the grammar refers to token " + std::to_string(ids.back().last) +
                         ", but the vocabulary has " + std::to_string(vocabulary_->size()) + " tokens");
    for (auto [first, last] : ids)
      for (u32 id = first; id <= last; ++id) set_bit(bits.data(), id);
    for (const Word& name : names) {
      auto token = vocabulary_->token_named(to_utf8(name.text()));
      if (!token && negated) continue;
      if (!token)
        throw GrammarError("the grammar refers to the token " + to_utf8(name.text()) +
                           ", which the vocabulary lacks; put it in quotes to mean its text");
      set_bit(bits.data(), *token);
    }
    if (negated)
      for (size_t i = 0; i < bits.size(); ++i) bits[i] = ~bits[i] & vocabulary_->text_tokens()[i];
    auto word = std::ranges::find_if(bits, [](u32 value) { return value != 0; });
    if (word == bits.end()) return heads_.dead;
    choice->example = u32(word - bits.begin()) * 32 + std::countr_zero(*word);
    graph_.example_tokens.push_back(choice->example);
    return heads_.token(choice);
  }

  void read_members(Collection& object, const Record& record, Data& data) {
    u32 count = data.word();
    if (count > record.children.size() - kObjectMarks || (record.children.size() - kObjectMarks - count) % 2)
      malformed("an object lacks values");
    object.members = arena_.array<Member>(count);
    for (u32 i = 0; i < count; ++i) {
      Member& member = object.members[i];
      u32 flags = data.word();
      member.required = flags & 1;
      member.ordered = flags & 2;
      member.implies = data.text();
      Text name = data.text();
      if (object.has_bare_keys && name.empty()) malformed("a key is the empty text");
      member.name = {name.data(), u32(name.size()), text_cost(name), i};
      // No output can hold a name with a lone surrogate, so its value is a blank node, which matches nothing.
      member.value =
          std::ranges::all_of(name, is_char) ? node_for(record.children[kObjectMarks + i]) : make();
      if (std::ranges::any_of(member.implies, [&](u32 other) { return other >= count; }))
        malformed("a member implies one that does not exist");
      object.has_implications |= !member.implies.empty();
      object.tracks_members |= !member.ordered || !member.implies.empty();
    }
    if (object.has_implications && (object.min_size > 0 || object.max_size != kUnbounded))
      malformed("an object has both implications and a size limit");
  }

  // Fills in `by_name`. Returns the members' names as a term, to be taken out of the undeclared keys.
  const Term* sort_names(Collection& object) {
    object.by_name = arena_.array<u32>(object.members.size());
    std::iota(object.by_name.begin(), object.by_name.end(), 0);
    auto name = [&](u32 index) { return object.members[index].name.text(); };
    std::ranges::sort(object.by_name, std::ranges::lexicographical_compare, name);
    if (std::ranges::adjacent_find(object.by_name, std::ranges::equal, name) != object.by_name.end())
      malformed("an object has two members of one name");
    if (object.regions.empty()) return terms_.nothing;
    std::vector<Word> names;
    Hash hash;
    for (u32 index : object.by_name) {
      if (!std::ranges::all_of(name(index), is_char)) continue;
      names.push_back(object.members[index].name);
      hash = hash.with(name(index).size());
      for (u32 c : name(index)) hash = hash.with(c);
    }
    return terms_.words(arena_.copy(names), hash);
  }

  // The regions of a distinct array: for each kind of item, its strings and then its other items.
  std::vector<Region> read_items(Collection& array, const Record& record, Data& data, Encoding encoding) {
    std::vector<Region> regions;
    std::vector<Quota> quotas;
    u32 needed = 0;
    for (size_t i = kArrayMarks; i < record.children.size(); i += 3) {
      regions.push_back({term_of(record, i), nullptr, encoding, 0, 0});
      regions.push_back({term_of(record, i + 1), nullptr, Encoding::Utf8, 0, 0});
      if (i + 2 < record.children.size() && term_of(record, i + 2) != regions.back().keys)
        regions.back().compact = term_of(record, i + 2);
      quotas.push_back(quotas.empty() ? Quota{0, kUnbounded} : Quota{data.word(), data.word()});
      needed = plus(needed, quotas.back().low);
    }
    if (quotas.size() > 1) array.quotas = arena_.copy(quotas);
    array.min_size = std::max(array.min_size, needed);
    return regions;
  }

  void fill_collection(GrammarNode& node, const Record& record) {
    Data data(record.data);
    Collection& collection = arena_.array<Collection>(1)[0];
    node.collection = &collection;
    auto child = [&](size_t i) { return node_for(record.children[i]); };
    std::vector<GrammarNode*> children{collection.empty = child(0), collection.open = child(1),
                                       collection.separator = child(2), collection.close = child(3)};
    collection.min_size = data.word();
    collection.max_size = data.word();
    u32 flags = data.done() ? 0 : data.word();  // arrays in saved tables may have none
    std::vector<Region> regions;
    if (record.op == Op::JsonObject) {
      children.push_back(collection.colon = child(kObjectMarks - 1));
      collection.extras_anywhere = flags & 1;
      collection.has_bare_keys = flags & 4;
      read_members(collection, record, data);
      Encoding encoding = flags & 4 ? Encoding::Utf8 : flags & 2 ? Encoding::PlainJson : Encoding::Json;
      for (size_t i = kObjectMarks + collection.members.size(); i < record.children.size(); i += 2)
        regions.push_back({term_of(record, i), child(i + 1), encoding, 0, 0});
    } else {
      regions = read_items(collection, record, data, flags & 1 ? Encoding::PlainJson : Encoding::Json);
    }
    collection.regions = arena_.copy(regions);
    const Term* names = sort_names(collection);
    for (Region& region : collection.regions) {
      if (region.encoding == Encoding::Utf8 && region.keys->nullable)
        malformed("a key or an item is the empty text");
      const Term* values = region.compact ? region.compact : region.keys;
      collection.has_scarce_keys |= values != terms_.nothing && !values->endless;
      region.keys = terms_.meet({region.keys}, {names});
      if (region.value) children.push_back(region.value);
      if (collection.min_size == 0) continue;
      // A least size may have to be reached with made-up keys, so find how many there are, and how long.
      auto [length, capacity] =
          terms_.count_matches(region.compact ? values : region.keys, collection.min_size);
      region.capacity = capacity;
      region.key_cost = plus(times(length, kWidestChar), region.encoding == Encoding::Utf8 ? 0 : 2);
    }
    for (const Member& member : collection.members) children.push_back(member.value);
    set_children(node, NodeKind::Collection, children);
  }

  const Table& table_;
  const std::vector<Record>& records_;
  const Vocabulary* vocabulary_;
  Arena& arena_;
  Work& work_;
  TermStore& terms_;
  Heads& heads_;
  std::vector<Piece> pieces_;
  std::vector<GrammarNode*> node_of_, nodes_;
  std::vector<u32> pending_;
  LexicalRecords lexical_;
  NodeGraph graph_{};
};

}  // namespace

NodeGraph build_nodes(const Table& table, const Vocabulary* vocabulary, Arena& arena, Work& work,
                      TermStore& terms, Heads& heads) {
  return NodeBuilder(table, vocabulary, arena, work, terms, heads).build();
}

}  // namespace mw
