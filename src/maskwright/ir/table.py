"""Flattens the IR into the table that the core reads (`native/table/table.hpp` is the other side).

A table is a sequence of records of little-endian 32-bit words, the root last:

    op, number of children, number of data words, children..., data...

A child is the distance back to its record, so a table can be pasted into another unchanged. Only a rule may
point forward, which wraps around. A text is its length and its code points.
"""

from __future__ import annotations

import struct
from array import array
from codecs import utf_32_le_encode as _utf32
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import starmap
from typing import Any

from maskwright.errors import LimitError
from maskwright.ir import nodes
from maskwright.ir.nodes import Compiled, Node, Rule, children

UNBOUNDED = 0xFFFFFFFF
_PACKERS = [struct.Struct(f"<{size}I").pack for size in range(64)]
_one_word, _two_words = _PACKERS[1:3]


class Op(IntEnum):
    """The operation of a record. Saved grammars hold these values, so they never change."""

    RULE = 0
    CHARS = 1
    WORDS = 2
    SEQ = 3
    ALT = 4
    REPEAT = 5
    NON_EMPTY = 6
    MEET = 7
    LOOK = 8
    SCOPE = 9
    MULTIPLE = 10
    JSON_STRING = 11
    JSON_OBJECT = 12
    DISTINCT_ARRAY = 13
    LABEL = 14
    TOKEN = 15
    IF_SPECIAL = 16
    TOKEN_CAP = 17
    SUBSTRINGS = 18
    LEXED = 19
    SPACED = 20
    LEXEME = 21
    LINE_END = 22
    BLOCK = 23


class Prelude:
    """Nodes that are written once, for many tables to begin with. The core skips any that go unused."""

    def __init__(self, shared: Iterable[Node]) -> None:
        self.table = array("I")
        self.index_of: dict[Node, int] = {}
        self.count = _write(list(shared), self.table, self.index_of, 0)


def flatten(root: Node, prelude: Prelude | None = None) -> Compiled:
    """Flatten the graph under `root`, without recursion."""
    if isinstance(root, Compiled):
        return root
    table, index_of = (prelude.table[:], prelude.index_of.copy()) if prelude else (array("I"), {})
    index_of.pop(root, None)  # The root must come last, even if the prelude has it.
    count = _write([root], table, index_of, prelude.count if prelude else 0)
    if index_of[root] < count - 1:
        count = _write([nodes.Seq((root,))], table, index_of, count)
    return Compiled(table.tobytes(), count)


def _write(roots: list[Node], table: array[int], index_of: dict[Node, int], count: int) -> int:
    """Add to the `count` records of `table` those that `roots` need, and return their new count."""
    rules: list[tuple[Rule, int]] = []
    node: Node | None = None
    below: Sequence[Node] = roots
    unvisited = iter(below)
    stack: list[tuple[Node | None, Sequence[Node], Iterator[Node]]] = []
    while True:
        for child in unvisited:
            if child in index_of:
                continue
            if type(child) is Compiled:
                table.frombytes(child.table)
                count += child.count
            elif type(child) is Rule:
                # Its body is written after everything that refers to it, which is what breaks cycles.
                roots.append(child.body)
                table.fromlist([Op.RULE, 1, 0, 0])
                rules.append((child, len(table) - 1))
                count += 1
            else:
                stack.append((node, below, unvisited))
                node, below = child, children(child)
                unvisited = iter(below)
                break
            index_of[child] = count - 1
        else:
            if node is None:
                break
            op, encode = _ENCODERS[type(node)]
            data = encode(node) if encode else b""
            record = [op, len(below), len(data) // 4]
            for child in below:
                record.append(count - index_of[child])
            table.fromlist(record)
            table.frombytes(data)
            index_of[node] = count
            count += 1
            node, below, unvisited = stack.pop()
    for rule, place in rules:
        table[place] = (index_of[rule] - index_of[rule.body]) % 2**32
    return count


def _words(*values: int) -> bytes:
    if len(values) < len(_PACKERS):
        return _PACKERS[len(values)](*values)
    return struct.pack(f"<{len(values)}I", *values)


def _texts(texts: Iterable[str]) -> bytes:
    parts = []
    for text in texts:
        # `str.encode` looks this codec up by name on every call.
        parts.append(_one_word(len(text)) + _utf32(text, "surrogatepass")[0])
    return b"".join(parts)


def _ranges(ranges: Iterable[tuple[int, int]]) -> bytes:
    return b"".join(starmap(_two_words, ranges))


def _counts(low: int, high: int | None) -> bytes:
    if low >= UNBOUNDED or (high or 0) >= UNBOUNDED:
        raise LimitError.past("max_repeat", UNBOUNDED - 1)
    return _two_words(low, UNBOUNDED if high is None else high)


def _multiple(node: nodes.Multiple) -> bytes:
    numbers = b"".join(n.to_bytes(16, "little") for n in (node.step, node.low, node.high or 0))
    return _words(node.scale, node.fraction, node.high is not None) + numbers


def _substrings(node: nodes.Substrings) -> bytes:
    if isinstance(node.chunks, str):
        return _texts((node.chunks,))
    return _texts(("".join(node.chunks),)) + _words(*map(len, node.chunks))


def _object(node: nodes.JsonObject) -> bytes:
    flags = node.extras_anywhere | node.plain << 1 | node.bare << 2
    parts = [_counts(node.low, node.high), _two_words(flags, len(node.members))]
    for member in node.members:
        parts.append(_two_words(member.required | member.ordered << 1, len(member.implies)))
        if member.implies:
            parts.append(_words(*member.implies))
        parts.append(_one_word(len(member.name)))
        parts.append(_utf32(member.name, "surrogatepass")[0])
    return b"".join(parts)


def _distinct_array(node: nodes.DistinctArray) -> bytes:
    quotas = [_counts(quota.low, quota.high) for quota in node.quotas]
    return b"".join([_counts(node.low, node.high), _words(node.plain), *quotas])


_ENCODERS: dict[type[Node], tuple[Op, Callable[[Any], bytes] | None]] = {
    nodes.Chars: (Op.CHARS, lambda node: _ranges(node.ranges)),
    nodes.Words: (Op.WORDS, lambda node: _texts(node.texts)),
    nodes.Seq: (Op.SEQ, None),
    nodes.Alt: (Op.ALT, None),
    nodes.Repeat: (Op.REPEAT, lambda node: _counts(node.low, node.high)),
    nodes.Lazy: (Op.REPEAT, lambda node: _counts(node.low, node.high) + _one_word(1)),
    nodes.Lexed: (Op.LEXED, None),
    nodes.Spaced: (Op.SPACED, None),
    nodes.Lexeme: (Op.LEXEME, lambda node: _one_word(node.anywhere)),
    nodes.LineEnd: (Op.LINE_END, None),
    nodes.Block: (Op.BLOCK, None),
    nodes.NonEmpty: (Op.NON_EMPTY, None),
    nodes.Meet: (Op.MEET, lambda node: _one_word(len(node.all_of))),
    nodes.Look: (Op.LOOK, lambda node: _words(node.behind, node.negated)),
    nodes.Scope: (Op.SCOPE, None),
    nodes.Multiple: (Op.MULTIPLE, _multiple),
    nodes.JsonString: (Op.JSON_STRING, lambda node: _one_word(node.plain)),
    nodes.JsonObject: (Op.JSON_OBJECT, _object),
    nodes.DistinctArray: (Op.DISTINCT_ARRAY, _distinct_array),
    nodes.Label: (Op.LABEL, lambda node: _one_word(node.tag)),
    nodes.Token: (
        Op.TOKEN,
        lambda node: _words(node.negated, len(node.ids)) + _ranges(node.ids) + _texts(node.names),
    ),
    nodes.IfSpecial: (Op.IF_SPECIAL, lambda node: _texts((node.name,))),
    nodes.TokenCap: (Op.TOKEN_CAP, lambda node: _counts(0, node.tokens)),
    nodes.Substrings: (Op.SUBSTRINGS, _substrings),
}
