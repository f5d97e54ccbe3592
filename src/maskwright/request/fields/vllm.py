"""vLLM's `structured_outputs`, and the `guided_*` fields that it replaced. Every host takes them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from maskwright.errors import printable
from maskwright.request.constraint import Constraint
from maskwright.request.options import SERVED_OPTIONS

# For each key of `structured_outputs` that holds a constraint: its kind, its types, and their name.
_CONSTRAINT_KEYS: dict[str, tuple[str, tuple[type, ...], str]] = {
    "json": ("json_schema", (dict, str, bool), "a JSON Schema, as an object or as text"),
    "regex": ("regex", (str,), "a string"),
    "choice": ("choice", (list,), "a list of strings"),
    "grammar": ("grammar", (str,), "a string of GBNF or Lark"),
    "json_object": ("json_schema", (bool,), "true"),
    "structural_tag": ("structural_tag", (dict, str), "a structural tag, as an object or as text"),
}
_VLLM_OPTION_TYPES = {
    "disable_any_whitespace": bool,
    "disable_additional_properties": bool,
    "whitespace_pattern": str,
}
OPTION_KEYS = {*_VLLM_OPTION_TYPES, *SERVED_OPTIONS}
GUIDED_FIELDS = {f"guided_{key}": key for key in ("json", "regex", "choice", "grammar")}
GUIDED_PATTERN = "guided_whitespace_pattern"


def find_structured(value: Any, field: str, *, alone: bool) -> Iterator[Constraint]:
    """The constraints in a `structured_outputs`. If it is not `alone`, it may hold nothing but options."""
    if not isinstance(value, dict):
        yield Constraint.malformed(value, field, "must be an object")
        return
    given = {key: item for key, item in value.items() if item is not None}
    if given.get("json_object") is False:
        del given["json_object"]
    for key, item in given.items():
        if key in _VLLM_OPTION_TYPES and not isinstance(item, _VLLM_OPTION_TYPES[key]):
            expected = "true or false" if _VLLM_OPTION_TYPES[key] is bool else "a string"
            yield Constraint.malformed(value, f"{field}.{key}", f"must be {expected}")
            return
        if key not in OPTION_KEYS and key not in _CONSTRAINT_KEYS:
            known = ", ".join([*_CONSTRAINT_KEYS, *sorted(OPTION_KEYS)])
            problem = f"has the unknown key `{printable(key[:60])}`; it takes {known}"
            yield Constraint.malformed(value, field, problem)
            return
    keys = [key for key in given if key in _CONSTRAINT_KEYS]
    if alone and not keys:
        yield Constraint.malformed(value, field, f"must hold one of {', '.join(_CONSTRAINT_KEYS)}")
    for key in keys:
        yield structured_value(key, given[key], f"{field}.{key}")


def structured_value(key: str, value: Any, field: str) -> Constraint:
    """The constraint that `value` is under this key of `structured_outputs`, wherever it really stood."""
    kind, types, expected = _CONSTRAINT_KEYS[key]
    if type(value) not in types or (key == "choice" and not all(isinstance(each, str) for each in value)):
        return Constraint.malformed(value, field, f"must be {expected}")
    return Constraint(kind, {"type": "object"} if key == "json_object" else value, field)


def json_options(structured: Mapping[str, Any], guided_pattern: Any = None) -> dict[str, Any]:
    """vLLM's own options for JSON, under the names that `Grammar` gives them."""
    options: dict[str, Any] = {}
    if structured.get("disable_additional_properties") is True:
        options["extra_keys"] = False
    if structured.get("disable_any_whitespace") is True:
        options["whitespace"] = "compact"
    pattern = structured.get("whitespace_pattern")
    if isinstance(pattern := guided_pattern if pattern is None else pattern, str):
        options["whitespace_pattern"] = pattern
    return options
