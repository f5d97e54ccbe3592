"""Strips what cannot change a schema's grammar, so that such edits do not change its fingerprint."""

from __future__ import annotations

from typing import Any

from maskwright.frontends.json_schema.keywords import (
    ANNOTATIONS,
    HOLDS_NAMED_SCHEMAS,
    HOLDS_SCHEMAS,
    REFERENCES,
)
from maskwright.frontends.json_schema.references import pointer_steps


def without_annotations(data: Any) -> Any:
    """A loaded schema without `description` and the like, and with its keywords sorted.

    If a reference reads an annotation or a map of names as a schema, nothing is stripped. References in
    other documents are not seen, so do not strip a schema that is compiled with `documents`.
    """
    references: set[str] = set()
    try:
        stripped = _strip(data, references)
    except RecursionError:
        return data
    return stripped if all(map(_is_undisturbed, references)) else data


def _strip(data: Any, references: set[str]) -> Any:
    if type(data) is not dict:
        return [_strip(item, references) for item in data] if type(data) is list else data
    kept = {}
    for keyword in sorted(data):
        if keyword in ANNOTATIONS:
            continue
        value = data[keyword]
        if type(value) is str:
            if keyword in REFERENCES:
                references.add(value)
        elif keyword in HOLDS_NAMED_SCHEMAS and type(value) is dict:
            names = sorted(value) if keyword in ("$defs", "definitions") else value
            value = {name: _strip(value[name], references) for name in names}
        elif keyword in HOLDS_SCHEMAS:
            value = _strip(value, references)
        elif type(value) is dict or type(value) is list:
            _collect(value, references)
        kept[keyword] = value
    return kept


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
