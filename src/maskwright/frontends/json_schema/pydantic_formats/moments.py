"""Dates and times as pydantic reads and compares them.

It compares instants only if both the value and the bound have an offset from UTC. Otherwise it compares
what the two clocks show. It drops the digits of a second after the sixth.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta

from maskwright.frontends import regex
from maskwright.frontends.json_schema.formats import DATE, HOUR_MINUTE
from maskwright.frontends.json_schema.pydantic_formats.ordering import above, closed_range
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import ANY_TEXT, EMPTY_TEXT, NOTHING, Meet, Node, Words

_CLOCK = rf"{HOUR_MINUTE}(?::[0-5][0-9](?:[.,][0-9]+)?)?"
_OFFSET = "[Zz]|[+-](?:[01][0-9]|2[0-3]):?[0-5][0-9]"
_TICK = timedelta(microseconds=1)
_DAY = timedelta(days=1) // _TICK
_LAST = (datetime.max - datetime.min) // _TICK
# In minutes. Within a day of a bound each offset needs a range of its own, so only those in use have one.
_OFFSETS_IN_USE = (*range(-720, 841, 60), -570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825)

_Bounds = tuple[int | None, int | None]


def date(settings: Mapping[str, str]) -> Node:
    return _within(regex.constant(DATE), _range(settings, ""), _after_moment)


def time(settings: Mapping[str, str], *, naive: bool, aware: bool) -> Node:
    clock = regex.constant(_CLOCK)
    return _with_offsets(clock, settings, "0001-01-01T", _after_time, naive=naive, aware=aware)


def date_time(settings: Mapping[str, str], *, naive: bool, aware: bool) -> Node:
    """With `dates`, a date alone stands for its midnight."""
    clock = regex.constant(f"{DATE}[Tt ]{_CLOCK}")
    moment = _with_offsets(clock, settings, "", _after_moment, naive=naive, aware=aware)
    return either([moment, date(settings)]) if "dates" in settings else moment


def _with_offsets(
    clock: Node,
    settings: Mapping[str, str],
    day: str,
    after: Callable[[int], Node],
    *,
    naive: bool,
    aware: bool,
) -> Node:
    def shown_at(minutes: int) -> _Bounds:
        return _range(settings, day, timedelta(minutes=minutes))

    on_its_own_clock, any_offset = _range(settings, day), regex.constant(_OFFSET)
    endings: list[Node] = [EMPTY_TEXT if naive else NOTHING]
    options = []
    if aware and shown_at(0) == shown_at(60):
        endings.append(any_offset)
    elif aware:
        far_inside = shown_at(24 * 60)[0], shown_at(-24 * 60)[1]
        options.append(chain(_within(clock, far_inside, after), any_offset))
        options += [chain(_within(clock, shown_at(each), after), _offset(each)) for each in _OFFSETS_IN_USE]
    return either([chain(_within(clock, on_its_own_clock, after), either(endings)), *options])


def _range(settings: Mapping[str, str], day: str, offset: timedelta | None = None) -> _Bounds:
    """The bounds as a clock at this offset shows them, in microseconds from the start of the year 1."""

    def ticks(text: str) -> int:
        bound = datetime.fromisoformat(day + text)
        own_offset = bound.utcoffset()
        shift = timedelta() if offset is None or own_offset is None else offset - own_offset
        return (bound.replace(tzinfo=None) - datetime.min + shift) // _TICK

    return closed_range(settings, ticks)


def _within(text: Node, bounds: _Bounds, after: Callable[[int], Node]) -> Node:
    low, high = bounds
    if low is None and high is None:
        return text
    return Meet([text, *([] if low is None else [after(low - 1)])], [] if high is None else [after(high)])


def _after_moment(ticks: int) -> Node:
    if not 0 <= ticks < _LAST:
        return ANY_TEXT if ticks < 0 else NOTHING
    moment = datetime.min + ticks * _TICK
    return above(f"{moment.year:04}{moment:%m%d%H%M%S%f}")


def _after_time(ticks: int) -> Node:
    if not 0 <= ticks < _DAY:
        return ANY_TEXT if ticks < 0 else NOTHING
    return above(f"{datetime.min + ticks * _TICK:%H%M%S%f}")


def _offset(minutes: int) -> Node:
    signs = "+" if minutes > 0 else "-" if minutes else "+-"
    hours, rest = divmod(abs(minutes), 60)
    texts = [f"{sign}{hours:02}{colon}{rest:02}" for sign in signs for colon in (":", "")]
    return Words(texts if minutes else [*texts, "Z", "z"])
