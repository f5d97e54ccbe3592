"""Node constructors that simplify as they build, so that equivalent expressions become one node."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from operator import is_

from maskwright.errors import LimitError
from maskwright.ir import charset
from maskwright.ir.charset import Range, Ranges
from maskwright.ir.nodes import (
    ANY_CHAR,
    ANY_TEXT,
    EMPTY_TEXT,
    NOTHING,
    Alt,
    Chars,
    Label,
    Look,
    Node,
    NonEmpty,
    Repeat,
    Seq,
    Words,
)
from maskwright.limits import Work

ENDLESS = 2**62
"""Lengths saturate here, so that rules which double cost no big arithmetic."""

# Larger parts are shared and not spliced into their parents, which keeps chains of rules linear.
_MOST_SPLICED = 32
_LONGEST_JOINED = 256
_DEEPEST_FACTORING = 16
_NODE_COST = 4
_TEXTS = frozenset({Chars, Words})

_Counts = tuple[int, int | None]


class Builder:
    """Makes interned nodes: equal parts are the same object. Every operand must come from this builder."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.shortest: dict[Node, int] = {EMPTY_TEXT: 0, NOTHING: ENDLESS, ANY_CHAR: 1, ANY_TEXT: 0}
        """A lower bound on each node's length, which is 0 exactly when it matches the empty text."""
        self.open: set[Node] = set()
        """The nodes that hold a part whose meaning depends on what is around it."""
        self._heavy: set[Node] = set()
        """The nodes that hold recursion or free text, which the core never takes into a larger head."""
        self._interned: dict[Hashable, Node] = {
            tuple(ANY_CHAR.ranges): ANY_CHAR,
            (ANY_CHAR, 0, None): ANY_TEXT,
        }

    def adopt(self, node: Node, shortest: int, *, is_open: bool = False) -> Node:
        """Take in a node that is made elsewhere, and is never looked into."""
        self.shortest[node] = shortest
        self._heavy.add(node)
        if is_open:
            self.open.add(node)
        return node

    def chars(self, ranges: Ranges) -> Node:
        self.work.spend(1 + len(ranges) // 16)
        if not ranges or (ranges[0][0] >= 0xD800 and ranges[-1][1] <= 0xDFFF):
            return NOTHING
        return self._interned.get(ranges) or self._add(ranges, Chars(ranges), 1)

    def text(self, text: str) -> Node:
        if len(text) < 2:
            return self.chars(((ord(text), ord(text)),)) if text else EMPTY_TEXT
        self.work.spend(1 + len(text) // 64)
        if not text.isascii() and _has_surrogate(text):
            return NOTHING
        return self._interned.get(text) or self._add(text, Words((text,)), len(text))

    def look(self, body: Node, *, behind: bool = False, negated: bool = False) -> Node:
        # Its length counts as 1, since no law about parts that can be empty holds for it.
        key = (Look, body, behind, negated)
        node = self._interned.get(key) or self._add(key, Look(body, behind, negated), 1)
        self.open.add(node)
        return node

    def label(self, body: Node, tag: int) -> Node:
        if body is NOTHING or body is EMPTY_TEXT:
            return body
        key = (Label, body, tag)
        return self._interned.get(key) or self._add(key, Label(body, tag), self.shortest[body], (body,))

    def non_empty(self, node: Node) -> Node:
        if self.shortest[node]:
            return node
        return self.alt([self._non_empty_branch(branch) for branch in branches(node)])

    def _non_empty_branch(self, node: Node) -> Node:
        if self.shortest[node]:
            return node
        if node is EMPTY_TEXT:
            return NOTHING
        if type(node) is Repeat and self.shortest[node.body]:
            return self.repeat(node.body, 1, node.high)
        key = (NonEmpty, node)
        return self._interned.get(key) or self._add(key, NonEmpty(node), 1, (node,))

    def repeat(self, body: Node, low: int = 0, high: int | None = None) -> Node:
        self.work.spend()
        if high == 0 or body is EMPTY_TEXT:
            return EMPTY_TEXT
        if body is NOTHING:
            return NOTHING if low else EMPTY_TEXT
        if not self.shortest[body]:
            if high == 1:
                return body
            low = 0
        elif low == high == 1 or (low and type(body) is Look):
            return body
        if high is None and low <= 1:
            body = self.loop_body(body)
        while type(body) is Repeat and (counts := self._nested_counts(body, low, high)):
            body, (low, high) = body.body, counts
        if high is None and low <= 1 and body in self._heavy and (runs := self._runs_between(body, low)):
            return runs
        key = (body, low, high)
        shortest = low * self.shortest[body]
        node = self._interned.get(key) or self._add(key, Repeat(body, low, high), shortest, (body,))
        if high != 1 and _holds_most_ascii(branches(body)[0]):
            self._heavy.add(node)
        return node

    def _runs_between(self, body: Node, low: int) -> Node | None:
        """Rewrite `([^<] | element)*` as `[^<]* (element [^<]*)*`, so that the text has a cached mask."""
        letter, *others = branches(body)
        if type(letter) is not Chars or body in self.open:
            return None
        run = self.repeat(letter)
        step = self.seq((self.alt(others), run))
        if low:
            return self.seq((self.alt((self.repeat(letter, 1), step)), self.repeat(step)))
        return self.seq((run, self.repeat(step)))

    def loop_body(self, node: Node) -> Node:
        """A simpler node with the same closure: `(a+ | b?)*` needs only `a | b`."""
        options = branches(node.body if type(node) is Repeat and node.low <= 1 else node)
        self.work.spend(len(options) // 8)
        if type(node) is not Repeat and Repeat not in map(type, options):
            return node
        return self.alt([item.body if type(item) is Repeat and item.low <= 1 else item for item in options])

    def seq(self, items: Sequence[Node]) -> Node:
        if len(items) == 1:
            return items[0]
        flat: list[Node] = []
        for item in items:
            if type(item) is Seq and len(item.items) <= _MOST_SPLICED:
                flat += item.items
            elif item is NOTHING:
                return NOTHING
            else:
                flat.append(item)
        self.work.spend(3 + len(flat) * 3 // 2)
        # Most sequences of a large grammar have nothing to join.
        has_texts = has_repeats = False
        last = None
        for item in flat:
            if type(item) is Repeat or item is last:
                has_repeats = True
            if type(item) is Chars or type(item) is Words:
                has_texts = True
            last = item
        if has_repeats and _may_join_repeats(flat):
            flat = self._join_repeats(flat)
        parts = self._join_texts(flat) if has_texts else tuple(flat)
        if len(parts) < 2:
            return parts[0] if parts else EMPTY_TEXT
        key = (Seq, parts)
        return self._interned.get(key) or self._add(key, Seq(parts), self._sum_of_shortest(parts), parts)

    def alt(self, items: Sequence[Node], *, _depth: int = 0) -> Node:
        if len(items) == 1:
            return items[0]
        flat: dict[Node, None] = {}
        optional = False
        for item in items:
            if type(item) is Repeat and item.low == 0 and item.high == 1:
                optional, item = True, item.body
            if item is EMPTY_TEXT:
                optional = True
            elif type(item) is Alt and len(item.items) <= _MOST_SPLICED:
                flat.update(dict.fromkeys(item.items))
            else:
                flat[item] = None
        self.work.spend(3 + len(flat))
        options = list(flat)
        kinds = set(map(type, options))
        if Seq in kinds and _depth < _DEEPEST_FACTORING and (factored := self._factor(options, _depth)):
            options, kinds = factored, set(map(type, factored))
        if Repeat in kinds:
            options = self._pool_repeats(options)
            kinds.update(map(type, options))
        parts = tuple(dict.fromkeys(options)) if kinds.isdisjoint(_TEXTS) else self._pool_texts(options)
        if len(parts) < 2:
            node = parts[0] if parts else NOTHING
        else:
            key = (Alt, frozenset(parts))
            node = self._interned.get(key) or self._add(
                key, Alt(parts), min(map(self.shortest.__getitem__, parts)), parts
            )
        return self.repeat(node, 0, 1) if optional else node

    def _sum_of_shortest(self, parts: Sequence[Node]) -> int:
        total = 0
        for part in parts:
            total += self.shortest[part]
        return total

    def _add(self, key: Hashable, node: Node, shortest: int, parts: Iterable[Node] = ()) -> Node:
        self.work.spend(_NODE_COST)
        self._interned[key] = node
        self.shortest[node] = shortest if shortest < ENDLESS else ENDLESS
        if self.open and not self.open.isdisjoint(parts):
            self.open.add(node)
        if self._heavy and not self._heavy.isdisjoint(parts):
            self._heavy.add(node)
        return node

    def _nested_counts(self, inner: Repeat, low: int, high: int | None) -> _Counts | None:
        """The counts of `inner{low,high}` as one repeat, if they have no gap and are within the limit."""
        if low != high:
            reach = 0 if low == 0 else ENDLESS if inner.high is None else low * inner.high
            if reach + 1 < (low + 1) * inner.low:
                return None
        counts = self._within_limit(low * inner.low, high * inner.high if high and inner.high else None)
        # Two counters in one another still match quickly, but each further one multiplies the states.
        if counts is None and type(inner.body) is Repeat:
            raise LimitError.past("max_repeat", self.work.limits.max_repeat)
        return counts

    def _within_limit(self, low: int, high: int | None) -> _Counts | None:
        return (low, high) if (high or low) <= self.work.limits.max_repeat else None

    def _join_repeats(self, items: list[Node]) -> list[Node]:
        """Turn `x x? x*`, `x y (x y)?` and `(x y)? x y` into one repeat each."""
        joined: list[Node] = []
        for item in items:
            while joined and (match := self._repeat_ending_in(joined, item)):
                taken, item = match
                del joined[-taken:]
            joined.append(item)
        return joined

    def _repeat_ending_in(self, before: list[Node], item: Node) -> tuple[int, Node] | None:
        """How many nodes at the end of `before` make one repeat with `item`, and that repeat."""
        last = before[-1]
        body, low, high = _as_repeat(item)
        last_body, last_low, last_high = _as_repeat(last)
        taken = 1
        if last_body is body or last is body:
            if item is body is last and _single_text(body):
                return None
            if last is body:
                last_low = last_high = 1
        elif type(body) is Seq and tuple(before[-len(body.items) :]) == body.items:
            taken, last_low, last_high = len(body.items), 1, 1
        else:
            return self._repeat_before_its_body(before, item)
        counts = self._within_limit(low + last_low, high + last_high if high and last_high else None)
        if counts is None:
            return (1, self.repeat(item, 2, 2)) if last is item else None
        return taken, self.repeat(body, *counts)

    def _repeat_before_its_body(self, before: list[Node], item: Node) -> tuple[int, Node] | None:
        # Short bodies only: this is tried for nearly every item.
        for taken, loop in enumerate(before[:-5:-1], 1):
            if type(loop) is Repeat and type(loop.body) is Seq and loop.body.items[-1] is item:
                counts = self._within_limit(loop.low + 1, loop.high and loop.high + 1)
                if counts and (*before[len(before) - taken + 1 :], item) == loop.body.items:
                    return taken, self.repeat(loop.body, *counts)
        return None

    def _join_texts(self, items: list[Node]) -> tuple[Node, ...]:
        joined: list[Node] = []
        run = ""
        for item in items:
            text = _single_text(item)
            if text and run and len(run) + len(text) <= _LONGEST_JOINED:
                run += text
                joined[-1] = self.text(run)
            else:
                run = text
                joined.append(item)
        return tuple(joined)

    def _factor(self, items: list[Node], depth: int) -> list[Node] | None:
        """Turn `x y | x z` into `x (y | z)`: nested, each such choice would double the ways to be in `x`.

        `None` if no two begin alike.
        """
        by_first: dict[Node, list[Node]] = {}
        for item in items:
            by_first.setdefault(item.items[0] if type(item) is Seq else item, []).append(item)
        if len(by_first) == len(items):
            return None
        factored = []
        for group in by_first.values():
            if len(group) == 1:
                factored.append(group[0])
                continue
            runs = list(map(steps, group))
            shared = 0
            for column in zip(*runs, strict=False):
                if column.count(column[0]) < len(column):
                    break
                shared += 1
            rest = self.alt([self.seq(run[shared:]) for run in runs], _depth=depth + 1)
            factored.append(self.seq((*runs[0][:shared], rest)))
        return factored

    def _pool_repeats(self, items: list[Node]) -> list[Node]:
        """Turn `x | x{2} | x{3,5}` into one repeat."""
        by_body: dict[Node, list[tuple[int, int, Node]]] = {}
        for item in items:
            body, low, high = _as_repeat(item)
            by_body.setdefault(body, []).append((low, high or ENDLESS, item))
        pooled = []
        for body, repeats in by_body.items():
            if len(repeats) == 1:
                pooled.append(repeats[0][2])
                continue
            for low, high in charset.merge((low, high) for low, high, _ in repeats):
                pooled.append(self.repeat(body, low, None if high == ENDLESS else high))
        return pooled

    def _pool_texts(self, items: list[Node]) -> tuple[Node, ...]:
        """Gather single characters into one `Chars`, and longer literals into one `Words`."""
        classes: list[Node] = []
        literals: list[Node] = []
        others: list[Node] = []
        ranges: list[Range] = []
        texts: list[str] = []
        for item in items:
            if type(item) is Chars:
                self.work.spend(len(item.ranges) // 2)
                classes.append(item)
                ranges += item.ranges
            elif type(item) is Words and len(item.texts) <= _LONGEST_JOINED:
                self.work.spend(len(item.texts) // 8)
                literals.append(item)
                texts += item.texts
            else:
                others.append(item)
        if len(classes) > 1:
            classes = [self.chars(charset.merge(ranges))]
        if len(literals) > 1:
            key = frozenset(texts)
            shortest = min(map(len, texts))
            literals = [
                self._interned.get(key) or self._add(key, Words(tuple(dict.fromkeys(texts))), shortest)
            ]
        return tuple(dict.fromkeys((*classes, *literals, *others)))


def steps(node: Node) -> Sequence[Node]:
    """`node` as the items of a sequence."""
    return node.items if type(node) is Seq else (node,)


def branches(node: Node) -> Sequence[Node]:
    """`node` as the items of a choice."""
    return node.items if type(node) is Alt else (node,)


def _may_join_repeats(items: list[Node]) -> bool:
    """Whether anything comes twice, be it alone or in a repeat. That is far quicker to see than where."""
    met = set(items)
    if len(met) < len(items) and any(map(is_, items, items[1:])):
        return True
    for item in items:
        if type(item) is Repeat:
            body = item.body
            if body in met or (type(body) is Seq and met.issuperset(body.items)):
                return True
            met.add(body)
    return False


def _as_repeat(node: Node) -> tuple[Node, int, int | None]:
    return (node.body, node.low, node.high) if type(node) is Repeat else (node, 1, 1)


def _single_text(node: Node) -> str:
    """The one text that a literal node matches, or "" for any other node."""
    if type(node) is Words:
        return node.texts[0] if len(node.texts) == 1 else ""
    if type(node) is Chars and node.ranges[0][0] == node.ranges[-1][1]:
        return chr(node.ranges[0][0])
    return ""


def _holds_most_ascii(node: Node) -> bool:
    return (
        type(node) is Chars
        and sum(min(high, 127) + 1 - low for low, high in node.ranges[:64] if low < 128) > 64
    )


def _has_surrogate(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False
