"""Shapes: conjunctions of constraints on the values of one JSON type. A form is a union of shapes.

Shapes are exact. Whatever the output cannot follow exactly is narrowed later, in `json_grammar`, and
by then every negation has been pushed into them: that is why no narrowing can turn into a widening.
Shapes are never changed once built. A dict with `None` values is a set that keeps its order.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from maskwright.frontends.json_schema.patterns import Pattern
from maskwright.frontends.json_schema.references import Place

Exact: TypeAlias = int | Fraction


class Origin(NamedTuple):
    """The keyword that something came from."""

    place: Place
    keyword: str


class Term:
    """A set of JSON values. `terms` has the other classes of term, and builds them."""

    __slots__ = ("form", "negation")

    def __init__(self, form: Form | None = None) -> None:
        self.form = form
        """The term as a union of shapes, once the algebra has worked that out."""
        self.negation: Term | None = None


class Leaf(Term):
    """A term whose form is given, with at most one shape of each kind."""

    __slots__ = ()
    form: Form


# These two get their form at the end of this module, since shapes refer to them in turn.
TRUE, UNKNOWN = Leaf(()), Leaf(())
"""`UNKNOWN` is what `lenient` dropped. It and its negation both allow everything, so dropping only widens."""
FALSE = Leaf(())
TRUE.negation, FALSE.negation, UNKNOWN.negation = FALSE, TRUE, UNKNOWN


class Bound(NamedTuple):
    value: Exact
    exclusive: bool = False


@dataclass(slots=True, eq=False)
class Atom:
    """`null`, `true` or `false`. Each is a kind of its own."""

    kind: str


@dataclass(slots=True, eq=False)
class Number:
    low: Bound | None = None
    high: Bound | None = None
    step: Exact | None = None
    not_steps: tuple[Exact, ...] = ()
    values: Collection[Exact] | None = None
    excluded: frozenset[Exact] = frozenset()
    point: bool | None = None
    """Whether it is written with a decimal point, which is what decides `integer` in draft 4."""
    integer: bool = False
    """It was declared `integer`, so it is best written without a point."""
    origin: Origin | None = None
    """Of the step."""
    kind = "number"


@dataclass(slots=True, eq=False)
class String:
    low: int = 0
    high: int | None = None
    patterns: tuple[Pattern, ...] = ()
    not_patterns: tuple[Pattern, ...] = ()
    values: Collection[str] | None = None
    excluded: frozenset[str] = frozenset()
    kind = "string"


class Count(NamedTuple):
    """From index `start` on, `low` to `high` items are in `term`."""

    term: Term
    low: int = 1
    high: int | None = None
    start: int = 0
    is_negation: bool = False
    """It comes from negating `items`, not from `contains`."""


@dataclass(slots=True, eq=False)
class Array:
    prefix: tuple[Term, ...] = ()
    rest: Term = TRUE
    low: int = 0
    high: int | None = None
    counts: tuple[Count, ...] = ()
    unique: Origin | None = None
    repeats: Origin | None = None
    """Two items must be equal: the negation of `unique`."""
    kind = "array"

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class KeyRule(NamedTuple):
    """The `value` of each undeclared key that matches `pattern`, if there is one, and none of `unless`."""

    value: Term
    pattern: Pattern | None = None
    unless: tuple[Pattern, ...] = ()

    def applies_to(self, name: str) -> bool:
        if self.pattern is not None and not self.pattern.matches(name):
            return False
        return not (self.unless and any(pattern.matches(name) for pattern in self.unless))


class Witness(NamedTuple):
    """Some key is in `key`, is not in `other_than`, falls under `rule`, and has its value."""

    rule: KeyRule
    other_than: frozenset[str] = frozenset()
    key: Term = TRUE


class UnionOrder(NamedTuple):
    """What the other objects of a union mean for the order of one's keys. It has no effect on the values."""

    ordered: dict[str, None]
    """The keys that still keep their order."""
    disputed: Collection[str]
    """Keys that several branches take with different values. No order is kept inside those values."""
    is_tagged: bool
    """All branches start with a key whose value tells them apart."""


@dataclass(slots=True, eq=False)
class Object:
    properties: Mapping[str, Term] = field(default_factory=dict)
    """All that is asked of these keys' values. `rules` are for the other keys only."""
    required: Collection[str] = ()
    """Each is in `properties`, as is each name in `implies`."""
    rules: tuple[KeyRule, ...] = ()
    orders: tuple[tuple[str, ...], ...] = ()
    """The names in each `properties` keyword that went into this shape."""
    keys: Term = TRUE
    low: int = 0
    high: int | None = None
    implies: tuple[tuple[str, str], ...] = ()
    witnesses: tuple[Witness, ...] = ()
    unfinished: Origin | None = None
    """A `oneOf` that takes more out of this shape than was worked out. Such a shape gets no grammar. It
    stays for the logic, where an excess is safe."""
    fixed_orders: tuple[tuple[str, ...], ...] = ()
    """The names in each `propertyOrdering`, by which Gemini's schemas ask for an order."""
    union_order: UnionOrder | None = None
    kind = "object"


Shape: TypeAlias = Atom | Number | String | Array | Object
Form: TypeAlias = tuple[Shape, ...]

NULL, YES, NO = Atom("null"), Atom("true"), Atom("false")
ANY_NUMBER, ANY_STRING, ANY_ARRAY, ANY_OBJECT = Number(), String(), Array(), Object()
INTEGER = Number(step=1, integer=True)
DRAFT_4_INTEGER = Number(step=1, integer=True, point=False)
EVERYTHING: Form = (NULL, YES, NO, ANY_NUMBER, ANY_STRING, ANY_ARRAY, ANY_OBJECT)
WHOLE_KIND = {shape.kind: shape for shape in EVERYTHING}
TRUE.form = UNKNOWN.form = EVERYTHING


def only(shape: Shape) -> Form:
    """Values of other kinds, and those of this kind that fit: how most keywords apply."""
    return tuple(shape if whole.kind == shape.kind else whole for whole in EVERYTHING)


def lower_limit(first: int | None, second: int | None) -> int | None:
    """The stricter of two upper limits, where `None` is no limit."""
    return second if first is None else first if second is None else min(first, second)
