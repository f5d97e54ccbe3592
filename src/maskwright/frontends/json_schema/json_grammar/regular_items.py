"""The items of a `uniqueItems` array as regular nodes, in which the core can compare them by value."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from maskwright.frontends import regex
from maskwright.frontends.json_schema.formats import HEX
from maskwright.frontends.json_schema.json_grammar import keys
from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.json_grammar.layout import MAX_INDENTED_DEPTH
from maskwright.frontends.json_schema.json_grammar.numbers import decimal_text
from maskwright.frontends.json_schema.json_grammar.objects import without_implications
from maskwright.frontends.json_schema.json_grammar.order import declared_order, ordered_names
from maskwright.frontends.json_schema.shapes import (
    Array,
    Atom,
    Form,
    Number,
    Object,
    Shape,
    String,
    lower_limit,
)
from maskwright.frontends.json_schema.terms import TRUE, Term
from maskwright.frontends.json_text import UNESCAPED, WHITESPACE
from maskwright.ir.combine import chain, either, holding, repeat
from maskwright.ir.nodes import ANY_TEXT, NOTHING, Chars, Meet, Node, Punctuation, Repeat, Words, literal

_MAX_ITEM_DEPTH = 5
_MAX_FREE_DEPTH = 2
_MAX_ITEM_SHAPES = 400
_MAX_LISTED_STRINGS = 32
# A regular node needs a state for each set of keys that may have been written so far.
_MAX_KEY_STATES = 48

_QUOTE = literal('"')
_COLON = chain(Repeat(WHITESPACE), literal(":"))
_UNESCAPED = Chars(UNESCAPED)
_SHORT_ESCAPES = r'[^"\\\x00-\x1f]|\\["\\bfnrt]'
_SURROGATE_PAIR = rf"\\u[dD][89abAB]{HEX}{{2}}\\u[dD][c-fC-F]{HEX}{{2}}"
_LONG_ESCAPES = rf"\\/|\\u(?:[0-9a-cefA-CEF]{HEX}|[dD][0-7]){HEX}{{2}}|{_SURROGATE_PAIR}"
_PLAIN_BODY = f"(?:{_SHORT_ESCAPES})*"
_ANY_BODY = f"(?:{_SHORT_ESCAPES}|{_LONG_ESCAPES})*"
_SHORTEST_NUMBER = r"0|-?(?:[1-9][0-9]*(?:\.[0-9]*[1-9])?|0\.[0-9]*[1-9])"
# The core knows the mantissas from 0.01 up to 10,000. Past these exponents, different numbers are one float.
_COMPARABLE_NUMBER = (
    r"-?[0-9.]+|-?(?:[1-9][0-9]{0,3}(?:\.[0-9]+)?|0\.0?[1-9][0-9]*|0(?:\.0+)?)[eE][-+]?0*[12]?[0-9]{1,2}"
)

_Path = tuple[str | None, ...]


class ItemTexts(NamedTuple):
    """The fields of a `DistinctArray` that have these names."""

    strings: Node
    others: Node
    compact: Node | None


@dataclass(slots=True, eq=False)
class _Entry:
    """A key with its value."""

    node: Node
    required: bool


class RegularItems:
    """Writes items twice: as a model may write them, and *compactly*, with one text for each value.

    The core counts the compact texts to know how many distinct items there are. So the order of their keys
    depends only on the path from the item, and is the same in every shape that a value may fit.
    """

    def __init__(self, builder: BuildContext, level: int) -> None:
        self.builder = builder
        self.level = level
        self.is_complete = True
        """Whether no item, and no usual way to write one, has been left out."""
        self.lacks_sets = False
        """Whether a `uniqueItems` array inside an item has been held to one element."""
        self._is_compact = False
        self._ranks_at: dict[_Path, dict[str, int]] = {}
        self._key_texts_at: dict[_Path, list[str]] = {}
        self._shapes_left = min(_MAX_ITEM_SHAPES, builder.distinct_shapes_left)

    def of(self, form: Form) -> ItemTexts:
        builder, others = self.builder, tuple(shape for shape in form if not isinstance(shape, String))
        strings = either(builder.strings.text(shape) for shape in form if isinstance(shape, String))
        room = self._shapes_left, builder.distinct_shapes_left
        self._is_compact = False
        texts = self._form(others, ())
        if all(isinstance(shape, Atom) for shape in others):
            return ItemTexts(strings, texts, None)
        # With the same room, the same values are left out.
        self._shapes_left, builder.distinct_shapes_left = room
        self._is_compact = True
        return ItemTexts(strings, texts, self._form(others, ()))

    def _left_out(self) -> Node:
        self.is_complete = False
        return NOTHING

    def _term(self, term: Term, path: _Path) -> Node:
        form = self.builder.algebra.form(term)
        if term is TRUE and len(path) >= _MAX_FREE_DEPTH and path[-1] is None:
            self.is_complete = False
            form = tuple(shape for shape in form if not isinstance(shape, (Array, Object)))
        return self._form(form, path)

    def _form(self, form: Form, path: _Path) -> Node:
        if len(form) > len({shape.kind for shape in form}):
            with self.builder.any_order():
                return either([self._shape(shape, path) for shape in form])
        return either([self._shape(shape, path) for shape in form])

    def _shape(self, shape: Shape, path: _Path) -> Node:
        self.builder.work.spend(20)
        self._shapes_left -= 1
        self.builder.distinct_shapes_left -= 1
        if isinstance(shape, Atom):
            return literal(shape.kind)
        if isinstance(shape, Number):
            return self._number(shape)
        if isinstance(shape, String):
            is_plain = self._is_compact or self.builder.strings.plain
            return self._quoted(self.builder.strings.text(shape), _PLAIN_BODY if is_plain else _ANY_BODY)
        level = self.level + len(path) * self.builder.layout.step
        if len(path) >= _MAX_ITEM_DEPTH or level >= MAX_INDENTED_DEPTH or (path and self._shapes_left < 0):
            return self._left_out()
        if isinstance(shape, Array):
            return self._array(shape, path, level)
        cases = without_implications(self.builder, shape) if shape.implies else [shape]
        return either([self._object(case, path, level) for case in cases])

    def _number(self, shape: Number) -> Node:
        if self._is_compact and shape.values is not None and not shape.point:
            return Words([decimal_text(value) for value in shape.values])
        node = self.builder.shape(shape, 0)
        style = regex.constant(_SHORTEST_NUMBER if self._is_compact else _COMPARABLE_NUMBER)
        return NOTHING if node is NOTHING else Meet([node, style])

    def _quoted(self, text: Node, free_body: str = _PLAIN_BODY, other_than: Node | None = None) -> Node:
        body: Node
        if text is NOTHING or text is ANY_TEXT:
            body = regex.constant(free_body) if text is ANY_TEXT else NOTHING
        elif isinstance(text, Words):
            body = Words([_escaped(word) for word in text.texts])
        else:
            # `text` describes a decoded value, which equals its JSON text only where nothing is escaped.
            self.is_complete = False
            body = Meet([text, Repeat(_UNESCAPED)])
        return chain(_QUOTE, body if other_than is None else Meet([body], [other_than]), _QUOTE)

    def _array(self, shape: Array, path: _Path, level: int) -> Node:
        marks = self.builder.layout.marks(level, fixed=self._is_compact).array
        cap = self.builder.options["max_items"]
        words = self._listed_strings(shape) if shape.unique else None
        high = lower_limit(shape.high, None if cap is None else max(cap, shape.low))
        if shape.unique and words is None:
            high, self.is_complete, self.lacks_sets = lower_limit(high, 1), False, True
        high = lower_limit(high, None if high is None else self.builder.work.limits.max_repeat)
        if shape.counts or shape.repeats or (high is not None and shape.low > high):
            return self._left_out()
        leading = (shape.prefix or (shape.rest,))[:high]
        items = {term: self._term(term, (*path, None)) for term in dict.fromkeys((*leading, shape.rest))}
        more = None if high is None else high - len(leading)
        node = chain(
            repeat(chain(marks.separator, items[shape.rest]), max(shape.low - len(leading), 0), more),
            marks.close,
        )
        for index in reversed(range(len(leading))):
            lead, end = (marks.separator, marks.close) if index else (marks.open, marks.empty)
            node = either([chain(lead, items[leading[index]], node), end if index >= shape.low else NOTHING])
        if words and node is not NOTHING:
            node = Meet([node], [holding(chain(word, ANY_TEXT, word)) for word in words])
        return node if leading else marks.empty

    def _listed_strings(self, shape: Array) -> list[Node] | None:
        """Each item in its quotes, if they are a few strings. A regular node can bar those from repeating."""
        form = self.builder.algebra.form(shape.rest)
        only = form[0] if len(form) == 1 and not shape.prefix and shape.low <= 1 else None
        if not isinstance(only, String) or only.values is None or len(only.values) > _MAX_LISTED_STRINGS:
            return None
        return [literal(f'"{_escaped(value)}"') for value in only.values]

    def _object(self, shape: Object, path: _Path, level: int) -> Node:
        builder, marks = self.builder, self.builder.layout.marks(level, fixed=self._is_compact)
        if shape.witnesses or shape.unfinished or shape.low > max(len(shape.required), 1):
            return self._left_out()
        if shape.high is not None and shape.high < len(shape.required):
            return NOTHING
        entries = self._entries(shape, path, marks.colon)
        if self._is_compact:
            filled = _in_orders(list(entries.values()), [], marks.object)
        else:
            filled = self._in_any_order(
                entries, ordered_names(shape, builder.property_order), path, marks.object
            )
        empty = NOTHING if shape.low or shape.required else marks.object.empty
        return either([empty, chain(marks.object.open, filled)])

    def _entries(self, shape: Object, path: _Path, colon: Node) -> dict[str | None, _Entry]:
        """By name, in the compact order. `None` stands for one undeclared key, since two could be equal."""
        builder = self.builder
        ranks, key_texts = self._ranks_at.setdefault(path, {}), self._key_texts_at.setdefault(path, [])
        asked = ordered_names(shape, builder.property_order) if shape.fixed_orders else ()
        for name in (*asked, *declared_order(shape), *shape.properties):
            if name not in ranks:
                ranks[name] = len(ranks)
                key_texts.append(_escaped(name))
        entries: dict[str | None, _Entry] = {}
        for name in sorted(shape.properties, key=ranks.__getitem__):
            key = self._quoted(Words((name,)) if keys.is_allowed(builder, shape.keys, name) else NOTHING)
            value = self._term(shape.properties[name], (*path, name))
            entries[name] = _Entry(chain(key, colon, value), name in shape.required)
        # Later shapes add to `key_texts`, so the undeclared key is never one that they declare.
        extras = [
            chain(self._quoted(names, other_than=Words(key_texts)), colon, self._term(value, (*path, None)))
            for names, value in keys.regions(builder, shape)
        ]
        entries[None] = _Entry(either(extras), False)
        optional = [
            name for name, entry in entries.items() if not entry.required and entry.node is not NOTHING
        ]
        kept = optional if shape.high is None else optional[: shape.high - len(shape.required)]
        self.is_complete &= not extras and kept == optional
        return {name: entry for name, entry in entries.items() if entry.required or name in kept}

    def _in_any_order(
        self, entries: dict[str | None, _Entry], ordered: Collection[str], path: _Path, marks: Punctuation
    ) -> Node:
        fixed = [entry for name, entry in entries.items() if name in ordered]
        free = [entry for name, entry in entries.items() if name not in ordered]
        if _are_few(fixed, free):
            self.builder.work.spend(4 * len(free) * (len(fixed) + 1) << len(free))
            return _in_orders(fixed, free, marks)

        # Optional keys become a loop, less the texts that have one of them twice. That test ignores nesting,
        # so a key that an inner object also declares keeps its place.
        self.is_complete = False
        self.builder.work.spend(40 * len(entries) + len(self._ranks_at))
        inner = {n for at, names in self._ranks_at.items() if at[: len(path)] == path != at for n in names}
        looped = {
            name: entry
            for name, entry in entries.items()
            if not (name is None or entry.required or name in ordered or name in inner)
        }
        fixed = [entry for name, entry in entries.items() if name not in looped]
        loose = _in_orders(fixed, [], marks, either(entry.node for entry in looped.values()))
        uses = [chain(literal(f'"{_escaped(name)}"'), _COLON) for name in looped]
        twice = either(chain(use, ANY_TEXT, use) for use in uses)
        return Meet([loose], [holding(twice)])


def _are_few(fixed: Sequence[_Entry], free: Sequence[_Entry]) -> bool:
    return not free or (len(fixed) + 1) << len(free) <= _MAX_KEY_STATES


def _in_orders(
    fixed: Sequence[_Entry], free: Sequence[_Entry], marks: Punctuation, looped: Node = NOTHING
) -> Node:
    """One or more entries, and the closing brace.

    Those that are `fixed` keep their order, each that is `free` may stand anywhere once, and `looped` may
    stand anywhere any number of times.
    """
    # For each set of free entries that are still unwritten, these hold the texts from the next fixed one on.
    subsets = [frozenset(left) for size in range(len(free) + 1) for left in combinations(free, size)]
    ranks = {entry: rank for rank, entry in enumerate(free)}
    loop = repeat(chain(marks.separator, looped))
    starting_fixed: dict[frozenset[_Entry], Node] = dict.fromkeys(subsets, NOTHING)
    after_entry: dict[frozenset[_Entry], Node] = {}
    filled: Node = NOTHING
    needs_fixed = False
    for entry in (None, *reversed(fixed)):
        needs_fixed |= entry is not None and entry.required
        for left in subsets:
            if entry is not None:
                skipping = NOTHING if entry.required else starting_fixed[left]
                starting_fixed[left] = either([chain(entry.node, after_entry[left]), skipping])
            firsts = sorted(left, key=ranks.__getitem__)
            filled = either([starting_fixed[left], *[chain(e.node, after_entry[left - {e}]) for e in firsts]])
            close = NOTHING if needs_fixed or any(other.required for other in left) else marks.close
            after_entry[left] = chain(loop, either([close, chain(marks.separator, filled)]))
    return either([filled, chain(looped, after_entry[subsets[-1]])])


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
