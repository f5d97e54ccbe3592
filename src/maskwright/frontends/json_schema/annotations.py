"""Strips what cannot change a schema's grammar, so that such edits do not change its fingerprint."""

from __future__ import annotations

import re
from typing import Any

from maskwright.frontends.json_schema.keywords import (
    ANNOTATIONS,
    HOLDS_NAMED_SCHEMAS,
    HOLDS_SCHEMAS,
    REFERENCES,
    TYPE_AND_ANNOTATIONS,
)
from maskwright.frontends.json_schema.references import pointer_steps

_LOOKED_AT = ANNOTATIONS.union(REFERENCES, HOLDS_SCHEMAS, HOLDS_NAMED_SCHEMAS)
# A reference to a whole document, to an anchor, or from name to name, as in `#/$defs/a/properties/b`.
_PLAINLY_TO_A_SCHEMA = re.compile(
    rf"[^#]*(?:#[^/%]*|#(?:/(?:{'|'.join(map(re.escape, HOLDS_NAMED_SCHEMAS))})/[^/%]*)+)?"
)


def without_annotations(data: Any) -> Any:
    """A loaded schema without `description` and the like, and with its keywords sorted.

    If a reference reads an annotation or a map of names as a schema, nothing is stripped. References in
    other documents are not seen, so do not strip a schema that is compiled with `documents`.
    """
    references: set[str] = set()
    try:
        stripped = _strip(data, references)
        if not references or all(map(_PLAINLY_TO_A_SCHEMA.fullmatch, references)):
            return stripped
        # Any other part may then be read as a schema, and have references of its own.
        _collect(stripped, references)
    except RecursionError:
        return data
    return stripped if all(map(_is_undisturbed, references)) else data


def _strip(data: Any, references: set[str]) -> Any:
    if type(data) is not dict:
        return [_strip(item, references) for item in data] if type(data) is list else data
    if "type" in data and TYPE_AND_ANNOTATIONS.issuperset(data):
        return {"type": data["type"]}
    kept = {}
    for keyword in sorted(data):
        if keyword not in _LOOKED_AT:
            kept[keyword] = data[keyword]
        elif keyword not in ANNOTATIONS:
            kept[keyword] = _strip_under(keyword, data[keyword], references)
    return kept


def _strip_under(keyword: str, value: Any, references: set[str]) -> Any:
    if keyword in HOLDS_SCHEMAS:
        return _strip(value, references)
    if keyword in HOLDS_NAMED_SCHEMAS and type(value) is dict:
        named = {}
        for name in sorted(value) if keyword in ("$defs", "definitions") else value:
            named[name] = _strip(value[name], references)
        return named
    if keyword in REFERENCES and type(value) is str:
        references.add(value)
    else:
        _collect(value, references)
    return value


def _collect(data: Any, references: set[str]) -> None:
    if isinstance(data, dict):
        references.update(data[keyword] for keyword in REFERENCES if type(data.get(keyword)) is str)
    if isinstance(data, (dict, list)):
        for child in data.values() if isinstance(data, dict) else data:
            if type(child) is dict or type(child) is list:
                _collect(child, references)


def _is_undisturbed(reference: str) -> bool:
    steps = iter(pointer_steps(reference.partition("#")[2]))
    for step in steps:
        if step in ANNOTATIONS or (step in HOLDS_NAMED_SCHEMAS and next(steps, None) is None):
            return False
    return True
