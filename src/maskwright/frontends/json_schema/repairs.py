"""Reads what is no valid schema but has one plain meaning, as Go, PHP, Python and Gemini's clients write it.

A repair leaves a valid schema as it is. A strict compile tries the repairs only after it has failed without
them. A lenient compile and the instruction for a model apply them first, since neither would fail.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from maskwright.errors import GrammarError, LimitError, printable
from maskwright.frontends.json_schema.assertions import TYPES
from maskwright.frontends.json_schema.keywords import ASSERTIONS, HOLDS_NAMED_SCHEMAS, HOLDS_SCHEMAS
from maskwright.frontends.json_schema.source import describe, pointer_of, too_deep

_MAX_NOTES = 5
_ABSENT = object()
_ANY_TYPE = "any"
_TYPE_NAMES = {
    alias: name
    for name, aliases in {
        **{name: name for name in TYPES},
        "object": "object dict map hashmap",
        "array": "array list tuple arraylist",
        "number": "number float double",
        "integer": "integer int long",
        "string": "string str",
        "boolean": "boolean bool",
        _ANY_TYPE: "any type_unspecified",
    }.items()
    for alias in aliases.split()
}
# YAML's `type: null` may mean the type of that name, and `const: null` is valid.
_ABSENT_IF_NULL = (ASSERTIONS - {"type", "const"}) | HOLDS_NAMED_SCHEMAS
_HOLDS_A_LIST = frozenset({"items", "prefixItems", "allOf", "anyOf", "oneOf"})
_COUNTS = frozenset(f"{end}{size}" for end in ("min", "max") for size in ("Items", "Length", "Properties"))

_Result = TypeVar("_Result")
_Path = tuple[str | int, ...]


def standard_type(name: Any) -> Any:
    """JSON Schema's name for a type, or else `name` itself."""
    return _TYPE_NAMES.get(name.lower(), name) if isinstance(name, str) else name


def repaired(schema: Any) -> tuple[Any, tuple[str, ...]]:
    """A valid schema of the same meaning, and a warning for each kind of change, if there was any."""
    notes: dict[str, str] = {}
    try:
        result = _schema(schema, (), notes)
    except RecursionError:
        raise too_deep() from None
    return result if notes else schema, tuple(map(printable, notes.values()))[:_MAX_NOTES]


def with_repairs(
    schema: Any, attempt: Callable[[Any], _Result], *, at_once: bool
) -> tuple[_Result, tuple[str, ...]]:
    """What `attempt` makes of the schema or else of its repair, and the warnings about that.

    `at_once` is for an attempt that would drop what it cannot read, and so never fail.
    """
    meant, notes = repaired(schema) if at_once else (schema, ())
    try:
        return attempt(meant), notes
    except GrammarError as error:
        meant, notes = (schema, ()) if at_once or isinstance(error, LimitError) else repaired(schema)
        if not notes:
            raise
    return attempt(meant), notes


def _schema(data: Any, path: _Path, notes: dict[str, str]) -> Any:
    if data == [] and path:  # PHP has one type for lists and maps, and writes an empty one as a list.
        notes.setdefault("[]", f"at #{pointer_of(path)}: an empty array is read as the schema `{{}}`")
        return {}
    if not isinstance(data, dict):
        return data
    result = {}
    for keyword, value in data.items():
        meant = _meant(keyword, value)
        if meant is not value:
            reading = "absent" if meant is _ABSENT else describe(meant)
            note = (
                f"`{keyword}` is {describe(value)}, which JSON Schema does not allow; it is read as {reading}"
            )
            notes.setdefault(keyword, f"at #{pointer_of(path)}: {note}")
            if meant is _ABSENT:
                continue
        here = (*path, keyword)
        if keyword in HOLDS_NAMED_SCHEMAS and isinstance(meant, dict):
            meant = {
                name: item
                if keyword == "dependencies" and item == []
                else _schema(item, (*here, name), notes)
                for name, item in meant.items()
            }
        elif keyword in _HOLDS_A_LIST and isinstance(meant, list):
            meant = [_schema(item, (*here, index), notes) for index, item in enumerate(meant)]
        elif keyword in HOLDS_SCHEMAS:
            meant = _schema(meant, here, notes)
        result[keyword] = meant
    return result


def _meant(keyword: str, value: Any) -> Any:
    """The value that was meant, which may be `_ABSENT`. It is the same object if nothing is wrong with it."""
    if value is None and keyword in _ABSENT_IF_NULL:
        return {} if keyword == "properties" else _ABSENT
    if keyword == "type":
        names = [standard_type(name) for name in (value if isinstance(value, list) else [value])]
        if _ANY_TYPE in names:
            return _ABSENT
        meant = names if isinstance(value, list) else names[0]
        return value if meant == value else meant
    if value == [] and keyword in HOLDS_NAMED_SCHEMAS:
        return {}
    if value == {} and keyword == "required":
        return []
    # Protocol buffers write a 64-bit number as a string.
    is_quoted_count = keyword in _COUNTS and isinstance(value, str) and re.fullmatch("[0-9]{1,19}", value)
    return int(value) if is_quoted_count else value
