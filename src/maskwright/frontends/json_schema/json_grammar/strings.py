"""Builds the grammar of a string."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from maskwright.errors import GrammarError
from maskwright.frontends import quoting, regex
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.patterns import load_counted
from maskwright.frontends.json_schema.scalars import has_string
from maskwright.frontends.json_schema.shapes import ANY_STRING, String, lower_limit
from maskwright.ir.combine import holding
from maskwright.ir.nodes import ANY_CHAR, ANY_TEXT, NOTHING, JsonString, Meet, Node, Repeat, Words
from maskwright.ir.table import flatten
from maskwright.limits import Work

_ANY_STRING_NODES = {plain: flatten(JsonString(ANY_TEXT, plain)) for plain in (False, True)}


class _FreeText(NamedTuple):
    barred: tuple[Node, ...]
    text: Node
    """Any value that is not barred."""
    string: Node


def _free_text(excludes: tuple[str, ...], markup: str | None, plain: bool) -> _FreeText:
    barred = [holding(Words(excludes))] if excludes else []
    barred += [holding(regex.constant(markup))] if markup else []
    text = _meet([], barred, 0, None)
    return _FreeText(tuple(barred), text, JsonString(text, plain) if barred else _ANY_STRING_NODES[plain])


# Every tool of a list bars the same few texts, so the table holds their nodes once.
_shared_free_text = lru_cache(maxsize=64)(_free_text)
_MOST_SHARED_CHARACTERS = 200


class Strings:
    def __init__(self, options: CompileOptions, work: Work) -> None:
        self._cap = options["max_string_length"]
        self._excludes = options["excludes"]
        self._markup = options["markup"]
        self._work = work
        escapes = options["ascii_escapes"]
        self.plain = escapes is False
        """Whether printable ASCII is written only as itself."""
        self.plain_patterns = self.plain or (escapes is None and options["for_writing"])
        """The same under a pattern, where a model that is refused a character would try an escape instead."""
        is_small = sum(map(len, self._excludes)) <= _MOST_SHARED_CHARACTERS
        made = (_shared_free_text if is_small else _free_text)(self._excludes, self._markup, self.plain)
        self.barred = made.barred
        """Texts that no string may be, whatever its schema."""
        self._free = made
        self.doubtful: list[Node] = []
        """Sets of strings in which a pattern stands beside something that may rule out all its matches."""
        self.any_text: Node = made.text if self._cap is None else self.limited([], [])

    def build(self, shape: String) -> Node:
        if len(shape.patterns) == 1 and shape.patterns[0].is_recursive and _has_only_patterns(shape):
            return quoting.json_string(
                quoting.without_markup(shape.patterns[0].inner, self.barred), plain=True
            )
        text = self.text(shape)
        if text is self._free.text or text is NOTHING:
            return NOTHING if text is NOTHING else self._free.string
        return JsonString(text, self.is_plain(shape))

    def is_plain(self, shape: String) -> bool:
        return shape.values is not None or (self.plain_patterns if shape.patterns else self.plain)

    def permits(self, text: str) -> bool:
        if self._markup and re.search(self._markup, text):
            return False
        return not any(part in text for part in self._excludes)

    def text(self, shape: String) -> Node:
        """The decoded values that may be written."""
        if shape.values is not None:
            self._work.spend(len(shape.values))
            if shape.patterns or shape.not_patterns or self.barred:
                words = [
                    word for word in shape.values if has_string(shape, word, True) and self.permits(word)
                ]
                return Words(words) if words else NOTHING
            return Words(tuple(shape.values))
        if shape is ANY_STRING:
            return self.any_text
        if any(pattern.is_recursive for pattern in shape.patterns):
            raise GrammarError(
                "a recursive grammar must be the only constraint on a JSON string, which is no key and no "
                "item of a set; put lengths and patterns into the grammar",
                keyword="format",
            )
        wanted = [pattern.inner for pattern in shape.patterns]
        unwanted = [pattern.outer for pattern in shape.not_patterns]
        if shape.excluded:
            self._work.spend(len(shape.excluded))
            unwanted.append(Words(sorted(shape.excluded)))
        text = self.limited(wanted, unwanted, shape.low, shape.high)
        if shape.not_patterns or len(wanted) + (shape.low > 1 or shape.high is not None) > 1:
            self.doubtful.append(text)
        return text

    def limited(
        self, wanted: list[Node], unwanted: list[Node], low: int = 0, high: int | None = None
    ) -> Node:
        """Texts in all of `wanted` and none of `unwanted`. The length cap is raised if none is that short."""
        most = self._work.limits.max_repeat
        if low > most:
            return NOTHING
        unwanted = [*unwanted, *self.barred]
        high = None if high is None else min(high, most)
        node = _meet(wanted, unwanted, low, high)
        if self._cap is None or (high is not None and high <= self._cap):
            return node
        capped = _meet(wanted, unwanted, low, min(max(low, self._cap), most))
        if not (wanted or unwanted) or not load_counted(capped, self._work).is_empty:
            return capped
        shortest = load_counted(node, self._work).example()
        if shortest is None:
            return NOTHING
        return _meet(wanted, unwanted, low, lower_limit(high, len(shortest.decode())))


def _has_only_patterns(shape: String) -> bool:
    has_length = shape.low or shape.high is not None
    return shape.values is None and not (has_length or shape.not_patterns or shape.excluded)


def _meet(wanted: list[Node], unwanted: list[Node], low: int, high: int | None) -> Node:
    if low or high is not None:
        wanted = [*wanted, Repeat(ANY_CHAR, low, high)]
    return Meet(wanted, unwanted) if unwanted or len(wanted) > 1 else wanted[0] if wanted else ANY_TEXT
