"""Compares a text with a bound digit by digit, which orders dates, times and decimals of one length."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import Decimal

from maskwright.frontends import regex
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import ANY_TEXT, NOTHING, Chars, Node, literal

_LONGEST_BOUND = 200


def read_decimal(text: str) -> Decimal:
    number = Decimal(text)
    if not number.is_finite() or abs(number.adjusted()) + len(text) > _LONGEST_BOUND:
        raise ValueError(f"the bound {text} has too many digits")
    return number


def above(digits: str, beyond: Node = NOTHING) -> Node:
    """Texts whose digits come after these in order. Other characters are skipped, and missing digits are 0.

    A text that begins with all of `digits` is above them if the rest of it is in `beyond`.
    """
    marks = regex.constant("[^0-9]*")
    node = beyond
    for digit in reversed(digits):
        higher = NOTHING if digit == "9" else chain(Chars(((ord(digit) + 1, ord("9")),)), ANY_TEXT)
        node = chain(marks, either([higher, chain(literal(digit), node)]))
    return node


def closed_range(settings: Mapping[str, str], count: Callable[[str], int]) -> tuple[int | None, int | None]:
    """The least and the greatest whole number within the bounds, each of which `count` turns into one."""
    lows = [count(settings[key]) + (key == "gt") for key in ("ge", "gt") if key in settings]
    highs = [count(settings[key]) - (key == "lt") for key in ("le", "lt") if key in settings]
    return max(lows, default=None), min(highs, default=None)
