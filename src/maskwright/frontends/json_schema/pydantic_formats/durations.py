"""A `timedelta` as pydantic reads it: `P1DT2H`, `02:30:00` or `3 days, 4:05:06`. Bounds are in seconds."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from maskwright.frontends import regex
from maskwright.frontends.json_schema.pydantic_formats.ordering import above, closed_range, read_decimal
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, Meet, Multiple, Node, NonEmpty, literal

_SECOND = 10**6
_HOUR = 3600 * _SECOND
_DAY = 24 * _HOUR
_CALENDAR = (("Y", 365 * _DAY, 6), ("M", 30 * _DAY, 7), ("W", 7 * _DAY, 7), ("D", _DAY, 8))
_CLOCK = (("H", _HOUR, 5), ("M", 60 * _SECOND, 7), ("S", _SECOND, 9))
_UNITS = (*_CALENDAR, *_CLOCK)
"""The letter, the microseconds, and the most digits with which pydantic's sum cannot overflow."""
_LONGEST = 999_999_999 * _DAY
_AFTER_HOURS = r":[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"


def duration(settings: Mapping[str, str]) -> Node:
    low, high = closed_range(settings, lambda seconds: int(read_decimal(seconds) * _SECOND))
    if low is None and high is None:
        return regex.constant(_any_duration())
    low = -_LONGEST if low is None else max(low, -_LONGEST)
    high = _LONGEST if high is None else min(high, _LONGEST)
    negative = chain(literal("-"), _unsigned(max(-high, 0), -low)) if low < 0 else NOTHING
    return either([chain(regex.constant(r"\+?"), _unsigned(max(low, 0), high)), negative])


def _any_duration() -> str:
    def parts(units: tuple[tuple[str, int, int], ...]) -> str:
        return "".join(rf"(?:[0-9]{{1,{digits}}}(?:[.,][0-9]+)?{letter})?" for letter, _, digits in units)

    # Only the last part may have a fraction.
    iso = rf"P(?=.)(?!.*[.,][0-9]+[A-Z].){parts(_CALENDAR)}(?:T(?=.){parts(_CLOCK)})?"
    hours = "(?:[01][0-9]|2[0-3])"
    days = rf"[0-9]{{1,8}} ?(?:d|days?)(?:,? (?:{hours}{_AFTER_HOURS}|[0-9]:[0-5][0-9]:[0-5][0-9]))?"
    return rf"[+-]?(?:{iso}|[0-9]{{2,5}}{_AFTER_HOURS}|[0-9]:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?|{days})"


def _unsigned(low: int, high: int) -> Node:
    """Within bounds, each part is less than one of the unit before it: `PT90M`, but not `PT1H90M`."""
    if low > high:
        return NOTHING

    @cache
    def from_unit(index: int, low: int, high: int) -> Node:
        parts = parts_from(index, low, high)
        if index == len(_CALENDAR):
            return either([EMPTY_TEXT if low <= 0 else NOTHING, chain(literal("T"), NonEmpty(parts))])
        return parts

    def parts_from(index: int, low: int, high: int) -> Node:
        if index == len(_UNITS):
            return EMPTY_TEXT if low <= 0 else NOTHING
        letter, unit, digits = _UNITS[index]
        most, mark = 10**digits - 1, literal(letter)
        options = [from_unit(index + 1, low, high), chain(_count(low, min(high, most * unit), unit), mark)]
        first, last = low // unit, min(high // unit, most)
        for least, greatest in dict.fromkeys([(first, first), (first + 1, last - 1), (last, last)]):
            if first <= least <= greatest <= last:
                rest = from_unit(index + 1, max(low - least * unit, 0), min(high - greatest * unit, unit - 1))
                options.append(chain(_whole(least, greatest), mark, rest))
        return either(options)

    days = chain(_whole(-(-low // _DAY), min(high // _DAY, 10**8)), regex.constant(" ?(?:d|days?)"))
    return either([chain(literal("P"), NonEmpty(from_unit(0, low, high))), _on_a_clock(low, high), days])


def _whole(low: int, high: int) -> Node:
    return chain(regex.constant("0?"), Multiple(1, 0, low, high)) if low <= high else NOTHING


def _count(low: int, high: int, unit: int) -> Node:
    """The numbers of a last part, which may have a fraction."""
    scale = 6 if unit == _SECOND else 3
    least, most = -(-low * 10**scale // unit), high * 10**scale // unit
    return Multiple(1, scale, least, most, fraction=True) if least <= most else NOTHING


def _on_a_clock(low: int, high: int) -> Node:
    def later_than(ticks: int) -> Node:
        seconds, fraction = divmod(min(ticks, 100 * _HOUR - 1), _SECOND)
        return above(f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}{fraction:06}")

    clock = regex.constant(f"[0-9]{{2}}{_AFTER_HOURS}")
    return Meet([clock, later_than(low - 1)] if low else [clock], [later_than(high)])
