"""Turns each term that a document can reach into the IR node of its JSON texts."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import product
from operator import itemgetter
from typing import Any, NamedTuple

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.json_schema.algebra import Algebra, locate
from maskwright.frontends.json_schema.json_grammar.arrays import build_array
from maskwright.frontends.json_schema.json_grammar.context import BuildContext, Lists
from maskwright.frontends.json_schema.json_grammar.layout import MAX_INDENTED_DEPTH
from maskwright.frontends.json_schema.json_grammar.lost_keys import needs_itself, warn_of_lost_keys
from maskwright.frontends.json_schema.json_grammar.numbers import build_number
from maskwright.frontends.json_schema.json_grammar.objects import build_object
from maskwright.frontends.json_schema.json_grammar.order import as_rivals
from maskwright.frontends.json_schema.json_grammar.unenforceable import UnenforceableKeyword
from maskwright.frontends.json_schema.options import CompileOptions, completed
from maskwright.frontends.json_schema.reader import DRAFT_4_TYPE_LEAVES, TYPE_LEAVES, Reader
from maskwright.frontends.json_schema.shapes import (
    Array,
    Atom,
    Form,
    Number,
    Object,
    Shape,
    String,
)
from maskwright.frontends.json_schema.terms import FALSE, TRUE, Term
from maskwright.ir.combine import either
from maskwright.ir.nodes import NOTHING, Node, Rule, Words, literal
from maskwright.ir.table import Prelude, flatten
from maskwright.limits import Work

# Terms open at one time on Python's stack. Deeper ones become rules, whose bodies are filled in afterwards.
_MAX_DEPTH = 24

_ATOMS = {kind: flatten(literal(kind)) for kind in ("null", "true", "false")}

_Use = tuple[Term, int, str]
"""A term, its level of indentation, and the `property_order` in force there."""

_USUAL_CHOICES: dict[str, tuple[Any, ...]] = {
    "whitespace": ("flexible", "compact"),
    "ascii_escapes": (None, True, False),
    "is_call": (False, True),
    "excludes": ((),),
    **dict.fromkeys(
        ("whitespace_pattern", "max_digits", "max_string_length", "max_items", "markup"), (None,)
    ),
}
"""The options that change how any JSON is written. One value for each of them is a *style*."""
_USUAL_STYLES = frozenset(product(*_USUAL_CHOICES.values()))
_style_of = itemgetter(*_USUAL_CHOICES)


class _Stock(NamedTuple):
    """Nodes that are built once for each common style, and shared by every schema in that style."""

    known: Mapping[Term, Node]
    """Any JSON, and each `{"type": ...}` alone."""
    lists: Lists
    prelude: Prelude


@cache
def _stock(style: tuple[Any, ...]) -> _Stock:
    options = completed(dict(zip(_USUAL_CHOICES, style, strict=True)))
    builder = JsonGrammarBuilder(Algebra(Reader(True, options, Work())), options, from_stock=False)
    terms: tuple[Term, ...] = (TRUE, FALSE, *TYPE_LEAVES.values(), DRAFT_4_TYPE_LEAVES["integer"])
    known = {term: builder.build(term) for term in terms}
    builder.shape(Array(rest=TYPE_LEAVES["string"]), 0)
    known[TYPE_LEAVES["boolean"]] = Words(("true", "false"))
    # The core reads all of a prelude, and the exponents of an integer would make up most of it.
    shared = [node for term, node in known.items() if term is not TYPE_LEAVES["integer"]]
    return _Stock(known, builder.lists, Prelude([*shared, *builder.lists.values()]))


class JsonGrammarBuilder(BuildContext):
    writes_json = True
    """A subclass that writes values in another notation sets this to `False`, and gets no shared nodes."""

    def __init__(self, algebra: Algebra, options: CompileOptions, *, from_stock: bool = True) -> None:
        super().__init__(algebra, options)
        style = _style_of(options)
        self._known: Mapping[Term, Node] = {}
        self.prelude: Prelude | None = None
        """It has the shared nodes, already flattened."""
        if self.writes_json and from_stock and style in _USUAL_STYLES:
            self._known, lists, self.prelude = _stock(style)
            self.lists.update(lists)
        self._nodes: dict[_Use, Node] = {}
        self._open: set[_Use] = set()
        self._postponed: list[tuple[Rule, _Use]] = []

    def build(self, term: Term) -> Node:
        """The JSON texts of a whole document in `term`."""
        root = self.node(term, 0)
        self.finish()
        return root

    def finish(self) -> None:
        """Fill in the rules that `node` and `shape` left for later, and warn of keys that got no value."""
        while self._postponed:
            rule, (term, level, self.property_order) = self._postponed.pop()
            rule.body = self._body(term, level)
        self.property_order = self.options["property_order"]
        if self.suspect_keys:
            warn_of_lost_keys(self)

    def node(self, term: Term, level: int) -> Node:
        node = self._known.get(term)
        if node is not None:
            return node
        key = (term, level, self.property_order)
        node = self._nodes.get(key)
        if node is not None:
            return node
        if key in self._open or len(self._open) >= _MAX_DEPTH:
            rule = self._nodes[key] = Rule("value", NOTHING)
            self.may_be_empty |= term is not TRUE
            if key not in self._open:
                self._postponed.append((rule, key))
            elif needs_itself(term):
                self.doubtful.append(rule)
            return rule
        self._open.add(key)
        body = self._body(term, level)
        self._open.remove(key)
        node = self._nodes.setdefault(key, body)
        if node is not body and isinstance(node, Rule):
            node.body = body
        return node

    def _body(self, term: Term, level: int) -> Node:
        try:
            form = self.algebra.form(term)
            node = self.form(form, level)
        except LimitError as error:
            locate(error, term)
            raise
        if node is NOTHING:
            for shape in form:
                if isinstance(shape, Array) and shape.repeats:
                    cause = UnenforceableKeyword(
                        shape.repeats, "equal items cannot be demanded; do not negate it"
                    )
                    return self._without_keyword(shape, level, cause)
                if isinstance(shape, Object) and shape.unfinished:
                    cause = UnenforceableKeyword(
                        shape.unfinished, "its branches overlap in too many ways; use `anyOf`"
                    )
                    return self._without_keyword(shape, level, cause)
        return node

    def form(self, form: Form, level: int) -> Node:
        if len(form) == 1:
            return self.shape(form[0], level)
        if len({shape.kind for shape in form}) == len(form):
            return either([self.shape(shape, level) for shape in form])
        objects = [shape for shape in form if isinstance(shape, Object) and not shape.unfinished]
        arrays = [shape for shape in form if isinstance(shape, Array)]
        if len(objects) > 1:
            objects = as_rivals(self, objects) if self.property_order == "required" else objects
            self.union_branches.update(objects)
        options = [self.shape(shape, level) for shape in form if not isinstance(shape, (Array, Object))]
        # Several arrays read the same items side by side, so the order of an item's keys must not pick one.
        with self.any_order() if len(arrays) > 1 else nullcontext():
            options += [self.shape(shape, level) for shape in arrays]
        return either([*options, *[self.shape(shape, level) for shape in objects]])

    def shape(self, shape: Shape, level: int) -> Node:
        self.work.spend(6)
        try:
            if isinstance(shape, String):
                self.may_be_empty |= bool(shape.patterns or shape.not_patterns or shape.excluded)
                return self.strings.build(shape)
            if isinstance(shape, Number):
                self.may_be_empty |= bool(shape.not_steps)
                return build_number(shape, self.options, self.work)
            if isinstance(shape, Atom):
                return _ATOMS[shape.kind]
            if level >= MAX_INDENTED_DEPTH:
                self.has_left_out = True
                return NOTHING
            if isinstance(shape, Object):
                return NOTHING if shape.unfinished else build_object(self, shape, level)
            return NOTHING if shape.repeats else build_array(self, shape, level)
        except UnenforceableKeyword as error:
            return self._without_keyword(shape, level, error)

    def _without_keyword(self, shape: Shape, level: int, error: UnenforceableKeyword) -> Node:
        assert error.origin is not None
        pointer, keyword = error.origin.place.pointer(), error.origin.keyword
        if not self.options["lenient"]:
            message = f"{error.reason}, or pass lenient=True to leave it unenforced"
            raise GrammarError(message, pointer=pointer, keyword=keyword) from None
        self.algebra.reader.drop(pointer, keyword, error.reason)
        if isinstance(shape, Array):
            return self.shape(replace(shape, unique=None, repeats=None), level)
        if isinstance(shape, Object):
            return self.shape(replace(shape, unfinished=None), level)
        assert isinstance(shape, Number)
        return self.shape(replace(shape, step=1 if shape.integer else None, not_steps=()), level)
