"""Terms: Boolean formulas over subschemas. Each denotes a set of JSON values, exactly.

Terms are compared by identity. Conjunctions and disjunctions are interned, and negation is pushed down to
subschemas, so that a recursive schema gives rise to finitely many.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from maskwright.frontends.json_schema.references import Place, Resource
from maskwright.frontends.json_schema.shapes import FALSE, TRUE, UNKNOWN, Leaf, Origin, Term
from maskwright.limits import Work

# Shapes hold terms and terms hold shapes, so the simplest terms are defined beside the shapes.
__all__ = [
    "FALSE",
    "TRUE",
    "UNKNOWN",
    "All",
    "Junction",
    "Leaf",
    "Not",
    "One",
    "Origin",
    "ReferenceScope",
    "Some",
    "Subschema",
    "Term",
    "TermBuilder",
]


class ReferenceScope(NamedTuple):
    """What a subschema's references resolve against."""

    resource: Resource
    entered: tuple[Resource, ...] = ()
    """The resources on the way here that brought a new dynamic anchor, outermost first."""


class Subschema(Term):
    """A schema object. It is read only when its `meaning` is needed."""

    __slots__ = ("data", "is_partial", "keywords", "meaning", "place", "scope")

    def __init__(
        self, data: dict[str, Any], keywords: frozenset[str], place: Place, scope: ReferenceScope
    ) -> None:
        self.form = self.negation = None
        self.data = data
        self.keywords = keywords
        """The keys of `data` that are in force."""
        self.is_partial = False
        """Whether `lenient` took some away."""
        self.place = place
        self.scope = scope
        self.meaning: Term | None = None


class Not(Term):
    """The complement of a `Leaf`, a `Subschema` or a `One`, which is its `negation`."""

    __slots__ = ()
    negation: Term

    def __init__(self, term: Term) -> None:
        self.form = None
        self.negation = term


class Junction(Term):
    __slots__ = ("origin", "parts")

    def __init__(self, parts: tuple[Term, ...], origin: Origin | None = None) -> None:
        self.form = self.negation = None
        self.parts = parts
        self.origin = origin


class All(Junction):
    __slots__ = ()


class Some(Junction):
    __slots__ = ()


class One(Junction):
    """Values in exactly one of the parts."""

    __slots__ = ()


class TermBuilder:
    """Builds the terms of one compile."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._interned: dict[tuple[type[Junction], frozenset[Term]], Term] = {}

    def both(self, first: Term, second: Term) -> Term:
        if second is TRUE or first is second:
            return first
        return second if first is TRUE else self._join(All, (first, second), TRUE, FALSE, None)

    def all_of(self, terms: Iterable[Term]) -> Term:
        return self._join(All, terms, TRUE, FALSE, None)

    def some_of(self, terms: Iterable[Term], origin: Origin | None = None) -> Term:
        return self._join(Some, terms, FALSE, TRUE, origin)

    def negate(self, term: Term) -> Term:
        if term.negation is None:
            if type(term) is All:
                term.negation = self.some_of([self.negate(part) for part in term.parts])
            elif type(term) is Some:
                term.negation = self.all_of([self.negate(part) for part in term.parts])
            else:
                term.negation = Not(term)
        return term.negation

    def _join(
        self,
        kind: type[Junction],
        terms: Iterable[Term],
        neutral: Term,
        absorbing: Term,
        origin: Origin | None,
    ) -> Term:
        parts: dict[Term, None] = {}
        for term in terms:
            if isinstance(term, kind):
                parts.update(dict.fromkeys(term.parts))
            elif term is absorbing:
                return absorbing
            elif term is not neutral:
                parts[term] = None
        if len(parts) < 2:
            return next(iter(parts), neutral)
        self._work.spend(2 + len(parts) // 3)
        key = (kind, frozenset(parts))
        joined = self._interned.get(key)
        if joined is None:
            clash = any(type(part) is Not and part.negation in parts for part in parts)
            joined = self._interned[key] = absorbing if clash else kind(tuple(parts), origin)
        return joined
