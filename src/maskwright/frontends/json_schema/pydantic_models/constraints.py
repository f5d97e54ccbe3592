"""Adds pydantic's constraints, such as `gt` and `max_digits`, to the JSON Schema of a type."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from maskwright.errors import GrammarError
from maskwright.frontends.json_schema.pydantic_formats import kind_of, named, with_settings

Json = dict[str, Any]

BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
NOT_ASCII = r"[^\x00-\x7f]"
_KEYWORDS = BOUNDS | {"multiple_of": "multipleOf"}
_SETTINGS = {key: key for key in BOUNDS} | {
    "multiple_of": "step",
    "max_digits": "digits",
    "decimal_places": "places",
}
_ORDERED_KINDS = ("date", "time", "duration", "decimal")
_SIZES = {"array": "Items", "object": "Properties"}
# A JSON number reaches a `Decimal` through a float.
_FLOAT_DIGITS = 15


def also(emitted: Json, rule: Json) -> Json:
    """Enforce a rule that would only distract a model. An instruction leaves conditions out."""
    emitted["allOf"] = [*emitted.get("allOf", ()), {"if": True, "then": rule}]
    return emitted


def add(emitted: Json, keywords: Json) -> Json:
    """Keywords that are there already stay in force."""
    if replaced := {keyword: emitted[keyword] for keyword in keywords if keyword in emitted}:
        also(emitted, replaced)
    emitted |= keywords
    return emitted


def on_strings(emitted: Json, keywords: Json) -> Json:
    """A copy with the keywords on its strings. A union's other branches stay as they are."""
    if "anyOf" in emitted and any(branch.get("type") == "string" for branch in emitted["anyOf"]):
        branches = emitted["anyOf"]
        held = [add(dict(each), keywords) if each.get("type") == "string" else each for each in branches]
        return emitted | {"anyOf": held}
    if emitted.get("type") != "string":
        raise GrammarError(
            "a grammar or a compiled pattern is for a text; write Annotated[str, ...] around it"
        )
    return add(dict(emitted), keywords)


def at_most_bytes(emitted: Json, most: int | None) -> Json:
    """JSON Schema counts characters. One that is not ASCII has up to four bytes."""
    if most is None:
        return emitted
    return also(emitted, {"maxLength": most, "not": {"pattern": NOT_ASCII, "minLength": most // 4 + 1}})


def apply(emitted: Json, constraints: Mapping[str, Any]) -> Json:
    """Changes `emitted`, which may be a union of numbers and of strings in our formats."""
    given = {key: constraints[key] for key in _SETTINGS if _is_limit(constraints.get(key))}
    if "anyOf" in emitted:
        emitted["anyOf"] = [apply(dict(branch), given) for branch in emitted["anyOf"]]
    elif (kind_of(emitted.get("format", "")) or "").startswith(_ORDERED_KINDS):
        settings = {_SETTINGS[key]: _as_setting(value) for key, value in given.items()}
        if any(f";{key}=" in emitted["format"] for key in settings):
            also(emitted, {"format": emitted["format"]})
        emitted["format"] = with_settings(emitted["format"], **settings)
    elif emitted.get("type") in ("integer", "number"):
        add(emitted, {keyword: _as_number(given[key]) for key, keyword in _KEYWORDS.items() if key in given})
        if "max_digits" in given or "decimal_places" in given:
            also(emitted, _within_digits(given.get("max_digits"), given.get("decimal_places")))
    return emitted


def apply_late(emitted: Json, constraints: Mapping[str, Any]) -> None:
    """For these pydantic emits its own names, which are no keywords, or a string's keywords for any size."""
    for key in _SETTINGS:
        emitted.pop(key, None)
    apply(emitted, constraints)
    for end in ("min", "max"):
        if f"{end}_length" in constraints:
            for branch in emitted.get("anyOf", [emitted]):
                if size := _SIZES.get(branch.get("type")):
                    branch[end + size] = constraints[f"{end}_length"]


def as_key(emitted: Json, of_branch: Callable[[Json], Json]) -> Json:
    """The schema of the strings that pydantic reads as these values when they are the keys of a `dict`."""
    kind = emitted.get("type")
    if "anyOf" in emitted:
        return {"anyOf": [of_branch(branch) for branch in emitted["anyOf"]]}
    if kind == "boolean":
        return {"enum": ["true", "false"]}
    if kind not in ("integer", "number"):
        return {key: value for key, value in emitted.items() if key not in ("type", "title", "description")}
    if "enum" in emitted or "const" in emitted:
        return {"enum": [json.dumps(value) for value in emitted.get("enum") or [emitted["const"]]]}
    settings = {_SETTINGS[key]: emitted.get(keyword) for key, keyword in _KEYWORDS.items()}
    return {"format": named("integer" if kind == "integer" else "decimal", **settings)}


def _is_limit(value: object) -> bool:
    return value is not None and not (isinstance(value, (float, Decimal)) and Decimal(value).is_infinite())


def _as_setting(value: object) -> object:
    if isinstance(value, timedelta):
        return f"{Decimal(value // timedelta(microseconds=1)).scaleb(-6).normalize():f}"
    return value.isoformat() if isinstance(value, (date, time)) else value


def _as_number(value: Any) -> Any:
    return float(value) if isinstance(value, Fraction) else value


def _within_digits(digits: int | None, places: int | None) -> Json:
    def shaped(whole: int | None, fraction: int) -> Json:
        rule: Json = {"multipleOf": Decimal(1).scaleb(-min(fraction, _FLOAT_DIGITS))}
        if whole is not None:
            rule |= {"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}
        return rule

    if digits is None:
        return shaped(None, places or 0)
    if places is None:
        return {"anyOf": [shaped(digits - each, each) for each in range(min(digits, _FLOAT_DIGITS) + 1)]}
    # pydantic counts the number 0 as one whole digit.
    return shaped(digits - places, places) if digits > places else shaped(0, places) | {"not": {"const": 0}}
