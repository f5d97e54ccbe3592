"""Ranges of unsigned decimals as regular nodes."""

from __future__ import annotations

from fractions import Fraction
from functools import lru_cache

from maskwright.frontends.json_schema.shapes import Bound, Exact
from maskwright.ir.combine import chain, either, repeat
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, Chars, Meet, Node, Repeat, Words, literal

_CLASSES = {(low, high): Chars(((48 + low, 48 + high),)) for low in range(10) for high in range(low, 10)}
DIGIT, NONZERO, ZERO = _CLASSES[0, 9], _CLASSES[1, 9], _CLASSES[0, 0]
DIGITS, ZEROS = Repeat(DIGIT), Repeat(ZERO)
POINT = literal(".")
ANY_FRACTION: Node = Repeat(chain(POINT, Repeat(DIGIT, 1)), 0, 1)
ZERO_FRACTION = Repeat(chain(POINT, Repeat(ZERO, 1)), 0, 1)


def _digit(low: int, high: int) -> Node:
    return _CLASSES.get((low, high), NOTHING)


_BELOW = [chain(_digit(0, digit - 1), DIGITS) for digit in range(10)]
"""Runs of digits that begin with one below the index."""


def split(value: Exact) -> tuple[int, str]:
    """The whole part of a non-negative decimal, and the digits after its point, with no trailing zero."""
    places = decimal_places(value)
    whole, fraction = divmod(value.numerator * 10**places // value.denominator, 10**places)
    return whole, str(fraction).zfill(places) if places else ""


def decimal_places(value: Exact) -> int:
    places = 0
    while 10**places % value.denominator:
        places += 1
    return places


@lru_cache(maxsize=256)
def integers(low: int, high: int | None) -> Node:
    """Without leading zeros."""
    if high is not None and low > high:
        return NOTHING
    first, last = str(low), "" if high is None else str(high)
    if len(first) == len(last):
        return _same_length(first, last)
    longer = chain(NONZERO, repeat(DIGIT, len(first), len(last) - 2 if last else None))
    return either(
        [
            _same_length(first, "9" * len(first)),
            longer if not last or len(last) > len(first) + 1 else NOTHING,
            _same_length("1".ljust(len(last), "0"), last) if last else NOTHING,
        ]
    )


def _same_length(first: str, last: str) -> Node:
    if first == last:
        return _digit(int(first), int(first)) if len(first) == 1 else literal(first)
    shared = next(index for index in range(len(first)) if first[index] != last[index])
    low, high = int(first[shared]), int(last[shared])
    low_tail, high_tail = first[shared + 1 :], last[shared + 1 :]
    options = []
    if low_tail.strip("0"):
        options.append(chain(_digit(low, low), _beyond(low_tail, upward=True)))
        low += 1
    if high_tail.strip("9"):
        options.append(chain(_digit(high, high), _beyond(high_tail, upward=False)))
        high -= 1
    options.append(chain(_digit(low, high), repeat(DIGIT, len(low_tail), len(low_tail))))
    return chain(literal(first[:shared]) if shared else EMPTY_TEXT, either(options))


def _beyond(bound: str, upward: bool) -> Node:
    """As many digits as `bound` has, from it upward or downward."""
    tight = bound.rstrip("0" if upward else "9")
    options = []
    for index, digit in enumerate(map(int, tight)):
        is_last = index == len(tight) - 1
        differing = _digit(digit + 1 - is_last, 9) if upward else _digit(0, digit - 1 + is_last)
        left = len(bound) - index - 1
        options.append(chain(_prefix(tight, index), differing, repeat(DIGIT, left, left)))
    return either(options)


def _prefix(digits: str, length: int) -> Node:
    return literal(digits[:length]) if length else EMPTY_TEXT


def decimals(low: Bound, high: Bound | None, places: int | None = None) -> Node:
    """With an optional fraction. It has at most `places` digits, and then any number of zeros."""
    fraction = fraction_of(places)
    low_whole, low_fraction = split(low.value)
    above = _fraction_above(low_fraction, low.exclusive)
    high_whole, below = None, ANY_FRACTION
    if high is not None:
        high_whole, high_fraction = split(high.value)
        below = _fraction_below(high_fraction, high.exclusive)
    if low_whole == high_whole:
        return chain(literal(str(low_whole)), _all_of(above, below, fraction))
    inside = integers(low_whole + (above is not ANY_FRACTION), None if high_whole is None else high_whole - 1)
    return either(
        [
            NOTHING if above is ANY_FRACTION else chain(literal(str(low_whole)), _all_of(above, fraction)),
            chain(inside, fraction),
            NOTHING if high_whole is None else chain(literal(str(high_whole)), _all_of(below, fraction)),
        ]
    )


@lru_cache(maxsize=64)
def fraction_of(places: int | None) -> Node:
    """An optional fraction of at most `places` digits, and then any number of zeros."""
    if not places:
        return ANY_FRACTION if places is None else ZERO_FRACTION
    return Repeat(chain(POINT, repeat(DIGIT, 1, places), ZEROS), 0, 1)


def _all_of(*fractions: Node) -> Node:
    """An intersection costs the core a search, so the plain cases do without one."""
    limits = [fraction for fraction in fractions if fraction is not ANY_FRACTION]
    if NOTHING in limits or ZERO_FRACTION in limits[:1]:
        return NOTHING if NOTHING in limits else ZERO_FRACTION
    return Meet(limits) if len(limits) > 1 else limits[0] if limits else ANY_FRACTION


def _fraction_above(bound: str, exclusive: bool) -> Node:
    if not bound and not exclusive:
        return ANY_FRACTION
    options = [chain(_prefix(bound, at), _digit(int(digit) + 1, 9), DIGITS) for at, digit in enumerate(bound)]
    options.append(
        chain(_prefix(bound, len(bound)), chain(ZEROS, NONZERO) if exclusive else EMPTY_TEXT, DIGITS)
    )
    return chain(POINT, either(options))


def _fraction_below(bound: str, exclusive: bool) -> Node:
    if not bound:
        return NOTHING if exclusive else ZERO_FRACTION
    options = [
        chain(_prefix(bound, at), _BELOW[int(digit)]) for at, digit in enumerate(bound) if digit != "0"
    ]
    options.append(Words([bound[:length] for length in range(1, len(bound))]) if bound[1:] else NOTHING)
    options.append(NOTHING if exclusive else chain(literal(bound), ZEROS))
    return Repeat(chain(POINT, either(options)), 0, 1)


def magnitude(value: Exact) -> int:
    """The exponent of a positive decimal in scientific notation."""
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess if Fraction(10) ** guess <= value else guess - 1
