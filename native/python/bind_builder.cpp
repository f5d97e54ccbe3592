// The Python face of normalise/. `_core.pyi` documents it.
//
// Front ends deal in the nodes of `ir/nodes.py`, and the builder in expressions. An expression gets a node
// only when Python is to see it, which most of those that the normaliser makes on its way never are.
#include <nanobind/stl/optional.h>

#include "normalise/normaliser.hpp"
#include "python/ir_nodes.hpp"

namespace mw::normalise {
namespace {

using namespace nb::literals;

class NodeBuilder {
 public:
  NodeBuilder(nb::object given_work, bool ordered)
      : work(std::move(given_work)),
        is_ordered(ordered),
        builder(bounds_of(field<"limits">(work)), ordered,
                [this](u64 steps) { field<"spend">(work)(steps); }) {
    link(builder.empty, classes_.empty_text);
    link(builder.nothing, classes_.nothing);
    link(builder.any_char, classes_.any_char);
    link(builder.any_text, classes_.any_text);
  }

  nb::object work;
  bool is_ordered;
  nb::dict shortest;
  nb::set open;
  Builder builder;

  Expression* expression_of(nb::handle node) const {
    Expression* known = find(node);
    if (!known) throw std::invalid_argument("an operand does not come from this builder");
    return known;
  }

  List expressions_of(nb::handle nodes) const {
    List found;
    for (nb::handle node : nodes) found.push_back(expression_of(node));
    return found;
  }

  nb::object adopt(nb::object node, u64 least, bool is_open) {
    Expression* known = find(node);
    link(builder.adopt(known ? known : builder.written(Form::Opaque), least, is_open), node);
    return node;
  }

  // A class can have hundreds of ranges, and a text millions of characters, so the node keeps what was given.
  nb::object chars(nb::handle ranges) {
    std::vector<Range> copied;
    for (nb::handle range : ranges) copied.push_back({nb::cast<u32>(range[0]), nb::cast<u32>(range[1])});
    return leaf(builder.chars(std::move(copied)), Op::Chars, ranges);
  }

  nb::object text(nb::str value) {
    size_t length = nb::len(value);
    if (length == 0) return classes_.empty_text;
    if (u64 c = PyUnicode_ReadChar(value.ptr(), 0); length == 1) return node_of(builder.chars({{c, c}}));
    nb::bytes utf8 = nb::steal<nb::bytes>(PyUnicode_AsUTF8String(value.ptr()));
    if (utf8.is_valid())
      return leaf(builder.word({utf8.c_str(), utf8.size()}, length), Op::Words, nb::make_tuple(value));
    if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) throw nb::python_error();
    PyErr_Clear();  // It holds a surrogate, which no output does.
    return classes_.nothing;
  }

  nb::tuple normalise(nb::handle root, nb::handle hidden) {
    Written written;
    List rules{read(root, written)};
    for (nb::handle rule : hidden) rules.push_back(read(rule, written));
    Normaliser normaliser(rules, builder);
    for (Expression* rule : Items(rules).subspan(1))
      nodes_[rule->number].attr("body") = node_of(normaliser.result(rule));
    nb::list endless;
    for (const Expression* rule : normaliser.endless()) endless.append(nodes_[rule->number]);
    return nb::make_tuple(node_of(normaliser.result(rules[0])), endless);
  }

  nb::object node_of(Expression* root) {
    builder.settle();
    nodes_.resize(builder.size());
    List rules;
    make_nodes(root, rules);
    for (size_t i = 0; i < rules.size(); ++i) {
      make_nodes(rules[i]->body(), rules);
      nodes_[rules[i]->number].attr("body") = nodes_[rules[i]->body()->number];
    }
    return nodes_[root->number];
  }

 private:
  using Written = HashTable<Expression>;

  static Builder::Bounds bounds_of(nb::handle limits) {
    return {nb::cast<u64>(field<"max_repeat">(limits)), nb::cast<u64>(field<"max_nesting">(limits))};
  }

  Expression* find(nb::handle node) const { return expressions_.find(Hash{}.at(node.ptr())); }

  void link(Expression* expression, nb::object node) {
    if (!find(node)) expressions_.insert(Hash{}.at(node.ptr()), expression);
    shortest[node] = expression->shortest;
    if (expression->is_open) open.add(node);
    nodes_.resize(builder.size());
    nodes_[expression->number] = std::move(node);
  }

  nb::object leaf(Expression* expression, Op op, nb::handle content) {
    if (expression->number >= nodes_.size()) link(expression, classes_.class_of(op)(content));
    return node_of(expression);
  }

  // Makes the nodes that are missing, from the leaves up. A new rule has no body yet, and is added to
  // `rules`.
  void make_nodes(Expression* root, List& rules) {
    for (List pending{root}; !pending.empty();) {
      Expression* top = pending.back();
      size_t waiting = pending.size();
      if (!top->is(Form::Rule) && !nodes_[top->number])
        for (Expression* item : top->items)
          if (!nodes_[item->number]) pending.push_back(item);
      if (pending.size() > waiting) continue;
      pending.pop_back();
      if (nodes_[top->number]) continue;
      link(top, make_node(*top));
      if (top->is(Form::Rule)) rules.push_back(top);
    }
  }

  nb::object make_node(const Expression& expression) const {
    nb::list items;
    for (const Expression* item : expression.is(Form::Rule) ? Items() : expression.items)
      items.append(nodes_[item->number]);
    for (auto [low, high] : expression.ranges) items.append(nb::make_tuple(low, high));
    for (const std::string& word : expression.texts) items.append(nb::str(word.data(), word.size()));
    auto make = [&](Op op, auto&&... fields) { return classes_.class_of(op)(fields...); };
    switch (expression.kind) {
      case Form::Chars:
        return make(Op::Chars, nb::tuple(items));
      case Form::Words:
        return make(Op::Words, nb::tuple(items));
      case Form::Seq:
        return make(Op::Seq, nb::tuple(items));
      case Form::Alt:
        return make(Op::Alt, nb::tuple(items));
      case Form::Repeat: {
        auto [low, high] = expression.counts;
        return make(Op::Repeat, items[0], low, high == kEndless ? std::nullopt : std::optional(high));
      }
      case Form::NonEmpty:
        return make(Op::NonEmpty, items[0]);
      case Form::Look:
        return make(Op::Look, items[0], expression.behind, expression.negated);
      case Form::Label:
        return make(Op::Label, items[0], expression.tag);
      default: {
        nb::handle rule = nodes_[expression.written->number];
        return make(Op::Rule, field<"name">(rule), classes_.nothing, field<"offset">(rule));
      }
    }
  }

  // The grammar under `root` as it is written now: a front end may change a rule's body between two calls.
  Expression* read(nb::handle root, Written& written) {
    std::vector<std::pair<nb::object, Expression*>> unread;
    auto expression_for = [&](nb::handle node) {
      Hash key = Hash{}.at(node.ptr());
      if (Expression* known = expressions_.find(key); known || (known = written.find(key))) return known;
      return written.insert(key,
                            unread.emplace_back(nb::borrow(node), builder.written(form_of(node))).second);
    };
    Expression* result = expression_for(root);
    while (!unread.empty()) {
      auto [node, expression] = std::move(unread.back());
      unread.pop_back();
      if (expression->is(Form::Seq) || expression->is(Form::Alt))
        for (nb::object items = field<"items">(node); nb::handle item : items)
          expression->items.push_back(expression_for(item));
      else
        expression->items.push_back(expression_for(field<"body">(node)));
      if (expression->is(Form::Label)) expression->tag = nb::cast<u32>(field<"tag">(node));
      if (expression->is(Form::Repeat))
        expression->counts = {nb::cast<u64>(field<"low">(node)),
                              nb::cast<std::optional<u64>>(field<"high">(node)).value_or(kEndless)};
      nodes_.resize(builder.size());
      nodes_[expression->number] = std::move(node);
    }
    return result;
  }

  Form form_of(nb::handle node) const {
    constexpr std::pair<Op, Form> kForms[] = {{Op::Seq, Form::Seq},
                                              {Op::Alt, Form::Alt},
                                              {Op::Rule, Form::Rule},
                                              {Op::Repeat, Form::Repeat},
                                              {Op::Label, Form::Label}};
    for (auto [op, form] : kForms)
      if (node.type().is(classes_.class_of(op))) return form;
    throw std::invalid_argument("a leaf does not come from this builder");
  }

  const IrClasses& classes_ = IrClasses::get();
  std::vector<nb::object> nodes_;      // by the number of the expression; null if it has none
  HashTable<Expression> expressions_;  // by the address of the node, for those that are built
};

void bind_class(nb::module_& module) {
  nb::class_<NodeBuilder>(module, "Builder")
      .def(nb::init<nb::object, bool>(), "work"_a, nb::kw_only(), "ordered"_a = false)
      .def_ro("work", &NodeBuilder::work)
      .def_ro("is_ordered", &NodeBuilder::is_ordered)
      .def_ro("shortest", &NodeBuilder::shortest)
      .def_ro("open", &NodeBuilder::open)
      .def("adopt", &NodeBuilder::adopt, "node"_a, "shortest"_a, nb::kw_only(), "is_open"_a = false)
      .def("chars", &NodeBuilder::chars, "ranges"_a)
      .def("text", &NodeBuilder::text, "text"_a)
      .def(
          "look",
          [](NodeBuilder& self, nb::handle body, bool behind, bool negated) {
            return self.node_of(self.builder.look(self.expression_of(body), behind, negated));
          },
          "body"_a, nb::kw_only(), "behind"_a = false, "negated"_a = false)
      .def(
          "repeat",
          [](NodeBuilder& self, nb::handle body, u32 low, std::optional<u32> high) {
            return self.node_of(self.builder.repeat(self.expression_of(body), low, high ? *high : kEndless));
          },
          "body"_a, "low"_a = 0, "high"_a = nb::none())
      .def(
          "seq",
          [](NodeBuilder& self, nb::handle items) {
            return self.node_of(self.builder.seq(self.expressions_of(items)));
          },
          "items"_a)
      .def(
          "alt",
          [](NodeBuilder& self, nb::handle items) {
            return self.node_of(self.builder.alt(self.expressions_of(items)));
          },
          "items"_a)
      .def("normalise", &NodeBuilder::normalise, "root"_a, "hidden"_a = nb::tuple());
}

}  // namespace
}  // namespace mw::normalise

void mw::bind_builder(nb::module_& module) { normalise::bind_class(module); }
