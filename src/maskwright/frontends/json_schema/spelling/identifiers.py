"""Finds a field, such as a name, by which the items of a `uniqueItems` array can be told apart.

Items that differ in one field are distinct whatever else they hold, so the rest of each needs no comparing.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

from maskwright.frontends.json_schema.shapes import Array, Form, Number, Object, String
from maskwright.frontends.json_schema.spelling.context import Spelling
from maskwright.ir.combine import chain
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, JsonObject, JsonString, Member, Node, Punctuation, Words

_MAX_DEPTH = 3


class Cut(NamedTuple):
    """The text of an item, cut open at its identifier."""

    before: Node
    values: Form
    after: Node
    between: Node = NOTHING
    """If the field is a set, what parts its elements. Items are distinct if their sets share no element."""

    @property
    def is_single(self) -> bool:
        return self.between is NOTHING


def cuts_of(speller: Spelling, form: Form, level: int, fields: int) -> list[Cut]:
    """The cuts at the likeliest few fields of the containers in `form`."""
    containers = tuple(shape for shape in form if isinstance(shape, (Array, Object)))
    return [cut for cuts in islice(_fields(speller, containers, level, 0), fields) for cut in cuts]


def _fields(speller: Spelling, form: Form, level: int, depth: int) -> Iterator[list[Cut]]:
    """For each field, a cut for each set of keys that may be written before it."""
    speller.work.spend(20)
    if _is_identifier(form):
        yield [Cut(EMPTY_TEXT, form, EMPTY_TEXT)]
        return
    for shape in form if depth < _MAX_DEPTH else ():
        if isinstance(shape, Object) and not (shape.witnesses or shape.implies) and shape.high is None:
            whole = speller.shape(shape, level)
            if isinstance(whole, JsonObject) and shape.low <= max(1, len(shape.required)):
                yield from _object_fields(speller, shape, whole, level, depth)
        elif isinstance(shape, Array) and _is_plain_set(shape) and speller.options["max_items"] is None:
            elements = speller.algebra.form(shape.rest)
            if _is_identifier(elements):
                marks = speller.layout.marks(level).array
                yield [Cut(marks.open, elements, marks.close, marks.separator)]


def _object_fields(
    speller: Spelling, shape: Object, whole: JsonObject, level: int, depth: int
) -> Iterator[list[Cut]]:
    forms = {
        member.name: speller.algebra.form(shape.properties[member.name])
        for member in whole.members
        if member.value is not NOTHING
    }

    def unlikeliness(name: str) -> tuple[bool, ...]:
        is_listed = any(isinstance(s, (String, Number)) and s.values is not None for s in forms[name])
        return not _is_identifier(forms[name]), is_listed, name not in shape.required

    for name in sorted(forms, key=unlikeliness):
        for cuts in _fields(speller, forms[name], level + speller.layout.step, depth + 1):
            yield [
                cut._replace(before=chain(before, cut.before), after=chain(cut.after, after))
                for before, after in _around(shape, whole, name)
                for cut in cuts
            ]


def _around(shape: Object, whole: JsonObject, name: str) -> Iterator[tuple[Node, Node]]:
    """The object up to the value of `name`, and from there on.

    The two halves cannot know which keys the other has written, so each key is given to one of them: by the
    declared order, by the alphabet, or with all the keys that may go there in the second.
    """
    marks, ordered = whole.punctuation, [member.name for member in whole.members if member.ordered]
    fixed = set(takewhile(name.__ne__, ordered)) if name in ordered else set()
    movable = set(shape.properties).difference(ordered if name in ordered else ())
    choices = (takewhile(name.__ne__, shape.properties), (other for other in movable if other < name), ())
    for early in dict.fromkeys(frozenset(fixed | movable.intersection(names)) for names in choices):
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
