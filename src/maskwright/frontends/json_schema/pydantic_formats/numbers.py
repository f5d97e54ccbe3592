"""Numbers inside strings: a `Decimal`, and the numeric keys of a `dict`."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal

from maskwright.frontends import regex
from maskwright.frontends.json_schema.pydantic_formats.ordering import above, read_decimal
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import ANY_TEXT, EMPTY_TEXT, Meet, Multiple, Node, Repeat, literal
from maskwright.limits import Work

_WHOLE = "(?:0|[1-9][0-9]*)"
_MOST_DIGITS = 100
_MOST_STEP_DIGITS = 18


def integer(settings: Mapping[str, str]) -> Node:
    return _signed(regex.constant(_WHOLE), settings, EMPTY_TEXT)


def decimal(settings: Mapping[str, str]) -> Node:
    """`digits`, `places` and `step` are pydantic's `max_digits`, `decimal_places` and `multiple_of`."""
    if not settings:
        return regex.constant(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
    digits, places = (int(settings[key]) if key in settings else None for key in ("digits", "places"))
    if not all(0 <= count <= _MOST_DIGITS for count in (digits or 0, places or 0)):
        raise ValueError(f"a number may be held to at most {_MOST_DIGITS} digits")
    if digits is None or places is not None:
        pattern = _shaped(None if digits is None else max(digits - (places or 0), 0), places)
    else:
        pattern = "|".join(_shaped(whole, digits - whole) for whole in range(digits + 1))
    return _signed(regex.parse(pattern, Work()), settings, regex.constant(r"\+?"))


def _shaped(whole: int | None, places: int | None) -> str:
    """pydantic does not count a fraction's final zeros, but it counts `0` alone as a whole digit."""
    fraction = r"\.[0-9]+" if places is None else rf"\.[0-9]{{1,{places}}}0*" if places else r"\.0+"
    if whole == 0:
        return f"0{fraction}"
    return (_WHOLE if whole is None else f"(?:0|[1-9][0-9]{{0,{whole - 1}}})") + f"(?:{fraction})?"


def _signed(unsigned: Node, settings: Mapping[str, str], plus: Node) -> Node:
    bounds = {key: read_decimal(settings[key]) for key in ("ge", "gt", "le", "lt") if key in settings}
    wanted = [unsigned, _multiples(read_decimal(settings["step"]))] if "step" in settings else [unsigned]

    def side(sign: int) -> Meet:
        # On the negative side, a lower bound on the value is an upper bound on its digits.
        lower = {key: key.startswith("g") == (sign > 0) for key in bounds}
        beyond = {
            key: _at_least(
                bound if sign > 0 else bound.copy_negate(), strictly=key.endswith("t") == lower[key]
            )
            for key, bound in bounds.items()
        }
        return Meet(
            [*wanted, *(beyond[key] for key in bounds if lower[key])],
            [beyond[key] for key in bounds if not lower[key]],
        )

    # Without this, a model that wants a negative number where none is valid would be led to `-0`.
    has_negatives = all(bound < 0 for key, bound in bounds.items() if key.startswith("g"))
    return either([chain(plus, side(1)), *([chain(literal("-"), side(-1))] if has_negatives else [])])


def _at_least(bound: Decimal, *, strictly: bool) -> Node:
    """Among unsigned decimals without needless zeros in front, those from `bound` on, or above it."""
    if bound < 0 or (bound == 0 and not strictly):
        return ANY_TEXT
    whole, _, fraction = f"{bound.copy_abs():f}".partition(".")
    digits, digit = whole + fraction.rstrip("0"), regex.constant("[0-9]")
    beyond = regex.constant(".*[1-9].*") if strictly else ANY_TEXT
    as_long = chain(Repeat(digit, len(whole), len(whole)), regex.constant(r"(?:\..*)?"))
    longer = chain(Repeat(digit, len(whole) + 1, len(whole) + 1), ANY_TEXT)
    return either([longer, Meet([as_long, above(digits, beyond)])])


def _multiples(step: Decimal) -> Node:
    scale = len(f"{step:f}".partition(".")[2].rstrip("0"))
    unit = abs(int(step.scaleb(scale)))
    if not 0 < unit < 10**_MOST_STEP_DIGITS or scale > _MOST_STEP_DIGITS:
        raise ValueError(f"a step has from 1 to {_MOST_STEP_DIGITS} digits")
    # Python's decimals have 28 digits, and pydantic's division fails or rounds beyond them.
    return Multiple(unit, scale, high=10**27, fraction=True)
