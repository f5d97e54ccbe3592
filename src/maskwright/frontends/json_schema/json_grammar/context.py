"""What `build_array` and `build_object` need from the walk that calls them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from maskwright.frontends.json_schema.algebra import Algebra
from maskwright.frontends.json_schema.json_grammar.layout import layout_for
from maskwright.frontends.json_schema.json_grammar.strings import Strings
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.shapes import Object, Shape
from maskwright.frontends.json_schema.terms import Term
from maskwright.ir.nodes import Node, Punctuation

MAX_SHAPES = 3000
"""The items of `uniqueItems` arrays share no nodes, so a schema may expand only this many of their parts."""

Lists = dict[tuple[Node, int, int | None, Punctuation], Node]
"""Arrays by their item, their least and greatest length, and their marks."""


class BuildContext(ABC):
    """The state of building one schema's grammar. `node` and `shape` build a container's contents."""

    def __init__(self, algebra: Algebra, options: CompileOptions) -> None:
        self.algebra = algebra
        self.options = options
        self.property_order: str = options["property_order"]
        """The option, or `"any"` while inside a value that several branches of a union may be reading."""
        self.work = algebra.work
        self.layout = layout_for(options, self.work)
        self.strings = Strings(options, self.work)
        self.may_be_empty = False
        """Whether only the core can tell if what has been built matches anything."""
        self.distinct_shapes_left = MAX_SHAPES
        """How much more of the items of `uniqueItems` arrays may be written out."""
        self.lists: Lists = {}
        """A cache of the arrays that have one kind of item, since schemas repeat those."""
        self.has_left_out = False
        """Whether a narrowing may have removed every document of some shape."""
        self.union_branches: set[Object] = set()
        self.doubtful = self.strings.doubtful
        """Parts whose keywords may contradict each other in a way that only the core can see."""
        self.suspect_keys: list[tuple[Object, str, Node]] = []
        """Optional keys whose value is `NOTHING`, or may hold one of `doubtful`."""

    @contextmanager
    def any_order(self) -> Iterator[None]:
        """Inside this, the default order of keys is not kept at any depth. An order that was asked for is."""
        outer = self.property_order
        self.property_order = "any" if outer == "required" else outer
        try:
            yield
        finally:
            self.property_order = outer

    def unordered_node(self, term: Term, level: int) -> Node:
        """As `node`, in `any_order`."""
        with self.any_order():
            return self.node(term, level)

    @abstractmethod
    def node(self, term: Term, level: int) -> Node:
        """The JSON texts of `term` at a level of indentation."""

    @abstractmethod
    def shape(self, shape: Shape, level: int) -> Node:
        """The JSON texts of one shape."""
