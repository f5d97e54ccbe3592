"""Finds the schema inside the wrapper that an API puts around it, such as a `response_format` or a tool.

A schema ignores the keys that it does not know, so a wrapper that was read as a schema would allow any JSON.
"""

from __future__ import annotations

from typing import Any

from maskwright.errors import GrammarError
from maskwright.frontends.json_schema.keywords import ASSERTIONS

_SCHEMA_KEYS = ("schema", "parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_WRAPPER_KEYS = ("response_format", "json_schema", "function", "tools", "text", "format")
_WRAPPER_TYPES = ("json_schema", "json_object", "function", "custom")


def unwrapped(data: Any) -> tuple[dict[str, Any] | bool, str]:
    """The schema that `data` is or wraps, and the JSON Pointer to it.

    Raises `GrammarError` for a wrapper that does not hold exactly one schema.
    """
    if type(data) is dict and data.get("type") == "object":
        return data, ""
    pointer = ""
    while (step := _step_inside(data, pointer)) is not None:
        data, pointer = data[step], f"{pointer}/{step}"
    if not isinstance(data, dict | bool):
        raise GrammarError("expected a schema: an object, true or false", pointer=pointer or None)
    if isinstance(data, dict) and data.get("type") == "json_object":
        return {"type": "object"}, pointer
    return data, pointer


def _step_inside(data: Any, pointer: str) -> str | int | None:
    """The key or index under which a wrapper holds the next level, or `None` if `data` is no wrapper."""

    def error(message: str) -> GrammarError:
        return GrammarError(message, pointer=pointer or None)

    if isinstance(data, list):
        if len(data) != 1:
            raise error("this is a list, not a schema; for a list of tools, use --tools or `from_tools`")
        if isinstance(data[0], list) or _step_inside(data[0], f"{pointer}/0") is None:
            raise error("this is a list, not a schema; for an array, write `type: array` and `items`")
        return 0
    if not isinstance(data, dict) or _has_assertion(data):
        return None
    keys = [key for key in _SCHEMA_KEYS if key in data]
    keys = keys or [key for key in _WRAPPER_KEYS if isinstance(data.get(key), dict | list)]
    if len(keys) > 1:
        raise error(f"both `{keys[0]}` and `{keys[1]}` may hold the schema; keep one of them")
    if keys:
        return keys[0]
    kind = data.get("type")
    if kind != "json_object" and (kind in _WRAPPER_TYPES or isinstance(data.get("name"), str)):
        raise error("this looks like a wrapper or a tool, but has no `schema` or `parameters`")
    return None


def _has_assertion(data: dict[str, Any]) -> bool:
    """Wrappers also have keys called `type` and `format`, but with values that no schema has."""
    keywords = data.keys() & ASSERTIONS
    if data.get("type") in _WRAPPER_TYPES:
        keywords.remove("type")
    if isinstance(data.get("format"), dict):
        keywords.remove("format")
    return bool(keywords)
