"""The order in which Lark tries the alternatives of a terminal, and the terminals of a lexer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from maskwright.frontends.builder import ENDLESS
from maskwright.frontends.graph import with_children
from maskwright.frontends.lark.syntax import File, Name, TerminalPattern
from maskwright.ir.nodes import (
    Alt,
    Chars,
    Lazy,
    Look,
    Node,
    Repeat,
    Seq,
    Substrings,
    TokenCap,
    Words,
    children,
)

_ANY_START = 2**129 - 1
_GROUP_LENGTH = len("(?:)")


class Shape(NamedTuple):
    """What can be told of a pattern without running it."""

    shortest: int
    longest: int
    starts: int
    """A bit for each ASCII character that it may begin with, and one for all the others."""
    looks_around: bool = False
    stands_apart: bool = False
    """It cannot be a lexeme: a quotation has too many states to be explored, and a cap counts tokens."""


class Order:
    def __init__(self, file: File) -> None:
        self.definitions = file.definitions
        self.builder = file.patterns
        self._shapes: dict[Node, Shape] = {}
        self._lengths: dict[Node, int] = {}

    def of_alternatives(self, expression: Node, pattern: Node) -> tuple[int, int, int]:
        shape = self.shape(pattern)
        return -shape.longest, -shape.shortest, -self.length(expression)

    def shape(self, pattern: Node) -> Shape:
        shapes = self._shapes
        if pattern in shapes:
            return shapes[pattern]
        if type(pattern) in (Chars, Words):
            shapes[pattern] = self._shape_of(pattern, ())
        elif type(pattern) is Seq and set(map(type, pattern.items)) == {Chars}:  # A keyword in any case.
            length = len(pattern.items)
            shapes[pattern] = Shape(length, length, self.shape(pattern.items[0]).starts)
        else:
            for part, below in with_children(pattern, children, self.builder.work, shapes):
                shapes[part] = self._shape_of(part, list(map(shapes.__getitem__, below)))
        return shapes[pattern]

    def _shape_of(self, node: Node, parts: Sequence[Shape]) -> Shape:
        starts = 0
        if type(node) is Chars:
            for low, high in node.ranges[:129]:
                starts |= (2 << min(high, 128)) - (1 << min(low, 128))
            return Shape(1, 1, starts)
        if type(node) is Words:
            for text in node.texts:
                starts |= 1 << min(ord(text[0]), 128)
            return Shape(self.builder.shortest[node], max(map(len, node.texts)), starts)
        if type(node) is Look:
            return Shape(0, 0, 0, looks_around=True)
        shortests, longests, all_starts, looks, aparts = zip(*parts, strict=True) if parts else ((),) * 5
        apart = isinstance(node, (Substrings, TokenCap)) or any(aparts)
        if not isinstance(node, (Seq, Alt, Repeat, Lazy)):
            return Shape(self.builder.shortest[node], ENDLESS, _ANY_START, stands_apart=apart)
        for least, first in zip(shortests, all_starts, strict=True):
            starts |= first
            if least and type(node) is not Alt:
                break
        if isinstance(node, Alt):
            shortest, longest = min(shortests, default=ENDLESS), max(longests, default=0)
        elif isinstance(node, Seq):
            shortest, longest = sum(shortests), sum(longests)
        else:
            shortest = shortests[0] * node.low
            longest = longests[0] * (ENDLESS if node.high is None else node.high)
        return Shape(min(shortest, ENDLESS), min(longest, ENDLESS), starts, any(looks), apart)

    def length(self, expression: Node) -> int:
        """About that of the regular expression that Lark makes of it, which breaks ties."""
        lengths = self._lengths
        for part, below in with_children(expression, self._parts, self.builder.work, lengths):
            inner = [lengths[child] for child in below]
            signs = _GROUP_LENGTH + 1 if type(part) is Repeat else 0
            signs += _GROUP_LENGTH + len(inner) - 1 if type(part) is Alt else 0
            lengths[part] = part.length if type(part) is TerminalPattern else min(sum(inner) + signs, ENDLESS)
        return lengths[expression]

    def _parts(self, expression: Node) -> Sequence[Node]:
        return (self.definitions[expression.name].body,) if type(expression) is Name else children(expression)
