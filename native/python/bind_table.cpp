// Flattens the IR into a table (table/table.hpp), without recursion.
//
// A child is written as the distance back to its record, so a table can be pasted into another unchanged.
#include <unordered_map>

#include "python/ir_nodes.hpp"

namespace mw {
namespace {

using namespace nb::literals;

// Appends the children of a node, in the order in which its record lists them.
void list_children(Op op, nb::handle node, std::vector<nb::object>& found) {
  auto add = [&](auto... children) { (found.push_back(std::move(children)), ...); };
  auto add_all = [&](nb::handle children) {
    for (nb::handle child : children) add(nb::borrow(child));
  };
  auto add_marks = [&] {
    nb::object marks = field<"punctuation">(node);
    add(field<"empty">(marks), field<"open">(marks), field<"separator">(marks), field<"close">(marks));
  };
  auto add_items = [&](nb::handle kind) {
    nb::object others = field<"others">(kind), compact = field<"compact">(kind);
    add(field<"strings">(kind), others, compact.is_none() ? others : compact);
  };
  switch (op) {
    case Op::Chars:
    case Op::Words:
    case Op::Multiple:
    case Op::Token:
    case Op::Substrings:
      return;
    case Op::Seq:
    case Op::Alt:
      return add_all(field<"items">(node));
    case Op::Meet:
      add_all(field<"all_of">(node));
      return add_all(field<"none_of">(node));
    case Op::JsonString:
      return add(field<"value">(node));
    case Op::JsonObject:
      add_marks();
      add(field<"colon">(node));
      for (nb::object members = field<"members">(node); nb::handle member : members)
        add(field<"value">(member));
      for (nb::object extras = field<"extras">(node); nb::handle extra : extras) add_all(extra);
      return;
    case Op::DistinctArray:
      add_marks();
      add_items(node);
      for (nb::object quotas = field<"quotas">(node); nb::handle quota : quotas) add_items(quota);
      return;
    case Op::IfSpecial:
      return add(field<"then">(node), field<"otherwise">(node));
    case Op::Lexeme:
      return add(field<"pattern">(node), field<"only">(node));
    case Op::LineEnd:
      return add(field<"blank_lines">(node));
    default:
      add(field<"body">(node));
      if (op == Op::Spaced) add_all(field<"ignored">(node));
      if (op == Op::Lexed) add_all(field<"margins">(node));
  }
}

// Appends the data of records to a table.
class DataWriter {
 public:
  explicit DataWriter(std::vector<u32>& words) : words_(words) {}

  void write(Op op, nb::handle node) {
    switch (op) {
      case Op::Chars:
        return ranges(field<"ranges">(node));
      case Op::Words:
        return texts(field<"texts">(node));
      case Op::Repeat:
        counts(node);
        if (IrClasses::get().is_lazy(node)) put(1);
        return;
      case Op::Meet:
        return put(nb::len(field<"all_of">(node)));
      case Op::Look:
        return put(flag<"behind">(node), flag<"negated">(node));
      case Op::Multiple:
        put(nb::cast<u32>(field<"scale">(node)), flag<"fraction">(node), !field<"high">(node).is_none());
        for (const nb::object& value : {field<"step">(node), field<"low">(node), field<"high">(node)})
          paste(nb::bytes((value.is_none() ? nb::int_(0) : value).attr("to_bytes")(sizeof(u128), "little")));
        return;
      case Op::JsonString:
        return put(flag<"plain">(node));
      case Op::JsonObject:
        return object(node);
      case Op::DistinctArray:
        counts(node);
        put(flag<"plain">(node));
        for (nb::object quotas = field<"quotas">(node); nb::handle quota : quotas) counts(quota);
        return;
      case Op::Label:
        return put(nb::cast<u32>(field<"tag">(node)));
      case Op::Token:
        put(flag<"negated">(node), nb::len(field<"ids">(node)));
        ranges(field<"ids">(node));
        return texts(field<"names">(node));
      case Op::IfSpecial:
        return text(field<"name">(node));
      case Op::TokenCap:
        return put(0, count(field<"tokens">(node)));
      case Op::Substrings:
        return chunks(field<"chunks">(node));
      case Op::Lexeme:
        return put(flag<"anywhere">(node));
      default:
        return;
    }
  }

  void put(auto... values) { (words_.push_back(u32(values)), ...); }

  void paste(const nb::bytes& bytes) {
    if (bytes.size() % sizeof(u32)) malformed("its length is wrong");
    std::copy_n(bytes.c_str(), bytes.size(), reinterpret_cast<char*>(room_for(bytes.size() / sizeof(u32))));
  }

 private:
  u32* room_for(size_t words) {
    words_.resize(words_.size() + words);
    return words_.data() + words_.size() - words;
  }

  static u32 count(nb::handle value) {
    if (value.is_none()) return kUnbounded;
    u64 number = u64(to_integer(value));
    if (number >= kUnbounded) throw LimitError("max_repeat", kUnbounded - 1);
    return u32(number);
  }
  void counts(nb::handle node) { put(count(field<"low">(node)), count(field<"high">(node))); }

  void ranges(nb::handle pairs) {
    for (nb::handle pair : pairs)
      for (nb::handle end : pair) put(nb::cast<u32>(end));
  }

  void text(nb::handle value) {
    Py_ssize_t length = PyUnicode_GetLength(value.ptr());
    if (length < 0) throw nb::python_error();
    put(length);
    if (!PyUnicode_AsUCS4(value.ptr(), room_for(size_t(length)), length, 0)) throw nb::python_error();
  }
  void texts(nb::handle values) {
    for (nb::handle value : values) text(value);
  }

  void chunks(nb::handle values) {
    if (nb::isinstance<nb::str>(values)) return text(values);
    text(nb::str("").attr("join")(values));
    for (nb::handle chunk : values) put(nb::len(chunk));
  }

  void object(nb::handle node) {
    nb::object members = field<"members">(node);
    counts(node);
    put(flag<"extras_anywhere">(node) | flag<"plain">(node) << 1 | flag<"bare">(node) << 2, nb::len(members));
    for (nb::handle member : members) {
      nb::object implies = field<"implies">(member);
      put(flag<"required">(member) | flag<"ordered">(member) << 1, nb::len(implies));
      if (words_.back())
        for (nb::handle other : implies) put(nb::cast<u32>(other));
      text(field<"name">(member));
    }
  }

  std::vector<u32>& words_;
};

// A table that is being written, or a prelude: the start that many tables share.
class TableWriter {
 public:
  explicit TableWriter(const TableWriter* prelude = nullptr) : prelude_(prelude) {
    if (!prelude) return;
    words_.reserve(2 * prelude->words_.size());
    words_ = prelude->words_;
    count_ = prelude->count_;
  }

  // A rule's body is written after everything that refers to the rule, which is what breaks cycles.
  void write(std::vector<nb::object> roots) {
    for (size_t i = 0; i < roots.size(); ++i) write_under(nb::object(roots[i]), roots);
    for (auto& [place, index, body] : std::exchange(rules_, {})) words_[place] = index - *index_of(body);
  }

  // The root has to be the last record.
  nb::tuple finish(nb::handle root) {
    if (u32 index = *index_of(root); index != count_ - 1) {
      DataWriter(words_).put(Op::Seq, 1, 0, count_ - index);
      ++count_;
    }
    return nb::make_tuple(nb::bytes(words_.data(), words_.size() * sizeof(u32)), count_);
  }

 private:
  struct Waiting {
    nb::object node;
    Op op;
    size_t first_child, next_child;
  };
  struct ForwardLink {
    size_t place;
    u32 index;
    nb::object body;
  };

  const u32* index_of(nb::handle node) const {
    const u32* index = indices_.entry(Hash{}.at(node.ptr()));
    return index || !prelude_ ? index : prelude_->index_of(node);
  }

  void add_records(nb::object node, u32 count) {
    indices_.insert(Hash{}.at(node.ptr()), (count_ += count) - 1);
    written_.push_back(std::move(node));
  }

  void write_under(nb::object root, std::vector<nb::object>& roots) {
    const IrClasses& classes = IrClasses::get();
    DataWriter data(words_);
    std::vector<Waiting> path;
    std::vector<nb::object> children;
    auto enter = [&](nb::object node) {
      if (index_of(node)) return;
      std::optional<Op> op = classes.op_of(node);
      if (!op) {
        data.paste(nb::bytes(field<"table">(node)));
        add_records(node, nb::cast<u32>(field<"count">(node)));
      } else if (op == Op::Rule) {
        data.put(Op::Rule, 1, 0, 0);
        rules_.push_back({words_.size() - 1, count_, roots.emplace_back(field<"body">(node))});
        add_records(node, 1);
      } else {
        path.push_back({node, *op, children.size(), children.size()});
        list_children(*op, node, children);
      }
    };
    for (enter(root); !path.empty();) {
      auto& [node, op, first_child, next_child] = path.back();
      if (next_child < children.size()) {
        enter(children[next_child++]);
        continue;
      }
      data.put(op, children.size() - first_child, 0);
      size_t size_place = words_.size() - 1;
      for (nb::handle child : std::span(children).subspan(first_child)) data.put(count_ - *index_of(child));
      size_t data_start = words_.size();
      data.write(op, node);
      words_[size_place] = u32(words_.size() - data_start);
      add_records(std::move(node), 1);
      children.resize(first_child);
      path.pop_back();
    }
  }

  const TableWriter* prelude_;
  std::vector<u32> words_;
  u32 count_ = 0;
  HashMap<u32> indices_;
  std::vector<nb::object> written_;  // held, so that no other node gets one's address
  std::vector<ForwardLink> rules_;
};

}  // namespace

void bind_table(nb::module_& module) {
  nb::class_<TableWriter>(module, "Prelude")
      .def(
          "__init__",
          [](TableWriter* self, nb::handle shared) {
            std::vector<nb::object> nodes;
            for (nb::handle node : shared) nodes.push_back(nb::borrow(node));
            TableWriter prelude;
            prelude.write(std::move(nodes));
            new (self) TableWriter(std::move(prelude));
          },
          "shared"_a);
  module.def(
      "flatten",
      [](nb::handle root, const TableWriter* prelude) {
        TableWriter table(prelude);
        table.write({nb::borrow(root)});
        return table.finish(root);
      },
      "root"_a, "prelude"_a.none());
}

}  // namespace mw
