"""Converts between a path in a JSON document and a position in its text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from maskwright.frontends.json_scanner import Value, scan
from maskwright.frontends.json_schema.source import pointer_of

_OPENING = re.compile(r"[{\[]")
_NUMBER_GOES_ON = re.compile(r"[0-9][0-9.eE]")


def span_of(text: str, path: Iterable[str | int]) -> tuple[int, int]:
    """The start and end of the value at `path`.

    Steps that the text lacks are skipped, since pydantic's paths also name the members of unions.
    """
    value = scan(text)
    for step in path:
        value = _child(value, str(step)) or value
    return (0, len(text)) if value.end is None else (value.start, value.end)


def start_of_entry(text: str, pointer: str) -> int:
    """The start of the key or array item that a JSON Pointer names, or of the last one that it reaches."""
    value = scan(text)
    for step in pointer.split("/")[1:]:
        child = _child(value, step.replace("~1", "/").replace("~0", "~"))
        if child is None:
            break
        value = child
    parent = value.parent
    return parent.keys[parent.items.index(value)].start if parent and parent.keys else value.start


def pointer_at(text: str, index: int, instead: str) -> str | None:
    """The first value that writing `instead` at `index` could have changed. `None` outside JSON.

    Between an object's members, that is the next member. Between an array's items it is the array, since its
    length could have changed. Other text may surround the JSON, as it does in a tool call.
    """
    value = _container_around(text, index)
    if value is None:
        return None
    # A number ends only with the character after it.
    reach = index - bool(_NUMBER_GOES_ON.match(text[index - 1] + instead))
    while value.start < index:
        child = next((item for item in value.items if (item.end or 0) > reach), None)
        if child is None or (value.kind == "array" and child.start >= index):
            break
        value = child
    return pointer_of(value.path)


def _child(value: Value, step: str) -> Value | None:
    return next((item for item in value.items if item.step == step), None)


def _container_around(text: str, index: int) -> Value | None:
    """The outermost whole object or array that is open at `index`."""
    position = 0
    while opening := _OPENING.search(text, position, index):
        value = scan(text, opening.start())
        if value.end is not None and value.end > index:
            return value
        position = value.end or opening.end()
    return None
