"""Membership, intersection and complement of number and string shapes."""

from __future__ import annotations

from collections.abc import Collection
from fractions import Fraction
from math import lcm
from typing import TypeVar

from maskwright.frontends.json_schema.shapes import Bound, Exact, Number, String, lower_limit

_Item = TypeVar("_Item")


def merged(first: tuple[_Item, ...], second: tuple[_Item, ...]) -> tuple[_Item, ...]:
    """The items of both, once each."""
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


def _common(first: Collection[_Item] | None, second: Collection[_Item] | None) -> Collection[_Item] | None:
    if first is None or second is None:
        return second if first is None else first
    fewer, more = (first, second) if len(first) <= len(second) else (second, first)
    return {value: None for value in fewer if value in more}


def higher_floor(first: Bound | None, second: Bound | None) -> Bound | None:
    return second if first is None else first if second is None else max(first, second)


def lower_ceiling(first: Bound | None, second: Bound | None) -> Bound | None:
    if first is None or second is None:
        return second if first is None else first
    return min(first, second, key=lambda bound: (bound.value, not bound.exclusive))


def common_step(first: Exact | None, second: Exact | None) -> Exact | None:
    if first is None or second is None:
        return second if first is None else first
    denominator = lcm(first.denominator, second.denominator)
    return Fraction(lcm(int(first * denominator), int(second * denominator)), denominator)


def is_within(value: Exact, low: Bound | None, high: Bound | None) -> bool:
    if low is not None and (value <= low.value if low.exclusive else value < low.value):
        return False
    return high is None or (value < high.value if high.exclusive else value <= high.value)


def first_multiple(low: Bound, step: Exact) -> int:
    """The least count of steps that meets a lower bound."""
    # In integers, which are several times as quick as fractions.
    dividend, divisor = low.value.numerator * step.denominator, low.value.denominator * step.numerator
    return (dividend - (not low.exclusive)) // divisor + 1


def last_multiple(high: Bound, step: Exact) -> int:
    dividend, divisor = high.value.numerator * step.denominator, high.value.denominator * step.numerator
    return (dividend - high.exclusive) // divisor


def has_number(shape: Number, value: Exact) -> bool:
    return (
        is_within(value, shape.low, shape.high)
        and (shape.step is None or value % shape.step == 0)
        and value not in shape.excluded
        and not (shape.not_steps and any(value % step == 0 for step in shape.not_steps))
    )


def settle_number(shape: Number) -> Number | None:
    """The shape in its simplest terms, or `None` if it is plainly empty."""
    low, high, step = shape.low, shape.high, shape.step
    if shape.values is not None:
        values = {value: None for value in shape.values if has_number(shape, value)}
        return Number(values=values, point=shape.point, integer=shape.integer) if values else None
    if step is not None and any(step % other == 0 for other in shape.not_steps):
        return None
    if low is None or high is None:
        return shape
    if low.value >= high.value:
        return shape if has_number(shape, low.value) else None
    return None if step is not None and first_multiple(low, step) > last_multiple(high, step) else shape


def meet_numbers(first: Number, second: Number) -> Number | None:
    if first.point is not None and second.point is not None and first.point != second.point:
        return None
    both = Number(
        higher_floor(first.low, second.low),
        lower_ceiling(first.high, second.high),
        common_step(first.step, second.step),
        merged(first.not_steps, second.not_steps),
        _common(first.values, second.values),
        first.excluded | second.excluded,
        second.point if first.point is None else first.point,
        first.integer or second.integer,
        first.origin or second.origin,
    )
    return settle_number(both)


def other_numbers(shape: Number) -> list[Number]:
    """The complement of a shape that holds no negation."""
    others = []
    if shape.values is not None:
        others.append(Number(excluded=frozenset(shape.values)))
    if shape.low is not None:
        others.append(Number(high=Bound(shape.low.value, not shape.low.exclusive)))
    if shape.high is not None:
        others.append(Number(low=Bound(shape.high.value, not shape.high.exclusive)))
    if shape.point is False:
        others.append(Number(point=True))
    if shape.step is not None and not (shape.point is False and shape.step == 1):
        others.append(Number(not_steps=(shape.step,), origin=shape.origin))
    return others


def has_string(shape: String, value: str, surely: bool) -> bool:
    """Whether the shape surely holds the value, or else whether it may. Only formats leave any doubt."""
    return (
        shape.low <= len(value)
        and (shape.high is None or len(value) <= shape.high)
        and (shape.values is None or value in shape.values)
        and value not in shape.excluded
        and not (shape.patterns and not all(p.matches(value, surely) for p in shape.patterns))
        and not (shape.not_patterns and any(p.matches(value, not surely) for p in shape.not_patterns))
    )


def settle_string(shape: String) -> String | None:
    """The shape in its simplest terms, or `None` if it is plainly empty."""
    if shape.values is None:
        if shape.high is not None and shape.low > shape.high:
            return None
        return None if any(pattern in shape.patterns for pattern in shape.not_patterns) else shape
    values = {value: None for value in shape.values if has_string(shape, value, surely=False)}
    if not values:
        return None
    return String(
        patterns=tuple(p for p in shape.patterns if p.inner is not p.outer),
        not_patterns=tuple(p for p in shape.not_patterns if p.inner is not p.outer),
        values=values,
    )


def meet_strings(first: String, second: String) -> String | None:
    values = _common(first.values, second.values)
    if values is not None and not values:
        return None
    both = String(
        max(first.low, second.low),
        lower_limit(first.high, second.high),
        merged(first.patterns, second.patterns),
        merged(first.not_patterns, second.not_patterns),
        values,
        first.excluded | second.excluded,
    )
    return settle_string(both)


def other_strings(shape: String) -> list[String]:
    """The complement of a shape that holds no negation."""
    others = [String(not_patterns=(pattern,)) for pattern in shape.patterns]
    if shape.values is not None:
        others.append(String(excluded=frozenset(shape.values)))
    if shape.low:
        others.append(String(high=shape.low - 1))
    if shape.high is not None:
        others.append(String(low=shape.high + 1))
    return others
