"""Derives a text from a grammar, with the choices that a person would make in writing an example."""

from __future__ import annotations

import json
import math
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from random import Random
from typing import Any, TypeVar

from maskwright.errors import GrammarError
from maskwright.explain.samples import filler
from maskwright.explain.samples.graph import NodeGraph, below
from maskwright.explain.samples.walk import walk
from maskwright.ir import nodes
from maskwright.ir.nodes import Node, children

Part = str | Node
"""Finished text, or a node that is still to be derived."""
_Branch = TypeVar("_Branch", bound=Part)
_Loop = nodes.Repeat | nodes.Lazy

# No text that matches holds a surrogate, so one can stand for "a space, if it reads better" until the end.
_GAP = "\ud800"
_LINE_END, _INDENT, _DEDENT = "\ud801", "\ud802", "\ud803"
_NO_SPACE_AFTER = frozenset("([{.")
_NO_SPACE_BEFORE = frozenset(")]},;:.")
_IN_NUMBERS = frozenset("0123456789+-.eE")
_WHITESPACE = frozenset(string.whitespace)
_SMALL_PART = 60
_LARGEST_NUMBER = 1000
_GUESSES = 12
_LENGTH_OF_A_PART = 40
_LONGEST_OPTIONAL_PART = 2000
_MAX_STEPS = 2_000_000


class _Stuck(Exception):
    """This derivation has no way on. Another may."""


class Deriver:
    def __init__(self, graph: NodeGraph, random: Random) -> None:
        self._graph = graph
        self._shortest = graph.shortest
        self._random = random
        self._taken: Counter[tuple[Node, Part]] = Counter()
        """How often each branch of each choice was taken, so that later samples show the others."""
        self._alphabet = cache(_alphabet_of)
        self._singles = cache(_singles_of)
        self._ignores_space = cache(_takes_space)
        self._comments = self._find_comments()
        self._eagerness = 0.0
        self._allowance = 0
        """How many more optional parts this text may have. At 0, each part takes its shortest way."""
        self._steps = 0

    def derive(self) -> str | None:
        self._eagerness = self._random.uniform(0.3, 0.8)
        self._allowance = self._random.randint(8, 40)
        self._steps = 0
        try:
            text = self._text(self._graph.root)
            text.encode()
        except (_Stuck, GrammarError, RecursionError, UnicodeError):
            return None
        return text

    def _text(self, node: Node) -> str:
        """Parts are derived in random order, or the first ones would use up the whole allowance."""
        tree: list[Any] = [node]
        pending = [(tree, 0)]
        while pending:
            siblings, at = pending.pop()
            parts = list(self._expand(siblings[at]))
            siblings[at] = parts
            places = [(parts, place) for place, part in enumerate(parts) if isinstance(part, Node)]
            self._random.shuffle(places)
            pending += places
        return _indented(_spaced("".join(_leaves(tree))))

    def _expand(self, node: Node) -> Iterable[Part]:
        self._steps += 1
        if node not in self._shortest or self._steps > _MAX_STEPS:
            raise _Stuck
        if isinstance(node, nodes.Seq | nodes.Alt | _Loop) and (stock := self._stock_text(node)) is not None:
            return [stock]
        match node:
            case nodes.Chars():
                return [filler.character(self._random, node.ranges)]
            case nodes.Words():
                return [self._least_taken(node, node.texts)]
            case nodes.Seq():
                return self._sequence(node.items)
            case nodes.Alt():
                return [self._branch(node)]
            case nodes.Repeat() | nodes.Lazy():
                return self._repeat(node)
            case nodes.Meet() | nodes.Scope() | nodes.Multiple() | nodes.TokenCap():
                return [self._checked(node)]
            case nodes.JsonString():
                return [_quoted(self._string(node.value))]
            case nodes.JsonObject():
                return self._object(node)
            case nodes.DistinctArray():
                return self._distinct_array(node)
            case nodes.IfSpecial():
                return [node.otherwise]
            case nodes.Look():
                return []
            case nodes.Lexed():
                return [node.body]
            case nodes.Lexeme():
                return [node.pattern]
            case nodes.Spaced():
                return [node.body, _GAP if any(map(self._ignores_space, node.ignored)) else ""]
            case nodes.LineEnd():
                return [_LINE_END]
            case nodes.Block():
                return [_INDENT, node.body, _DEDENT]
        return children(node) or [self._checked(node)]

    def _wants_more(self, part: Node, chance: float) -> bool:
        if self._allowance <= 0 or part not in self._shortest or self._random.random() >= chance:
            return False
        self._allowance -= 1 + self._shortest[part] // _LENGTH_OF_A_PART
        return self._shortest[part] < _LONGEST_OPTIONAL_PART

    def _least_taken(self, choice: Node, branches: Sequence[_Branch]) -> _Branch:
        fewest = min(self._taken[choice, branch] for branch in branches)
        weights = [(1 + self._taken[choice, branch] - fewest) ** -2 for branch in branches]
        (branch,) = self._random.choices(branches, weights)
        self._taken[choice, branch] += 1
        return branch

    def _branch(self, node: nodes.Alt) -> Node:
        shortest = self._shortest
        most = shortest[node] + (_LONGEST_OPTIONAL_PART if self._allowance > 0 else 0)
        branches = [item for item in node.items if shortest.get(item, math.inf) <= most]
        if (alphabet := self._alphabet(node)) and alphabet <= _IN_NUMBERS:
            branches = [item for item in branches if "e" not in (self._alphabet(item) or ())] or branches
        branch = self._least_taken(node, branches)
        self._allowance -= math.ceil((shortest[branch] - shortest[node]) / _LENGTH_OF_A_PART)
        return branch

    def _sequence(self, items: Sequence[Node]) -> list[Part]:
        """A letter and then a run of letters, as in an identifier, make one word."""
        parts: list[Part] = list(items)
        for at, (first, rest) in enumerate(pairwise(items)):
            if isinstance(first, nodes.Chars) and isinstance(rest, _Loop) and self._has_letters(rest.body):
                parts[at] = letter = filler.character(self._random, first.ranges)
                parts[at + 1] = self._letters(rest, after=letter)
        return parts

    def _repeat(self, node: _Loop) -> list[Part]:
        if _most(node) > 1 and self._has_letters(node.body):
            return [self._letters(node)]
        more = 0
        while node.low + more < _most(node) and self._wants_more(node.body, self._eagerness / (1 + more / 2)):
            more += 1
        return [node.body] * (node.low + more)

    def _has_letters(self, node: Node) -> bool:
        singles = self._singles(node)
        return singles.issuperset(string.ascii_lowercase) or singles.issuperset(string.ascii_uppercase)

    def _letters(self, repeat: _Loop, after: str = "") -> str:
        singles = self._singles(repeat.body)
        pieces = [filler.words(self._random, spaced=" " in singles, after=after)]
        length = len(pieces[0])
        while length < repeat.low:
            pieces.append(" " * (" " in singles) + filler.words(self._random, spaced=False))
            length += len(pieces[-1])
        text = "".join(pieces)[: repeat.high]
        return text if "a" in singles else text.upper()

    def _stock_text(self, node: Node) -> str | None:
        """Whitespace or an everyday number, if that is what the node stands for."""
        alphabet = self._alphabet(node)
        # A list such as 1-2-3 has the same characters as a number, so it is sometimes derived in full.
        if alphabet and alphabet <= _IN_NUMBERS and ("e" in alphabet or self._random.random() < 0.7):
            return self._first_fit(node, filler.numbers(self._random))
        if node in self._comments:
            return ""
        if self._is_blank(node):
            if self._first_fit(node, [" "]) is None:
                return self._first_fit(node, ["\n"] if self._shortest[node] else [""])
            return " " if self._shortest[node] else _GAP
        return None

    def _find_comments(self) -> set[Node]:
        """The repeats that follow some whitespace nearly wherever it stands, as those of `%ignore` do."""
        every = self._graph.nodes
        mentions = Counter(child for node in every for child in children(node))
        pairs = Counter(
            pair for node in every if isinstance(node, nodes.Seq) for pair in pairwise(node.items)
        )
        return {
            second
            for (first, second), count in pairs.items()
            if count >= max(3, mentions[first] / 2)
            and isinstance(second, _Loop)
            and not second.low
            and self._is_blank(first)
        }

    def _is_blank(self, node: Node) -> bool:
        alphabet = self._alphabet(node)
        return bool(alphabet and alphabet <= _WHITESPACE)

    def _first_fit(self, node: Node, texts: Iterable[str]) -> str | None:
        program = self._graph.program(node)
        return next((text for text in texts if program.matches(text.encode())), None)

    def _checked(self, node: Node) -> str:
        """A text for a regular node whose parts constrain each other, so that the core must check it."""
        text = self._first_fit(node, self._guesses(node))
        if text is None:
            text = walk(self._graph.program(node), self._random)
        if text is None:
            raise _Stuck
        return text

    def _guesses(self, node: Node) -> Iterator[str]:
        alphabet = self._alphabet(node)
        if alphabet and alphabet <= _IN_NUMBERS:
            yield from filler.numbers(self._random)
        if isinstance(node, nodes.Multiple):
            yield from (str(self._random.randrange(1000)) for _ in range(10 * _GUESSES))
            return
        operands = node.all_of if isinstance(node, nodes.Meet) else children(node)
        allowance = self._allowance
        for guess in range(_GUESSES):
            self._allowance = max(allowance, guess)
            yield self._text(operands[guess % len(operands)]) if operands else self._words()
            self._allowance = allowance

    def _words(self) -> str:
        return filler.words(self._random, spaced=True)

    def _string(self, value: Node) -> str:
        """The decoded value of a JSON string."""
        is_plain = isinstance(value, nodes.Words | _Loop)
        text = None if is_plain else self._first_fit(value, filler.strings(self._random))
        return self._text(value) if text is None else text

    def _object(self, node: nodes.JsonObject) -> list[Part]:
        members, low, high = node.members, node.low, _most(node)
        chosen = {at for at, member in enumerate(members) if member.required}
        for at in self._random.sample(range(len(members)), len(members)):
            value = members[at].value
            if at not in chosen and len(chosen) < high and value in self._shortest:
                is_wanted = len(chosen) < low or self._wants_more(value, self._eagerness)
                chosen.update([at] * is_wanted)
        chosen.update(*[members[at].implies for at in chosen])
        entries = {members[at].name: members[at].value for at in sorted(chosen)}

        # Undeclared keys appear only in a map, or where `minProperties` needs them.
        extras = self._readable_extras(node) if len(entries) < low or not members else []
        names = {member.name for member in members}
        for _ in range(2 * low + 3 if extras else 0):
            keys, value = self._random.choice(extras)
            if len(entries) < low or (
                not members and len(entries) < high and self._wants_more(value, self._eagerness)
            ):
                key = self._first_fit(keys, [filler.words(self._random, spaced=False)]) or self._string(keys)
                entries.update({} if key in names else {key: value})
        write_key = str if node.bare else _quoted
        parts: list[list[Part]] = [[write_key(key), node.colon, value] for key, value in entries.items()]
        return _collection(node.punctuation, parts)

    def _readable_extras(self, node: nodes.JsonObject) -> list[tuple[Node, Node]]:
        """Beside a pattern such as `^.*$`, the only other keys have a line break, and make poor examples."""
        possible, readable = [], []
        for keys, value in node.extras:
            has_text = keys in self._shortest and value in self._shortest
            if has_text and (example := self._graph.program(keys).example()) is not None:
                possible.append((keys, value))
                # The shortest key of a wide set may be a control character, so ordinary keys are tried too.
                if example.decode().isprintable() or self._first_fit(keys, ["key", "Key", "1", "x-key"]):
                    readable.append((keys, value))
        return readable or possible

    def _distinct_array(self, node: nodes.DistinctArray) -> list[Part]:
        groups: list[nodes.DistinctArray | nodes.Quota] = [node, *node.quotas]
        items: dict[str, None] = {}

        def add_item(group: nodes.DistinctArray | nodes.Quota) -> None:
            if kinds := [kind for kind in (group.strings, group.others) if kind in self._shortest]:
                kind = self._random.choice(kinds)
                items[_quoted(self._string(kind)) if kind is group.strings else self._text(kind)] = None

        for quota in node.quotas:
            for _ in range(quota.low):
                add_item(quota)
        for _ in range(8 * node.low + 3):
            if len(items) < node.low or (
                len(items) < _most(node) and self._wants_more(node.punctuation.separator, self._eagerness)
            ):
                add_item(self._random.choice(groups))
        return _collection(node.punctuation, [[item] for item in items])


def _most(node: _Loop | nodes.JsonObject | nodes.DistinctArray) -> float:
    return math.inf if node.high is None else node.high


def _takes_space(lexeme: nodes.Lexeme) -> bool:
    classes = (
        filler.ascii_in(node.ranges) for node in below(lexeme.pattern) if isinstance(node, nodes.Chars)
    )
    return any(" " in each and "a" not in each for each in classes)


def _alphabet_of(root: Node) -> frozenset[str] | None:
    """The characters in the texts of a small node, or `None` if it is large or holds JSON."""
    found: set[str] = set()
    for count, node in enumerate(below(root)):
        # A range of numbers has many parts for its exponents, and is still one value.
        if count >= (_LARGEST_NUMBER if found <= _IN_NUMBERS else _SMALL_PART):
            return None
        match node:
            case nodes.JsonString() | nodes.JsonObject() | nodes.DistinctArray() | nodes.Spaced():
                return None
            case nodes.Chars():
                # Unicode's classes of digits and of spaces count as their ASCII members.
                found |= filler.ascii_in(node.ranges) or {"?"}
            case nodes.Multiple():
                found.update(string.digits)
            case nodes.Words():
                found.update(*node.texts)
    return frozenset(found)


def _singles_of(node: Node) -> frozenset[str]:
    """The ASCII characters that a class, or a class among the branches of a choice, matches alone."""
    parts = node.items if isinstance(node, nodes.Alt) else [node]
    return frozenset().union(
        *[filler.ascii_in(part.ranges) for part in parts if isinstance(part, nodes.Chars)]
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _collection(marks: nodes.Punctuation, entries: list[list[Part]]) -> list[Part]:
    parts: list[Part] = [part for entry in entries for part in (marks.separator, *entry)]
    return [marks.open, *parts[1:], marks.close] if entries else [marks.empty]


def _leaves(tree: list[Any]) -> Iterator[str]:
    pending: list[Any] = [tree]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += reversed(part)
        else:
            yield part


def _indented(text: str) -> str:
    first, *others = text.split(_LINE_END)
    lines, depth = [first.rstrip(" ") if others else first], 0
    for line in others:
        depth += line.count(_INDENT) - line.count(_DEDENT)
        lines.append("    " * depth + line.strip(f" {_INDENT}{_DEDENT}"))
    return "\n".join(lines)


def _spaced(text: str) -> str:
    """Turn each gap into a space or nothing, as a person would type it."""
    pieces: list[str] = []
    for piece in filter(None, text.split(_GAP)):
        if pieces:
            before, after = pieces[-1][-1], piece[0]
            is_tight = before in _NO_SPACE_AFTER or after in _NO_SPACE_BEFORE
            pieces.append("" if is_tight or before.isspace() or after.isspace() else " ")
        pieces.append(piece)
    return "".join(pieces)
