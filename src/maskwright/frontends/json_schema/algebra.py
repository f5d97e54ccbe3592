"""Works out a term's form: the union of shapes that has exactly its values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, filterfalse
from typing import Any, cast

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.json_schema import containers, scalars
from maskwright.frontends.json_schema.keywords import APPLICATORS
from maskwright.frontends.json_schema.reader import Reader
from maskwright.frontends.json_schema.shapes import (
    ANY_OBJECT,
    EVERYTHING,
    WHOLE_KIND,
    Array,
    Form,
    Number,
    Object,
    Shape,
    String,
)
from maskwright.frontends.json_schema.terms import (
    TRUE,
    All,
    Junction,
    Leaf,
    Not,
    One,
    Origin,
    Some,
    Subschema,
    Term,
)

MAX_EXCLUSION_CASES = 24
# Terms open at one time on Python's stack. Deeper ones are worked out first, from a list.
_MAX_DEPTH = 48
# Finding shapes that others cover takes time in the square of their number.
_MAX_COMPARED = 64


class _Postponed(Exception):
    """The form of `term` is needed, but it is being worked out already or the stack is too deep."""

    def __init__(self, term: Term) -> None:
        self.term = term


class Algebra:
    def __init__(self, reader: Reader, max_shapes: int | None = None) -> None:
        """With `max_shapes`, a keyword that would split a form into more shapes is dropped, and listed."""
        self.reader = reader
        self.terms = reader.terms
        self.work = reader.work
        self._max_shapes = max_shapes
        self._open: set[Term] = set()
        self._depth = 0

    def form(self, term: Term) -> Form:
        if term.form is None and type(term) is Subschema:
            term.form = self.reader.meaning(term).form
        if term.form is not None:
            return term.form
        if self._depth:
            return self._form(term)
        waiting = {term: None}
        while waiting:
            try:
                self._form(next(reversed(waiting)))
                waiting.popitem()
            except _Postponed as postponed:
                if postponed.term in waiting:
                    raise self._circular(postponed.term) from None
                waiting[postponed.term] = None
        return self._form(term)

    def is_empty(self, term: Term) -> bool:
        """Whether the term is found to have no value. `False` may also mean that it is not known."""
        try:
            return not self.form(term)
        except _Postponed:
            return False

    def are_disjoint(self, first: Term, second: Term) -> bool:
        """Whether the terms are found to share no value."""
        self.work.spend(2)
        if first.form is not None and second.form is not None:
            values, others = _listed(first.form), _listed(second.form)
            if values is not None and others is not None and len(values) == 1:
                return next(iter(values)) not in others
        both = self.terms.both(first, second)
        if (
            both.form is None
            and first.form is not None
            and second.form is not None
            and _is_scalar(first.form)
        ):
            # A tag gathers one condition after another; starting from its last form keeps each step short.
            both.form = self._meet(first.form, second.form)
        return self.is_empty(both)

    def is_tag(self, term: Term) -> bool:
        """Whether the term has values or a pattern, as one that tells a union's branches apart does."""
        inner = term.negation if type(term) is Not else term
        if type(inner) is Subschema and not inner.keywords.isdisjoint(("const", "enum", "pattern")):
            return not self.is_empty(term)
        return False

    def pointer_of(self, term: Term) -> str:
        """The place of a subschema that went into the term."""
        pending = [term]
        while pending:
            term = pending.pop()
            if isinstance(term, Subschema):
                return term.place.pointer()
            pending += (
                term.parts if isinstance(term, Junction) else [term.negation] if type(term) is Not else []
            )
        return ""

    def _circular(self, term: Term) -> GrammarError:
        message = "this schema refers to itself without going into a property or an item; break the cycle"
        return GrammarError(message, pointer=self.pointer_of(term), keyword="$ref")

    def _form(self, term: Term) -> Form:
        if term.form is None:
            if term in self._open or self._depth >= _MAX_DEPTH:
                raise _Postponed(term)
            self._open.add(term)
            try:
                term.form = self._apply(EVERYTHING, term)
            finally:
                self._open.remove(term)
        return term.form

    def _restrict(self, form: Form, term: Term) -> Form:
        """The part of `form` that is in `term`. What `form` says already keeps the cases few."""
        if not form or term is TRUE:
            return form
        has_own_cases = isinstance(term, Junction) or (type(term) is Not and form is not EVERYTHING)
        if has_own_cases and self._depth < _MAX_DEPTH // 2:
            return self._apply(form, term)
        return self._meet(form, self._form(term))

    def _apply(self, form: Form, term: Term) -> Form:
        self._depth += 1
        try:
            self.work.spend(4)
            if isinstance(term, Subschema):
                return self._restrict(form, self.reader.meaning(term))
            if isinstance(term, Not):
                return self._subtract(form, term.negation)
            if isinstance(term, All):
                # Plain parts go first: the more that is known, the fewer cases the others make.
                for part in sorted(term.parts, key=lambda part: isinstance(part, (Not, Junction))):
                    form = self._restrict_within_limit(form, part)
                return form
            if isinstance(term, Some):
                return self._union([shape for part in term.parts for shape in self._restrict(form, part)])
            assert isinstance(term, One)
            return self._exactly_one(form, term)
        except LimitError as error:
            locate(error, term)
            raise
        finally:
            self._depth -= 1

    def _restrict_within_limit(self, form: Form, term: Term) -> Form:
        restricted = self._restrict(form, term)
        if self._max_shapes is not None and len(restricted) > max(self._max_shapes, len(form)):
            origin = _origin(term)
            if origin is not None and len(form) > len(EVERYTHING):
                self.reader.drop(origin.place.pointer(), origin.keyword, "it makes too many cases")
                return form
        return restricted

    def _exactly_one(self, form: Form, term: One) -> Form:
        parts = term.parts
        branches = [self._restrict(form, part) for part in parts]
        # Branches that only list values, as in a titled enum, are counted, unless one may be inexact.
        lists = [None if self.reader.unenforced else _listed(branch) for branch in branches]
        uses = Counter(value for values in lists for value in values or ())
        others = [index for index, values in enumerate(lists) if values is None and branches[index]]
        shapes: list[Shape] = []
        for index, (branch, values) in enumerate(zip(branches, lists, strict=True)):
            if values is not None and any(uses[value] > 1 for value in values):
                once = {value: None for value in values if uses[value] == 1}
                branch = (replace(cast(Any, branch[0]), values=once),) if once else ()
            rivals = [other for other in (range(len(parts)) if values is None else others) if other != index]
            self.work.spend(len(rivals) // 8)
            for shape in branch:
                overlapping = [parts[other] for other in rivals if self._overlaps(shape, branches[other])]
                shapes += self._exclude(shape, overlapping, term.origin)
        return self._union(shapes)

    def _exclude(self, shape: Shape, rivals: Sequence[Term], origin: Origin | None) -> Form:
        """Take the rival branches of a `oneOf` out of a shape. Past a limit, the plainest cases go on."""
        cases: Form = (shape,)
        unfinished: Form = ()
        for rival in rivals:
            cases = self._restrict(cases, self.terms.negate(rival))
            if isinstance(shape, Object) and len(cases) > MAX_EXCLUSION_CASES:
                declared = {name for order in shape.orders for name in order}
                cases = tuple(sorted(cases, key=partial(_strangeness, declared))[:MAX_EXCLUSION_CASES])
                unfinished = (replace(shape, unfinished=origin),)
        return cases + unfinished

    def _subtract(self, form: Form, term: Term) -> Form:
        kept: list[Shape] = []
        overlapping = form
        if form is not EVERYTHING and not isinstance(term, One):
            removed = self._form(term)
            kept = [shape for shape in form if _is_unfinished(shape) or not self._overlaps(shape, removed)]
            if len(kept) == len(form):
                return form
            overlapping = tuple(filterfalse(set(kept).__contains__, form))
        if isinstance(term, Leaf):
            rest = self._subtract_leaf(overlapping, term.form)
        elif isinstance(term, Subschema):
            rest = self._restrict(overlapping, self.terms.negate(self.reader.meaning(term)))
        else:
            assert isinstance(term, One)
            rest = self._not_exactly_one(overlapping, term.parts)
        return self._union([*kept, *rest]) if kept else rest

    def _not_exactly_one(self, form: Form, parts: Sequence[Term]) -> Form:
        shapes = list(self._restrict(form, self.terms.all_of(map(self.terms.negate, parts))))
        for first, second in combinations([self._restrict(form, part) for part in parts], 2):
            shapes += self._meet(first, second)
        return self._union(shapes)

    def _subtract_leaf(self, form: Form, removed: Form) -> Form:
        shapes = list(self._meet(form, self._complement(removed)))
        for other in removed:
            for shape in form:
                if isinstance(shape, Object) and isinstance(other, Object) and other is not ANY_OBJECT:
                    shapes += containers.subtract_object(self, shape, other)
        return self._union(shapes)

    def _complement(self, form: Form) -> Form:
        """What a leaf leaves out, but for the objects that miss its own object shape."""
        kinds = {shape.kind for shape in form}
        others = [shape for shape in EVERYTHING if shape.kind not in kinds]
        for shape in form:
            if isinstance(shape, Number):
                others += scalars.other_numbers(shape)
            elif isinstance(shape, String):
                others += scalars.other_strings(shape)
            elif isinstance(shape, Array):
                self.work.spend(len(shape.prefix) ** 2 // 8)
                others += containers.other_arrays(self.terms, shape)
        self.work.spend(3 * len(others))
        return tuple(others)

    def _overlaps(self, shape: Shape, form: Form) -> bool:
        """Whether they may share a value."""
        self.work.spend(1 + len(form) // 4)
        for other in form:
            if other.kind == shape.kind:
                if isinstance(shape, Object) and isinstance(other, Object):
                    if not containers.objects_clash(self, shape, other):
                        return True
                elif self._meet_shapes(shape, other):
                    return True
        return False

    def _meet(self, first: Form, second: Form) -> Form:
        if first is EVERYTHING or second is EVERYTHING:
            return second if first is EVERYTHING else first
        self.work.spend(2 + len(first) * len(second) // 8)
        return self._union(
            [
                shape
                for one in first
                for other in second
                if one.kind == other.kind
                for shape in self._meet_shapes(one, other)
            ]
        )

    def _meet_shapes(self, first: Shape, second: Shape) -> Sequence[Shape]:
        whole = WHOLE_KIND[first.kind]
        if second is whole or first is second:
            return (first,)
        if first is whole:
            return (second,)
        both: Shape | None
        if isinstance(first, Object) and isinstance(second, Object):
            return containers.meet_objects(self, first, second)
        if isinstance(first, Array) and isinstance(second, Array):
            both = containers.meet_arrays(self, first, second)
        elif isinstance(first, String) and isinstance(second, String):
            self.work.spend(8 + _size(first) + _size(second))
            both = scalars.meet_strings(first, second)
            # Patterns may be all that tells two branches apart, and only the core can compare them.
            is_mixed = both is not None and len(both.patterns) > max(
                len(first.patterns), len(second.patterns)
            )
            if both is not None and is_mixed and self.reader.patterns.is_empty(both.patterns):
                both = None
        else:
            assert isinstance(first, Number)
            assert isinstance(second, Number)
            step_bits = sum(shape.step.numerator.bit_length() for shape in (first, second) if shape.step)
            self.work.spend(16 + 4 * (_size(first) + _size(second)) + step_bits // 16)
            both = scalars.meet_numbers(first, second)
        return () if both is None else (both,)

    def _union(self, shapes: Sequence[Shape]) -> Form:
        if len(shapes) < 2:
            return tuple(shapes)
        self.work.spend(2 + len(shapes))
        distinct = dict.fromkeys(shapes)
        kept: list[Shape] = []
        objects: list[Object] = []
        words: dict[str, None] = {}
        for shape in distinct:
            whole = WHOLE_KIND[shape.kind]
            if isinstance(shape, Object) and (shape.orders or whole not in distinct):
                objects.append(shape)
            elif shape is whole or whole not in distinct:
                listed = _words(shape)
                if listed is None:
                    kept.append(shape)
                else:
                    self.work.spend(len(listed) // 8)
                    words.update(dict.fromkeys(listed))
        if words:
            kept.append(String(values=words))
        return (*kept, *(self._uncovered(objects) if 1 < len(objects) <= _MAX_COMPARED else objects))

    def _uncovered(self, objects: Iterable[Object]) -> list[Object]:
        kept: list[Object] = []
        for shape in objects:
            self.work.spend(len(kept) * (2 + len(shape.properties) // 16))
            if not any(containers.object_covers(other, shape) for other in kept):
                kept = [other for other in kept if not containers.object_covers(shape, other)]
                kept.append(shape)
        return kept


def locate(error: GrammarError, term: Term) -> None:
    """Give an error that has no place yet that of the term."""
    origin = _origin(term) if error.pointer is None else None
    if origin is not None:
        error.pointer, error.keyword = origin.place.pointer(), origin.keyword


def _words(shape: Shape) -> Collection[str] | None:
    """The strings of a shape that only lists them."""
    if isinstance(shape, String) and not shape.patterns and not shape.not_patterns:
        return shape.values
    return None


def _listed(form: Form) -> Collection[object] | None:
    """The values of a form that only lists strings, or only numbers."""
    if len(form) != 1:
        return None
    return form[0].values if isinstance(form[0], Number) and form[0].point is None else _words(form[0])


def _is_scalar(form: Form) -> bool:
    return not any(isinstance(shape, (Array, Object)) for shape in form)


def _is_unfinished(shape: Shape) -> bool:
    return isinstance(shape, Object) and shape.unfinished is not None


def _strangeness(declared: set[str], shape: Shape) -> tuple[int, int]:
    """How many keys a case demands that its own branch does not declare, and how many in all."""
    assert isinstance(shape, Object)
    return len(shape.witnesses) + sum(name not in declared for name in shape.required), len(shape.required)


def _size(shape: String | Number) -> int:
    return len(shape.values or ()) // 2 + len(shape.excluded) // 16


def _origin(term: Term) -> Origin | None:
    if isinstance(term, Junction):
        return term.origin
    subschema = term.negation if isinstance(term, Not) else term
    if isinstance(subschema, Subschema) and subschema.keywords:
        return Origin(subschema.place, min(subschema.keywords & APPLICATORS or subschema.keywords))
    return None
