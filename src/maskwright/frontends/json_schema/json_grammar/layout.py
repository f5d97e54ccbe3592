"""Whitespace and punctuation. Each run of whitespace belongs to one mark, so a text has one parse."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from maskwright.errors import GrammarError
from maskwright.frontends import regex
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.patterns import load_counted
from maskwright.frontends.json_text import GAP, WHITESPACE
from maskwright.ir.combine import chain
from maskwright.ir.nodes import EMPTY_TEXT, Meet, Node, Punctuation, Repeat, literal
from maskwright.ir.table import flatten
from maskwright.limits import Work

MAX_INDENTED_DEPTH = 32


class Marks(NamedTuple):
    array: Punctuation
    object: Punctuation
    colon: Node


class WhitespaceLayout:
    """A style of whitespace. Only a fixed indent makes the marks depend on the level of nesting."""

    def __init__(
        self, gap: Node = EMPTY_TEXT, indent: int | None = None, fixed_gap: str | None = None
    ) -> None:
        self.indent = indent
        self.step = 0 if indent is None else 1
        """What a container adds to the level of its members."""
        self._gap = gap
        self._fixed_gap = fixed_gap
        self._marks: dict[tuple[int, bool], Marks] = {}

    def marks(self, level: int, fixed: bool = False) -> Marks:
        """With `fixed`, each punctuation mark can be written in only one way."""
        marks = self._marks.get((level, fixed))
        if marks is None:
            marks = self._marks[level, fixed] = self._make(level, fixed)
        return marks

    def _make(self, level: int, fixed: bool) -> Marks:
        if self.indent is not None:
            inner, outer = (literal("\n" + " " * self.indent * depth) for depth in (level + 1, level))
            return _marks(EMPTY_TEXT, inner, outer, inner, literal(" "))
        if fixed and self._fixed_gap is None:
            return _marks(EMPTY_TEXT, EMPTY_TEXT, EMPTY_TEXT, literal(" "), literal(" "))
        gap = literal(self._fixed_gap or "") if fixed else self._gap
        return _marks(gap, gap, gap, gap, gap)


def _marks(gap: Node, after_open: Node, before_close: Node, after_comma: Node, after_colon: Node) -> Marks:
    comma = flatten(chain(gap, literal(","), after_comma))

    def brackets(opening: Node, closing: Node) -> Punctuation:
        empty = flatten(chain(opening, gap, closing))
        return Punctuation(
            empty, flatten(chain(opening, after_open)), comma, flatten(chain(before_close, closing))
        )

    colon = flatten(chain(gap, literal(":"), after_colon))
    return Marks(brackets(literal("["), literal("]")), brackets(literal("{"), literal("}")), colon)


def layout_for(options: CompileOptions, work: Work) -> WhitespaceLayout:
    if options["whitespace_pattern"] is None:
        return _named_layout(options["whitespace"])
    try:
        gap = flatten(regex.parse(options["whitespace_pattern"], work))
    except GrammarError as error:
        error.message = f"in the option whitespace_pattern: {error.message}"
        raise
    shortest = load_counted(gap, work).example()
    if shortest is None or not load_counted(Meet([gap], [Repeat(WHITESPACE)]), work).is_empty:
        raise GrammarError("the option whitespace_pattern must match only spaces, tabs, \\n and \\r")
    return WhitespaceLayout(gap, fixed_gap=shortest.decode())


@cache
def _named_layout(whitespace: str | int) -> WhitespaceLayout:
    if isinstance(whitespace, int):
        return WhitespaceLayout(indent=whitespace)
    return WhitespaceLayout(fixed_gap="") if whitespace == "compact" else WhitespaceLayout(GAP)
