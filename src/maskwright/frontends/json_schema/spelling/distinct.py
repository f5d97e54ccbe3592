"""Spells `uniqueItems`. The core compares items' texts less their whitespace, so each value has one such."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import permutations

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
from maskwright.frontends.json_schema.spelling import keys
from maskwright.frontends.json_schema.spelling.context import MAX_SHAPES, Spelling
from maskwright.frontends.json_schema.spelling.digits import DIGITS, NONZERO, POINT
from maskwright.frontends.json_schema.spelling.layout import MAX_INDENTED_DEPTH
from maskwright.frontends.json_schema.spelling.numbers import SIGN, WHOLE, decimal_text
from maskwright.frontends.json_schema.spelling.objects import without_implications
from maskwright.frontends.json_schema.spelling.order import declared_order, ordered_names
from maskwright.frontends.json_schema.spelling.unspellable import Unspellable
from maskwright.frontends.json_schema.terms import TRUE, Term
from maskwright.frontends.json_text import UNESCAPED
from maskwright.ir.combine import chain, either, holding, repeat
from maskwright.ir.nodes import (
    ANY_TEXT,
    EMPTY_TEXT,
    NOTHING,
    Chars,
    DistinctArray,
    Meet,
    Node,
    Punctuation,
    Quota,
    Repeat,
    Words,
    literal,
)

MAX_ITEM_DEPTH = 5
_MAX_FREE_DEPTH = 2
_MAX_ITEM_SHAPES = 400
_MAX_PERMUTED_KEYS = 4
_MAX_SHAPES_IN_OTHER_ORDERS = 400
_MAX_LISTED_STRINGS = 32

_QUOTE = literal('"')
_UNESCAPED = Chars(UNESCAPED)
_ANY_STRING_BODY = Repeat(either([_UNESCAPED, Words(["\\" + mark for mark in '"\\bfnrt'])]))
_FRACTION = chain(POINT, DIGITS, NONZERO)
_MINUS_ZERO = Words(("-0", "-0.0"))
_NUMBER_STYLES = {
    False: chain(SIGN, WHOLE, Repeat(_FRACTION, 0, 1)),
    True: chain(SIGN, WHOLE, either([_FRACTION, literal(".0")])),
}

_Path = tuple[str | None, ...]


def spell_distinct(speller: Spelling, shape: Array, level: int, marks: Punctuation, single: Node) -> Node:
    """Arrays of distinct items of one term, or else `single`: those too short to repeat, spelled freely."""
    form, below = speller.algebra.form(shape.rest), level + speller.layout.step
    kinds = [speller.algebra.form(term) for term in _kinds_of_item(speller, shape)]
    options: list[Node] = []
    for order in _key_orders(speller, form):
        # Other orders are a courtesy, which must not take the room that later arrays need.
        if options and speller.distinct_shapes_left < MAX_SHAPES - _MAX_SHAPES_IN_OTHER_ORDERS:
            break
        # JSON writers put `.0` on either all of a field's whole numbers or none.
        for pointed in (False, True):
            spelling = _OneSpelling(speller, below, pointed, order)
            (texts, others, compact), *counted = items = [spelling.items(kind) for kind in kinds]
            if any(part is not NOTHING for item in items for part in item[:2]):
                quotas = [Quota(*item, n.low, n.high) for item, n in zip(counted, shape.counts, strict=True)]
                plain = speller.strings.plain
                options.append(
                    DistinctArray(marks, texts, others, shape.low, shape.high, plain, compact, quotas)
                )
            if not spelling.has_floats:
                break
    if not options and form and single is NOTHING:
        raise Unspellable(shape.unique, "these items have no regular spelling in which to compare them")
    if shape.low > 1:
        speller.doubtful.append(either(options))
    speller.may_be_empty |= shape.low > 0 or bool(shape.counts)
    speller.has_left_out |= any(isinstance(item, (Array, Object)) for item in form)
    is_exact = options and all(isinstance(item, String) for item in form)
    return either(options if is_exact else [single, *options])


def one_spelling(speller: Spelling, scalars: Sequence[Shape]) -> Node:
    """A regular node with one text for each of these values."""
    spelling = _OneSpelling(speller, 0, False, ())
    return either([spelling.shape(shape, ()) for shape in scalars])


def _kinds_of_item(speller: Spelling, shape: Array) -> list[Term]:
    """The items that no `contains` counts, and then those of each. An item that two count is left out."""
    terms = speller.algebra.terms
    speller.has_left_out |= len(shape.counts) > 1
    return [
        terms.all_of([shape.rest, *[n.term if n is own else terms.negate(n.term) for n in shape.counts]])
        for own in (None, *shape.counts)
    ]


def _key_orders(speller: Spelling, form: Form) -> list[tuple[str, ...]]:
    """One array's items share an order of keys: the declared one, or another that `property_order` allows."""
    objects, setting = (
        [shape for shape in form if isinstance(shape, Object)],
        speller.options["property_order"],
    )
    names = tuple(dict.fromkeys(name for s in objects for name in (*declared_order(s), *s.properties)))
    is_few = setting == "any" and len(names) <= _MAX_PERMUTED_KEYS
    # Many writers of JSON sort the keys.
    others = permutations(names) if is_few else [tuple(sorted(names))]
    fixed = [list(ordered_names(shape, setting)) for shape in objects]
    allowed = [order for order in others if all(kept == sorted(kept, key=order.index) for kept in fixed)]
    return list(dict.fromkeys([names, *allowed]))


class _OneSpelling:
    """Regular nodes in which equal values have equal texts.

    Whatever could vary is fixed by the path from the item to the value, and so is the same in every shape
    that a value may fit: the order of keys, and whether whole numbers have a point.
    """

    def __init__(self, speller: Spelling, level: int, pointed: bool, order: Sequence[str]) -> None:
        self.speller = speller
        self.level = level
        self.pointed = pointed
        self.has_floats = False
        self._pointed_at: dict[_Path, bool] = {}
        self._ranks_at: dict[_Path, dict[str, int]] = {(): {name: i for i, name in enumerate(order)}}
        self._key_texts_at: dict[_Path, list[str]] = {(): [_escaped(name) for name in order]}
        self._is_spaced = False
        self._shapes_left = min(_MAX_ITEM_SHAPES, speller.distinct_shapes_left)

    def items(self, form: Form) -> tuple[Node, Node, Node | None]:
        """The `strings`, `others` and `compact` of a `DistinctArray`."""
        speller, others = self.speller, [shape for shape in form if not isinstance(shape, String)]
        strings = either(speller.strings.text(shape) for shape in form if isinstance(shape, String))
        room = self._shapes_left, speller.distinct_shapes_left
        self._is_spaced = False
        compact = either([self.shape(shape, ()) for shape in others])
        if not speller.layout.has_gaps or not any(isinstance(shape, (Array, Object)) for shape in others):
            return strings, compact, None
        # With the same room, the same values are left out.
        self._shapes_left, speller.distinct_shapes_left = room
        self._is_spaced = True
        return strings, either([self.shape(shape, ()) for shape in others]), compact

    def term(self, term: Term, path: _Path) -> Node:
        form = self.speller.algebra.form(term)
        if term is TRUE and len(path) >= _MAX_FREE_DEPTH:
            form = tuple(shape for shape in form if not isinstance(shape, (Array, Object)))
        return either([self.shape(shape, path) for shape in form])

    def shape(self, shape: Shape, path: _Path) -> Node:
        self.speller.work.spend(20)
        self._shapes_left -= 1
        self.speller.distinct_shapes_left -= 1
        if isinstance(shape, Atom):
            return literal(shape.kind)
        if isinstance(shape, Number):
            return self._number(shape, path)
        if isinstance(shape, String):
            return self._quoted(self.speller.strings.text(shape))
        level = self.level + len(path) * self.speller.layout.step
        if len(path) >= MAX_ITEM_DEPTH or level >= MAX_INDENTED_DEPTH or (path and self._shapes_left < 0):
            return NOTHING
        if isinstance(shape, Array):
            return self._array(shape, path, level)
        cases = without_implications(self.speller, shape) if shape.implies else [shape]
        return either([self._object(case, path, level) for case in cases])

    def _number(self, shape: Number, path: _Path) -> Node:
        self.has_floats |= not shape.integer
        pointed = self._pointed_at.setdefault(path, self.pointed and not shape.integer)
        node = self.speller.shape(shape, 0)
        if shape.values is not None and shape.point is None:
            suffix = ".0" if pointed else ""
            return Words([decimal_text(value) + suffix * (value.denominator == 1) for value in shape.values])
        return NOTHING if node is NOTHING else Meet([node, _NUMBER_STYLES[pointed]], [_MINUS_ZERO])

    def _quoted(self, text: Node, other_than: Node | None = None) -> Node:
        body: Node
        if text is NOTHING or text is ANY_TEXT:
            body = _ANY_STRING_BODY if text is ANY_TEXT else NOTHING
        elif isinstance(text, Words):
            body = Words([_escaped(word) for word in text.texts])
        else:
            body = Meet([text, Repeat(_UNESCAPED)])
        return chain(_QUOTE, body if other_than is None else Meet([body], [other_than]), _QUOTE)

    def _array(self, shape: Array, path: _Path, level: int) -> Node:
        marks = self.speller.layout.marks(level, fixed=not self._is_spaced).array
        cap = self.speller.options["max_items"]
        words = self._listed_strings(shape) if shape.unique else None
        is_single = shape.unique and words is None
        high = lower_limit(shape.high, 1 if is_single else None if cap is None else max(cap, shape.low))
        high = lower_limit(high, None if high is None else self.speller.work.limits.max_repeat)
        if shape.counts or shape.repeats or (high is not None and shape.low > high):
            return NOTHING
        leading = (shape.prefix or (shape.rest,))[:high]
        items = {term: self.term(term, (*path, None)) for term in dict.fromkeys((*leading, shape.rest))}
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
        form = self.speller.algebra.form(shape.rest)
        only = form[0] if len(form) == 1 and not shape.prefix and shape.low <= 1 else None
        if not isinstance(only, String) or only.values is None or len(only.values) > _MAX_LISTED_STRINGS:
            return None
        return [literal(f'"{_escaped(value)}"') for value in only.values]

    def _object(self, shape: Object, path: _Path, level: int) -> Node:
        speller, marks = self.speller, self.speller.layout.marks(level, fixed=not self._is_spaced)
        if shape.witnesses or shape.unfinished or shape.low > max(len(shape.required), 1):
            return NOTHING
        ranks, key_texts = self._ranks_at.setdefault(path, {}), self._key_texts_at.setdefault(path, [])
        for name in (*declared_order(shape), *shape.properties):
            if name not in ranks:
                ranks[name] = len(ranks)
                key_texts.append(_escaped(name))
        entries = []
        for name in sorted(shape.properties, key=ranks.__getitem__):
            value = self.term(shape.properties[name], (*path, name))
            key = self._quoted(Words((name,)) if keys.is_allowed(speller, shape.keys, name) else NOTHING)
            entries.append((chain(key, marks.colon, value), name in shape.required))
        # One extra key may come last. Later shapes add to `key_texts`, so it is never one that they declare.
        extras = [
            chain(self._quoted(names, Words(key_texts)), marks.colon, self.term(value, (*path, None)))
            for names, value in keys.regions(speller, shape)
        ]
        entries.append((either(extras), False))
        if shape.high is not None:
            spare = shape.high - len(shape.required)
            optional = [entry for entry in entries if not entry[1] and entry[0] is not NOTHING]
            if spare < 0:
                return NOTHING
            entries = [entry for entry in entries if entry not in optional[spare:]]
        first: Node = NOTHING
        later: Node = EMPTY_TEXT
        for entry, required in reversed(entries):
            first = either([chain(entry, later), NOTHING if required else first])
            later = chain(repeat(chain(marks.object.separator, entry), int(required), 1), later)
        empty = NOTHING if shape.low or shape.required else marks.object.empty
        return either([empty, chain(marks.object.open, first, marks.object.close)])


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
