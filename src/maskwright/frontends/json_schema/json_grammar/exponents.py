"""Numbers in scientific notation that lie within bounds.

Whether `3.2e-8` is in range depends on both of its parts. So the exponents are cut into runs, and each run is
paired with the mantissas that are in range for all of it. Near a bound, a run is a single exponent.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

from maskwright.frontends.json_schema.json_grammar import digits
from maskwright.frontends.json_schema.scalars import common_step, lower_ceiling
from maskwright.frontends.json_schema.shapes import Bound, Exact
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import NOTHING, Chars, Node, Repeat, Words, literal

# Every mantissa from 0.01 up to 10,000 is offered with each exponent that keeps it in range. Exactness for
# mantissas of any length would take a counter, which a regular language does not have.
_MAGNITUDES = range(-2, 4)
_LEAST_MANTISSA = Bound(Fraction(10) ** _MAGNITUDES.start)
_MANTISSA_LIMIT = Bound(10**_MAGNITUDES.stop, exclusive=True)
# A greater one is offered too if it is in range by itself, as masking its `e` would leave a valid number.
_LONGEST_MANTISSA = Bound(10**16, exclusive=True)
# Validators read floats. One that underflows is not above 0, and infinity is a multiple of nothing.
_LEAST_EXPONENT, _GREATEST_EXPONENT = -321, 304
# With a step, each greater exponent allows one more decimal place. A float in full has 16.
_DECIMAL_PLACES = (*range(10), 16)
_ONE, _BELOW_TEN = Bound(1), Bound(10, exclusive=True)

_E = Chars(((ord("E"), ord("E")), (ord("e"), ord("e"))))
_PADDING = Repeat(digits.ZERO, 0, 2)
_BEFORE_POSITIVE = chain(_E, Repeat(literal("+"), 0, 1), _PADDING)
_BEFORE_NEGATIVE = chain(_E, literal("-"), _PADDING)
EXPONENT_MARK = chain(_E, Repeat(Words(("+", "-")), 0, 1))
ANY_EXPONENT = chain(EXPONENT_MARK, digits.DIGIT, digits.DIGITS)

Decimals = Callable[[Bound, Bound | None, Exact | None], Node]
"""The numbers with no exponent between two bounds that are multiples of a step."""


def scientific(low: Bound, high: Bound | None, step: Exact | None, decimals: Decimals) -> Node:
    """The unsigned numbers with an exponent. `low` is not negative."""
    if high is not None and not high.value:
        return NOTHING
    limit = None if high is None else max(_MANTISSA_LIMIT, min(high, _LONGEST_MANTISSA))
    options = []
    for least, most in _runs(low, high, step):
        floor = low
        if least is not None and (low.value or low.exclusive):
            floor = max(_shifted(low, least), _LEAST_MANTISSA)
        ceiling = None
        if high is not None and most is not None:
            ceiling = lower_ceiling(_shifted(high, most), limit)
        elif most == _GREATEST_EXPONENT and step is not None:
            ceiling = _MANTISSA_LIMIT
        if step is None or least is None:
            mantissas = decimals(floor, ceiling, None)
        else:
            mantissas = _multiples(floor, ceiling, step, least, decimals)
        options.append(chain(mantissas, exponents(least, most)))
    return either(options)


def _multiples(low: Bound, high: Bound | None, step: Exact, exponent: int, decimals: Decimals) -> Node:
    """The mantissas that make a multiple of `step` with this exponent, and so with any greater one.

    Only a mantissa from 1 to 10 may have more decimal places than the step. If 19.99 could begin an integer,
    a model that wrote it by mistake would have to go on to 19.99e2.
    """
    fine, coarse = _steps_of_mantissas(step, exponent)
    if coarse is None:
        return decimals(low, high, fine)
    one_digit = decimals(max(low, _ONE), lower_ceiling(high, _BELOW_TEN), fine)
    return either([decimals(low, high, coarse), one_digit])


@lru_cache(maxsize=256)
def _steps_of_mantissas(step: Exact, exponent: int) -> tuple[Exact, Exact | None]:
    """That of a mantissa from 1 to 10, and that of the others if it differs."""
    places = digits.decimal_places(step)
    # The core can count only so many places, and a coarser step is safe.
    fine = _divided(step, min(exponent, max(_DECIMAL_PLACES[-1] - places, 0)))
    coarse = common_step(fine, _divided(1, places))
    return fine, None if coarse == fine else coarse


def _runs(low: Bound, high: Bound | None, step: Exact | None) -> list[tuple[int | None, int | None]]:
    """The least and the greatest exponent of each run. `None` is no limit."""
    near_low = _near(low) if low.value else []
    near_high = [] if high is None else _near(high)
    starts = {*near_low, *near_high}
    first = near_low[0] if near_low else _LEAST_EXPONENT if low.exclusive else None
    end = near_high[-1] if near_high else None
    if high is not None and high > _MANTISSA_LIMIT:
        starts.update(range(10))
    if step is not None:
        places = digits.decimal_places(step)
        starts.update(count - places for count in _DECIMAL_PLACES)
        first = -places if first is None else max(first, -places)
        end = min(_GREATEST_EXPONENT + 1, _GREATEST_EXPONENT + 1 if end is None else end)
    if first is not None and end is not None and first >= end:
        return []
    between = sorted(e for e in starts if (first is None or e > first) and (end is None or e < end))
    return [(start, None if stop is None else stop - 1) for start, stop in pairwise([first, *between, end])]


def _near(bound: Bound) -> list[int]:
    """The exponents with which some mantissas are below the bound and others above it, and then the next."""
    size = digits.magnitude(bound.value)
    return list(range(size - _MAGNITUDES[-1], size - _MAGNITUDES[0] + 2))


def _shifted(bound: Bound, exponent: int) -> Bound:
    return Bound(_divided(bound.value, exponent), bound.exclusive)


def _divided(value: Exact, exponent: int) -> Exact:
    if not value:
        return 0
    return Fraction(value, 10**exponent) if exponent > 0 else value * 10**-exponent


@lru_cache(maxsize=256)
def exponents(least: int | None, most: int | None) -> Node:
    """`e` and an exponent from `least` to `most`, which may have a plus sign and two leading zeros."""
    if least is None and most is None:
        return ANY_EXPONENT
    negative = digits.integers(1 if most is None else max(1, -most), None if least is None else -least)
    positive = digits.integers(0 if least is None else max(0, least), most)
    return either([chain(_BEFORE_NEGATIVE, negative), chain(_BEFORE_POSITIVE, positive)])
