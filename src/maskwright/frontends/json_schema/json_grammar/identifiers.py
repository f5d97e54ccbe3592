"""Finds a field, such as a name, by which the items of a `uniqueItems` array can be told apart.

Items that differ in one field are distinct whatever else they hold, so the rest of each needs no comparing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, islice, takewhile
from typing import NamedTuple

from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.shapes import Array, Form, Number, Object, String
from maskwright.ir.combine import chain
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, JsonObject, JsonString, Member, Node, Punctuation, Words

_MAX_DEPTH = 3
_FEW_KEYS = 3
_MAX_SPLITS = 16


class SplitItem(NamedTuple):
    """The text of an item, split at its identifier."""

    before: Node
    values: Form
    after: Node
    between: Node = NOTHING
    """If the field is a set, the mark between its elements. Sets that share no element are distinct."""

    @property
    def is_single(self) -> bool:
        return self.between is NOTHING


def splits_of(builder: BuildContext, form: Form, level: int, fields: int) -> list[SplitItem]:
    """The splits at the likeliest few fields of the containers in `form`."""
    containers = tuple(shape for shape in form if isinstance(shape, (Array, Object)))
    return [split for splits in islice(_fields(builder, containers, level, 0), fields) for split in splits]


def _fields(builder: BuildContext, form: Form, level: int, depth: int) -> Iterator[list[SplitItem]]:
    """For each field, a split for each set of keys that may be written before it."""
    builder.work.spend(20)
    if _is_identifier(form):
        yield [SplitItem(EMPTY_TEXT, form, EMPTY_TEXT)]
        return
    for shape in form if depth < _MAX_DEPTH else ():
        if isinstance(shape, Object) and not (shape.witnesses or shape.implies) and shape.high is None:
            whole = builder.shape(shape, level)
            if isinstance(whole, JsonObject) and shape.low <= max(1, len(shape.required)):
                yield from _object_fields(builder, shape, whole, level, depth)
        elif isinstance(shape, Array) and _is_plain_set(shape) and builder.options["max_items"] is None:
            elements = builder.algebra.form(shape.rest)
            if _is_identifier(elements):
                marks = builder.layout.marks(level).array
                yield [SplitItem(marks.open, elements, marks.close, marks.separator)]


def _object_fields(
    builder: BuildContext, shape: Object, whole: JsonObject, level: int, depth: int
) -> Iterator[list[SplitItem]]:
    forms = {
        member.name: builder.algebra.form(shape.properties[member.name])
        for member in whole.members
        if member.value is not NOTHING
    }

    def unlikeliness(name: str) -> tuple[bool, ...]:
        is_listed = any(isinstance(s, (String, Number)) and s.values is not None for s in forms[name])
        return not _is_identifier(forms[name]), is_listed, name not in shape.required

    for name in sorted(forms, key=unlikeliness):
        for splits in _fields(builder, forms[name], level + builder.layout.step, depth + 1):
            yield [
                split._replace(before=chain(before, split.before), after=chain(split.after, after))
                for before, after in _around(shape, whole, name)
                for split in splits
            ][:_MAX_SPLITS]


def _around(shape: Object, whole: JsonObject, name: str) -> Iterator[tuple[Node, Node]]:
    """The object up to the value of `name`, and from there on.

    The two halves cannot know which keys the other has written, so each key is given to one of them. With few
    keys every division is offered. Otherwise it goes by the declared order, by the alphabet, or puts `name`
    as early as it may be.
    """
    marks, ordered = whole.punctuation, [member.name for member in whole.members if member.ordered]
    fixed = set(takewhile(name.__ne__, ordered)) if name in ordered else set()
    settled = {name, *ordered} if name in ordered else {name}
    movable = [other for other in shape.properties if other not in settled]
    choices: list[Iterable[str]] = [
        takewhile(name.__ne__, shape.properties),
        filter(name.__gt__, movable),
        (),
    ]
    if len(movable) <= _FEW_KEYS:
        choices = [names for size in range(len(movable) + 1) for names in combinations(movable, size)]
    for early in dict.fromkeys(frozenset(fixed | {*movable}.intersection(names)) for names in choices):
        members = [member for member in whole.members if member.name in early]
        opening = Punctuation(marks.open, marks.open, marks.separator, marks.separator)
        head = JsonObject(opening, whole.colon, members) if members else marks.open
        rest = [
            Member(member.name, NOTHING, ordered=False)
            if member.name in early or member.name == name
            else member
            for member in whole.members
        ]
        closing = Punctuation(marks.close, marks.separator, marks.separator, marks.close)
        key = JsonString(Words((name,)), plain=True)
        yield chain(head, key, whole.colon), replace(whole, punctuation=closing, members=rest, low=0)


def _is_identifier(form: Form) -> bool:
    """Whether it has only scalars, and more of them than `true`, `false` and `null` or one constant."""
    if any(isinstance(shape, (Array, Object)) for shape in form):
        return False
    return any(isinstance(s, (String, Number)) and (s.values is None or len(s.values) > 1) for s in form)


def _is_plain_set(shape: Array) -> bool:
    return bool(shape.unique) and not (shape.prefix or shape.counts) and shape.low < 2 and shape.high is None
