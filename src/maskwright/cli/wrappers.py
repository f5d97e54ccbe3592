"""Finds the schema inside the wrappers that APIs put around one.

A schema ignores keys that it does not know, so a wrapper read as a schema would allow any JSON.
"""

from __future__ import annotations

import warnings
from typing import Any

from maskwright.errors import GrammarError, GrammarWarning
from maskwright.frontends.json_schema.keywords import ASSERTIONS

_SCHEMA_KEYS = ("schema", "parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_WRAPPER_KEYS = ("response_format", "json_schema", "function", "tools", "text", "format")
_WRAPPER_TYPES = ("json_schema", "json_object", "function", "custom")


def unwrap(data: Any, *, warn: bool = True) -> Any:
    """The schema that `data` is or wraps. `warn` is for a schema that constrains nothing."""
    while (inner := _inside(data)) is not data:
        data = inner
    if not isinstance(data, dict | bool):
        raise GrammarError("expected a schema: an object, true or false")
    if warn and isinstance(data, dict) and data and ASSERTIONS.isdisjoint(data):
        message = "the schema's top level has no keyword that constrains anything, so any JSON is allowed"
        warnings.warn(message, GrammarWarning, stacklevel=1)
    return data


def _inside(data: Any) -> Any:
    """What is one level down, or `data` itself if it is no wrapper."""
    if isinstance(data, list):
        if len(data) != 1:
            raise GrammarError("this is a list, not a schema; for a list of tools, use --tools")
        if _inside(data[0]) is data[0]:
            raise GrammarError("this is a list, not a schema; for an array, write `type: array` and `items`")
        return data[0]
    if not isinstance(data, dict):
        return data

    kind = data.get("type")
    keywords = ASSERTIONS.intersection(data)
    if kind in _WRAPPER_TYPES:
        keywords -= {"type"}
    if isinstance(data.get("format"), dict):
        keywords -= {"format"}
    if keywords:
        return data

    keys = [key for key in _SCHEMA_KEYS if key in data]
    keys = keys or [key for key in _WRAPPER_KEYS if isinstance(data.get(key), dict | list)]
    if len(keys) > 1:
        raise GrammarError(f"both `{keys[0]}` and `{keys[1]}` may hold the schema; keep one of them")
    if keys:
        if keys[0] in _SCHEMA_KEYS and not isinstance(data[keys[0]], dict | bool):
            raise GrammarError("expected a schema: an object, true or false", pointer=f"/{keys[0]}")
        return data[keys[0]]
    if kind == "json_object":
        return {"type": "object"}
    if kind in _WRAPPER_TYPES or isinstance(data.get("name"), str):
        raise GrammarError("this looks like a wrapper or a tool, but has no `schema` or `parameters`")
    return data
