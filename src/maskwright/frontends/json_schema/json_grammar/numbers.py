"""The JSON texts of the numbers in a shape."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise

from maskwright.frontends import regex
from maskwright.frontends.json_schema import scalars
from maskwright.frontends.json_schema.json_grammar import digits
from maskwright.frontends.json_schema.json_grammar.digits import (
    ANY_FRACTION,
    DIGIT,
    DIGITS,
    NONZERO,
    POINT,
    ZERO,
)
from maskwright.frontends.json_schema.json_grammar.exponents import (
    ANY_EXPONENT,
    EXPONENT_MARK,
    exponents,
    scientific,
)
from maskwright.frontends.json_schema.json_grammar.unenforceable import UnenforceableKeyword
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.patterns import load_counted
from maskwright.frontends.json_schema.shapes import ANY_NUMBER, Bound, Exact, Number
from maskwright.ir.combine import chain, either, repeat
from maskwright.ir.nodes import NOTHING, Meet, Multiple, Node, Repeat, Words, literal
from maskwright.ir.table import flatten
from maskwright.limits import Work

MAX_TRAILING_ZEROS = 8
"""Zeros after a constant's fraction. Without a limit, a model could repeat them until `max_tokens`."""
_MAX_STEP_DIGITS = 18
_MAX_SCALED = 10**30 - 1
_CACHED_DIGITS = 48
# A number with a point or an exponent is read as a float. Above this, rounding can break `multipleOf`.
_EXACT_IN_A_FLOAT = Bound(10**15, exclusive=True)
# Each excluded value cuts the range in two, and every part needs its own exponents.
_MAX_HOLES_BESIDE_EXPONENTS = 8

_MINUS = literal("-")
SIGN = Repeat(_MINUS, 0, 1)
WHOLE = digits.integers(0, None)
ANY_NUMBER_NODE = flatten(chain(SIGN, WHOLE, ANY_FRACTION, Repeat(ANY_EXPONENT, 0, 1)))
_LARGE_EXPONENT = digits.integers(100, 307)
_BARE_INTEGER = flatten(chain(SIGN, WHOLE))
_OVERFLOWS = (
    r".*[eE]\+?0*(?:30[89]|3[1-9][0-9]|[4-9][0-9]{2}|[1-9][0-9]{3,})|-?[0-9]{2}.*[eE]\+?0*[1-9][0-9]{2}"
)
_WITH_POINT = chain(SIGN, WHOLE, POINT, DIGIT, DIGITS)


def build_number(shape: Number, options: CompileOptions, work: Work) -> Node:
    if shape.values is not None:
        work.spend(6 * len(shape.values))
        return _constants(shape)
    max_digits = options["max_digits"]
    # An exponent would get round a cap on digits, and the parsers of XML tool calls read integers with `int`.
    wants_bare = max_digits is not None or options["markup"] is not None
    bare = shape.point is False or (wants_bare and shape.integer and not shape.point)
    node = ANY_NUMBER_NODE if shape is ANY_NUMBER else _constrained(shape, bare, work)
    may_overflow = (shape.low is None or shape.high is None) and shape.step is None
    if options["is_call"] and may_overflow and node is not NOTHING:
        # Tool parsers read a number into a float, and pass one that overflows on as a string.
        node = Meet([node], [regex.constant(_OVERFLOWS)])
    if max_digits is None or node is NOTHING or _is_short(shape, max_digits):
        return node
    cap = min(max_digits, work.limits.max_repeat)
    if node is ANY_NUMBER_NODE or node is _BARE_INTEGER:
        return _within_cap(cap, integer=node is _BARE_INTEGER)
    if _has_short_value(shape, cap):
        return Meet([node, _within_cap(cap, integer=False)])
    return _capped(node, max_digits, work)


@lru_cache(maxsize=64)
def _within_cap(max_digits: int, *, integer: bool) -> Node:
    whole = chain(SIGN, either([ZERO, chain(NONZERO, repeat(DIGIT, 0, max_digits - 1))]))
    if integer:
        return flatten(whole)
    # A third digit of the exponent is allowed as far as floats reach: 1e-100 must not be cut to 1e-10.
    exponent = either([Repeat(DIGIT, 1, min(max_digits, 2)), _LARGE_EXPONENT if max_digits > 2 else NOTHING])
    fraction = chain(POINT, Repeat(DIGIT, 1, max_digits))
    return flatten(chain(whole, Repeat(fraction, 0, 1), Repeat(chain(EXPONENT_MARK, exponent), 0, 1)))


def _is_short(shape: Number, cap: int) -> bool:
    """Whether its own bounds keep it within the cap."""
    if not shape.integer or shape.point or shape.low is None or shape.high is None:
        return False
    return bool(max(-shape.low.value, shape.high.value) < 10 ** min(cap, _CACHED_DIGITS))


def _has_short_value(shape: Number, cap: int) -> bool:
    """Whether a small whole number plainly fits, which saves asking the core."""
    if shape.step not in (None, 1) or shape.not_steps or shape.excluded or shape.point:
        return False
    nearest = 0 if shape.low is None else max(0, math.floor(shape.low.value) + 1)
    return nearest < 10 ** min(cap, _CACHED_DIGITS) and scalars.is_within(nearest, shape.low, shape.high)


def decimal_text(value: Exact) -> str:
    whole, fraction = digits.split(max(value, -value))
    return f"{'-' if value < 0 else ''}{whole}{'.' if fraction else ''}{fraction}"


def _constants(shape: Number) -> Node:
    values = list(shape.values or ())
    if shape.integer and not shape.point:
        return Words([decimal_text(value) for value in values])
    whole = [decimal_text(value) for value in values if value.denominator == 1]
    pointed = [decimal_text(value) for value in values if value.denominator != 1] + [
        f"{text}.0" for text in whole
    ]
    options = [chain(Words(pointed), Repeat(ZERO, 0, MAX_TRAILING_ZEROS))]
    if not shape.point:
        options += [Words(whole) if whole else NOTHING, _scientific_constants(values)]
    return either(options)


def _scientific_constants(values: list[Exact]) -> Node:
    """With one digit before the point, as in `1e-3`. Values from 0.1 to 100 are always written plainly."""
    mantissas: dict[int, list[str]] = {}
    for value in values:
        number = Decimal(decimal_text(value))
        if value and number.adjusted() not in (-1, 0, 1):
            sign, (first, *others), _ = number.as_tuple()
            start, fraction = f"{'-' * sign}{first}", "".join(map(str, others)).rstrip("0")
            texts = [f"{start}.{fraction}"] if fraction else [start, f"{start}.0"]
            mantissas.setdefault(number.adjusted(), []).extend(texts)
    return either([chain(Words(texts), exponents(size, size)) for size, texts in mantissas.items()])


def _capped(node: Node, cap: int, work: Work) -> Node:
    """Apply `max_digits`, but raise it if the schema allows no number that short."""
    while True:
        capped = Meet([node, _within_cap(min(cap, work.limits.max_repeat), integer=False)])
        if not load_counted(capped, work).is_empty:
            return capped
        shortest = load_counted(node, work).example()
        if shortest is None or len(shortest) <= cap:
            return NOTHING if shortest is None else Words((shortest.decode(),))
        cap = max(cap + 1, *map(len, shortest.lstrip(b"-").split(b".")))


def _constrained(shape: Number, bare: bool, work: Work) -> Node:
    # The multiples that `not_steps` bars can be listed only as plain decimals.
    has_exponents = not (bare or shape.not_steps or shape.point)
    has_exponents &= len(shape.excluded) <= _MAX_HOLES_BESIDE_EXPONENTS
    pieces = []
    try:
        for low, high in _intervals(shape):
            numbers = (low.value if low else 0, high.value if high else 0, shape.step or 0)
            size = (
                sum([number.numerator.bit_length() + number.denominator.bit_length() for number in numbers])
                // 3
            )
            work.spend(20 + 30 * size + 200 * has_exponents)
            build = _cached_range if size <= _CACHED_DIGITS else _range
            pieces.append(build(low, high, shape.step, bare, has_exponents))
        node = either(pieces)
        if node is NOTHING or not (shape.point or shape.not_steps):
            return node
        barred = [chain(SIGN, _decimals(Bound(0), None, step)) for step in shape.not_steps]
    except UnenforceableKeyword as error:
        error.origin = shape.origin
        raise
    return Meet([node, _WITH_POINT] if shape.point else [node], barred)


def _intervals(shape: Number) -> Iterator[tuple[Bound | None, Bound | None]]:
    holes = sorted(value for value in shape.excluded if scalars.is_within(value, shape.low, shape.high))
    return pairwise([shape.low, *[Bound(value, True) for value in holes], shape.high])


def _range(
    low: Bound | None, high: Bound | None, step: Exact | None, bare: bool, has_exponents: bool
) -> Node:
    if low is None and high is None and step == 1 and bare:
        return _BARE_INTEGER
    mirrored = [None if bound is None else Bound(-bound.value, bound.exclusive) for bound in (high, low)]
    positive = _unsigned(low, high, step, bare, has_exponents)
    # A minus sign is offered only where a negative number can follow it.
    has_negatives = low is None or (low.value < 0 and (step is None or scalars.first_multiple(low, step) < 0))
    if not has_negatives:
        node = positive
    elif mirrored == [low, high]:
        node = chain(SIGN, positive)
    else:
        node = either(
            [positive, chain(_MINUS, _unsigned(mirrored[0], mirrored[1], step, bare, has_exponents))]
        )
    return node if node is NOTHING else flatten(node)


_cached_range = lru_cache(maxsize=512)(_range)


def _unsigned(
    low: Bound | None, high: Bound | None, step: Exact | None, bare: bool, has_exponents: bool
) -> Node:
    low = Bound(0) if low is None else max(low, Bound(0))
    plain = _decimals(low, high, step, bare)
    if plain is NOTHING or not has_exponents:
        return plain
    if step is None and low == Bound(0) and high is None:
        return chain(plain, Repeat(ANY_EXPONENT, 0, 1))
    if step is not None and step.numerator > 1 and (high is None or high > _EXACT_IN_A_FLOAT):
        if step.denominator == 1:
            plain = either([_decimals(low, high, step, bare=True), _decimals(low, _EXACT_IN_A_FLOAT, step)])
        high = _EXACT_IN_A_FLOAT
    return either([plain, scientific(low, high, step, _decimals)])


def _decimals(low: Bound, high: Bound | None, step: Exact | None, bare: bool = False) -> Node:
    """Unsigned numbers with no exponent. Those that are `bare` have no point either."""
    if step is None:
        return _between(low, high)
    first = scalars.first_multiple(low, step)
    last = None if high is None else scalars.last_multiple(high, step)
    return NOTHING if last is not None and first > last else _in_steps(first, last, step, bare)


@lru_cache(maxsize=256)
def _between(low: Bound, high: Bound | None) -> Node:
    return NOTHING if scalars.settle_number(Number(low, high)) is None else digits.decimals(low, high)


@lru_cache(maxsize=256)
def _in_steps(first: int, last: int | None, step: Exact, bare: bool) -> Node:
    """From `first` steps to `last`. The mantissas of different bounds often come to the same counts."""
    if step == 1 and bare:
        return digits.integers(first, last)
    scale = digits.decimal_places(step)
    unit = int(step * 10**scale)
    if unit == 1:
        # Ending before the next multiple often leaves a rounder bound, such as 10,000 for 9,999.99.
        is_rounder = last is not None and last % 10 == 9
        ceiling = None if last is None else Bound((last + is_rounder) * step, is_rounder)
        return digits.decimals(Bound(first * step), ceiling, scale)
    if unit >= 10**_MAX_STEP_DIGITS or scale > _MAX_STEP_DIGITS:
        raise UnenforceableKeyword(None, f"a step may have {_MAX_STEP_DIGITS} digits at most; round it")
    if max(first, last or 0) * unit <= _MAX_SCALED:
        return Multiple(unit, scale, first * unit, None if last is None else last * unit, fraction=not bare)
    within = digits.decimals(Bound(first * step), None if last is None else Bound(last * step))
    return Meet([within, Multiple(unit, scale, fraction=not bare)])
