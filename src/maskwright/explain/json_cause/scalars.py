"""Checks the keywords that need no subschema: types, constants, numbers and strings."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from maskwright import _core
from maskwright.errors import GrammarError
from maskwright.explain.json_cause.faults import Fault, Schema, listed, shown
from maskwright.explain.output import ReplayableOutput
from maskwright.frontends.json_scanner import Value
from maskwright.frontends.json_schema.patterns import Patterns, as_written
from maskwright.frontends.json_schema.source import describe
from maskwright.frontends.markers import shared_length
from maskwright.ir.program import load
from maskwright.limits import Work

NUMBER = (int, Decimal)
_BOUNDS = (
    ("maximum", operator.gt, "exceeds"),
    ("exclusiveMaximum", operator.ge, "is not below"),
    ("minimum", operator.lt, "is below"),
    ("exclusiveMinimum", operator.le, "is not above"),
)
_MOST_DIGITS = 1000


def type_faults(schema: Schema, value: Value) -> Iterator[Fault]:
    wanted = schema.get("type", (str, list))
    if wanted is None:
        return
    names = [wanted] if isinstance(wanted, str) else [str(name) for name in wanted]
    names += ["null"] if schema.get("nullable", bool) else []
    if value.kind in names:
        return
    if value.kind == "number" and "integer" in names:
        if not value.raw.lstrip("-").isdigit() and value.raw != "-":
            number = number_of(value)
            is_whole = number is None or number == number.to_integral_value()
            cause = "has a fraction or an exponent" if is_whole else "is not a whole number"
            message = f"{shown(value)} {cause}, but `type` is integer"
            yield schema.fault("type", value, value.start + 1, message, is_whole)
        return
    subject = (
        f"found {shown(value)}"
        if value.kind in ("object", "array", "null")
        else f"{shown(value)} is a {value.kind}"
    )
    fault = schema.fault("type", value, value.start, f"{subject}, but `type` is {listed(names)}")
    yield replace(fault, choices=names)


def constant_faults(schema: Schema, value: Value, at: int) -> Iterator[Fault]:
    for keyword in ("const", "enum"):
        if keyword not in schema.keywords:
            continue
        constants = [schema.keywords["const"]] if keyword == "const" else schema.get("enum", list, [])
        alike = [constant for constant in constants if _identity(constant)[0] == value.kind]
        offset, guess = value.start + bool(alike), False
        if value.end is not None or value.kind in ("number", "boolean", "null"):
            if identity(value) in map(_identity, alike):
                continue
        elif value.kind == "string":
            if any(constant.startswith(value.text) for constant in alike):
                continue
        elif alike:
            offset, guess = at, True
        if value.kind == "string":
            offset += max((shared_length([constant, value.text]) for constant in alike), default=0)
        choices = [describe(constant) for constant in constants]
        relation = "is not the `const`" if keyword == "const" else "is not in `enum`; expected"
        fault = schema.fault(keyword, value, offset, f"{shown(value)} {relation} {listed(choices)}", guess)
        yield replace(fault, choices=choices)


def number_faults(schema: Schema, value: Value) -> Iterator[Fault]:
    number, offset = number_of(value), value.start + len(value.raw) - 1
    for keyword, breaks, verb in _BOUNDS:
        bound = schema.get(keyword, NUMBER)
        if bound is None:
            continue
        if schema.get("exclusiveM" + keyword[1:], bool) and number == bound:
            yield schema.fault(keyword, value, offset, f"{shown(value)} equals the exclusive `{keyword}`")
        elif value.raw == "-" and keyword.endswith("inimum") and bound >= 0:
            yield schema.fault(keyword, value, offset, f"a negative number {verb} `{keyword}` {bound}")
        elif number is not None and breaks(number, bound):
            could_grow = value.end is None and keyword.endswith("inimum") == (number > 0)
            more = ", and no more digits can make it valid" if could_grow else ""
            yield schema.fault(keyword, value, offset, f"{shown(value)} {verb} `{keyword}` {bound}{more}")
    step = schema.get("multipleOf", NUMBER)
    is_modest = number is not None and abs(number.adjusted()) + len(value.raw) < _MOST_DIGITS
    if step and is_modest and Fraction(number or 0) % Fraction(step):
        message = f"{shown(value)} is not a multiple of `multipleOf` {step}"
        yield schema.fault("multipleOf", value, offset + 1, message)


class StringChecker:
    """Checks strings with the same automata that the grammar was built from."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._patterns = Patterns(work)
        self._matchers: dict[tuple[str, str], _core.Matcher | None] = {}

    def faults(self, schema: Schema, value: Value) -> Iterator[Fault]:
        length, first = len(value.text), value.start + 1
        most, least = schema.get("maxLength", NUMBER), schema.get("minLength", NUMBER)
        if most is not None and length > most:
            yield schema.fault(
                "maxLength", value, first + int(most), f"{shown(value)} is longer than `maxLength` {most}"
            )
        if least is not None and length < least and value.end is not None:
            yield schema.fault(
                "minLength", value, value.end, f"{shown(value)} is shorter than `minLength` {least}"
            )
        for keyword in ("pattern", "format"):
            source = schema.get(keyword, str)
            fitting = None if source is None else self.fitting_length(keyword, source, value)
            if fitting is not None:
                written = as_written(source)
                name = written if len(written) <= 80 else written[:77] + "..."
                yield schema.fault(
                    keyword, value, first + fitting, f"{shown(value)} does not match `{keyword}` {name}"
                )

    def fitting_length(self, keyword: str, source: str, value: Value) -> int | None:
        """How many characters of the string fit the pattern or format, or `None` if it fits."""
        matcher = self._matcher(keyword, source)
        if matcher is None:
            return None
        data = value.text.encode("utf-8", "surrogatepass")
        self._work.spend(len(data) // 16)
        length = _core.valid_length(matcher, data)
        if length < len(data):
            return len(data[:length].decode(errors="ignore"))
        ahead = _core.Matcher(matcher)
        ahead.accept_bytes(data)
        return None if value.end is None or ahead.is_complete else len(value.text)

    def _matcher(self, keyword: str, source: str) -> _core.Matcher | None:
        if (keyword, source) not in self._matchers:
            try:
                pattern = (self._patterns.of_format if keyword == "format" else self._patterns.of_regex)(
                    source
                )
                matcher = (
                    ReplayableOutput.of_bytes().replay(load(pattern.inner, self._work.limits))
                    if pattern
                    else None
                )
            except GrammarError:
                matcher = None  # `lenient` dropped it, so it refused nothing.
            self._matchers[keyword, source] = matcher
        return self._matchers[keyword, source]


def number_of(value: Value) -> Decimal | None:
    try:
        return Decimal(value.raw)
    except ArithmeticError:
        return None


def identity(value: Value) -> tuple[str, Hashable]:
    """Equal for equal JSON values."""
    if value.kind == "object":
        return "object", frozenset((item.step, identity(item)) for item in value.items)
    if value.kind == "array":
        return "array", tuple(map(identity, value.items))
    if value.kind == "number":
        return "number", number_of(value)
    return value.kind, value.text if value.kind == "string" else value.raw[:1] == "t"


def _identity(data: Any) -> tuple[str, Hashable]:
    if isinstance(data, dict):
        return "object", frozenset((key, _identity(item)) for key, item in data.items())
    if isinstance(data, list):
        return "array", tuple(map(_identity, data))
    if data is None:
        return "null", False
    return "boolean" if isinstance(data, bool) else "string" if isinstance(data, str) else "number", data
