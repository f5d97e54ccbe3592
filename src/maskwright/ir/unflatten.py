"""Reads a table back into nodes: the inverse of `table.flatten`, for a table that the core has accepted."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from itertools import islice

from maskwright.ir import nodes
from maskwright.ir.nodes import Compiled, Node, Rule
from maskwright.ir.table import UNBOUNDED, Op


class _RecordData:
    """The data words of one record. Each method takes the next field, in the order of `table`'s encoders."""

    def __init__(self, words: Iterable[int]) -> None:
        self._left = list(words)[::-1]

    def __bool__(self) -> bool:
        return bool(self._left)

    def word(self) -> int:
        return self._left.pop()

    def words(self, count: int | None = None) -> list[int]:
        """Without a count, all that are left."""
        return [self.word() for _ in range(len(self._left) if count is None else count)]

    def flag(self) -> bool:
        return bool(self.word())

    def flags(self, count: int) -> list[bool]:
        bits = self.word()
        return [bool(bits >> bit & 1) for bit in range(count)]

    def long_number(self) -> int:
        return sum(word << 32 * place for place, word in enumerate(self.words(4)))

    def counts(self) -> tuple[int, int | None]:
        low, high = self.words(2)
        return low, None if high == UNBOUNDED else high

    def ranges(self, count: int | None = None) -> list[tuple[int, int]]:
        bounds = self.words(None if count is None else 2 * count)
        return list(zip(bounds[::2], bounds[1::2], strict=True))

    def text(self) -> str:
        return "".join(map(chr, self.words(self.word())))

    def texts(self) -> list[str]:
        texts = []
        while self:
            texts.append(self.text())
        return texts


def unflatten(compiled: Compiled) -> list[Node]:
    """A node for each record, the root last. A table does not keep the names of rules."""
    words = iter(struct.unpack(f"<{len(compiled.table) // 4}I", compiled.table))
    found: list[Node] = []
    bodies: dict[Rule, int] = {}
    for index in range(compiled.count):
        op, child_count, data_count = islice(words, 3)
        children = [(index - distance) % 2**32 for distance in islice(words, child_count)]
        data = _RecordData(islice(words, data_count))
        if op == Op.RULE:  # Its body may come later in the table.
            found.append(rule := Rule("", nodes.NOTHING))
            (bodies[rule],) = children
        else:
            found.append(_node(Op(op), (found[child] for child in children), data))
    for rule, body in bodies.items():
        rule.body = found[body]
    return found


def _node(op: Op, children: Iterator[Node], data: _RecordData) -> Node:
    match op:
        case Op.CHARS:
            return nodes.Chars(data.ranges())
        case Op.WORDS:
            return nodes.Words(data.texts())
        case Op.SEQ:
            return nodes.Seq(list(children))
        case Op.ALT:
            return nodes.Alt(list(children))
        case Op.REPEAT:
            low, high = data.counts()
            return (nodes.Lazy if data else nodes.Repeat)(next(children), low, high)
        case Op.NON_EMPTY:
            return nodes.NonEmpty(next(children))
        case Op.MEET:
            return nodes.Meet(all_of=list(islice(children, data.word())), none_of=list(children))
        case Op.LOOK:
            return nodes.Look(next(children), behind=data.flag(), negated=data.flag())
        case Op.SCOPE:
            return nodes.Scope(next(children))
        case Op.MULTIPLE:
            scale, fraction, has_high = data.word(), data.flag(), data.flag()
            step, low, high = data.long_number(), data.long_number(), data.long_number()
            return nodes.Multiple(step, scale, low, high if has_high else None, fraction)
        case Op.JSON_STRING:
            return nodes.JsonString(next(children), plain=data.flag())
        case Op.JSON_OBJECT:
            return _object(children, data)
        case Op.DISTINCT_ARRAY:
            return _distinct_array(children, data)
        case Op.LABEL:
            return nodes.Label(next(children), tag=data.word())
        case Op.TOKEN:
            return nodes.Token(negated=data.flag(), ids=data.ranges(data.word()), names=data.texts())
        case Op.IF_SPECIAL:
            return nodes.IfSpecial(data.text(), *children)
        case Op.TOKEN_CAP:
            _, tokens = data.words(2)
            return nodes.TokenCap(next(children), tokens)
        case Op.SUBSTRINGS:
            text = data.text()
            characters = iter(text)
            return nodes.Substrings(["".join(islice(characters, size)) for size in data.words()] or text)
        case Op.LEXED:
            return nodes.Lexed(next(children), margins=list(children))
        case Op.SPACED:
            body, *ignored = children
            return nodes.Spaced(body, [each for each in ignored if isinstance(each, nodes.Lexeme)])
        case Op.LEXEME:
            return nodes.Lexeme(pattern=next(children), only=next(children), anywhere=data.flag())
        case Op.LINE_END:
            return nodes.LineEnd(next(children))
        case Op.BLOCK:
            return nodes.Block(next(children))
    raise NotImplementedError(op)


def _object(children: Iterator[Node], data: _RecordData) -> nodes.JsonObject:
    punctuation, colon = nodes.Punctuation(*islice(children, 4)), next(children)
    low, high = data.counts()
    extras_anywhere, plain, bare = data.flags(3)
    members = []
    for value in islice(children, data.word()):
        required, ordered = data.flags(2)
        implies = data.words(data.word())
        members.append(nodes.Member(data.text(), value, required, ordered, implies))
    extras = [(keys, next(children)) for keys in children]
    return nodes.JsonObject(punctuation, colon, members, extras, low, high, extras_anywhere, plain, bare)


def _distinct_array(children: Iterator[Node], data: _RecordData) -> nodes.DistinctArray:
    punctuation = nodes.Punctuation(*islice(children, 4))
    strings, others, compact = islice(children, 3)
    low, high = data.counts()
    plain = data.flag()
    quotas = [nodes.Quota(first, next(children), next(children), *data.counts()) for first in children]
    return nodes.DistinctArray(punctuation, strings, others, low, high, plain, compact, quotas)
