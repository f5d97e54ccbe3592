"""What is known of the tags that hosts build from a list of tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from maskwright.frontends.structural_tag.unmarked_calls import JSON_CALL

TOOL_KEYWORD = "x-tool"
"""At the root of a schema, it names the tool whose arguments the schema describes."""

_SPACES = " \t\n\r"


class Leak(NamedTuple):
    """A host's trigger covers one way to start a call, but the host's parser reads other ways too."""

    begin: str
    """How the tags of that family begin."""
    excludes: tuple[str, ...]
    """Free text without these holds no call."""
    slip: str | None = None
    """Models also write this for `begin`. Masking it would spoil their call, so it starts a checked one."""
    call_looks: str | None = None
    """A reply that does not match this pattern has no call at all, so it may hold the `excludes`."""


# Every JSON call has the key `name`, perhaps spaced, or with an escape for a letter.
_NAME_KEY = ('"name":', *(f'"name"{a}{b}' for a in _SPACES for b in _SPACES + ":"), "\\u006")
_LEAKS = (
    Leak('{"name": ', _NAME_KEY, '{"type": "function", "name": ', JSON_CALL),
    Leak("<tool_call>\n<function=", ("<function=",), "<function="),
    Leak("<tool_call><function=", ("<function=",)),
    Leak("<minimax:tool_call>", ("<invoke name=",)),
    Leak("<｜DSML｜", ("<｜DSML｜invoke", "<｜DSML｜ invoke")),
)


def tool_name(schema: object) -> str | None:
    """The tool whose arguments this schema is marked as."""
    name = schema.get(TOOL_KEYWORD) if isinstance(schema, dict) else None
    return name if isinstance(name, str) else None


def holds_marked_tool(data: Any) -> bool:
    """Whether any schema in this part of a structural tag is marked as a tool's arguments."""
    if isinstance(data, list):
        return any(map(holds_marked_tool, data))
    return isinstance(data, dict) and any(
        tool_name(part) is not None if key in ("json_schema", "schema") else holds_marked_tool(part)
        for key, part in data.items()
    )


def leak_of(begins: Sequence[str]) -> Leak | None:
    return next((leak for leak in _LEAKS if begins and all(b.startswith(leak.begin) for b in begins)), None)


def without_blank_line(begin: object, end: str) -> str:
    """Hosts put a newline on each side of Qwen's arguments. With no arguments, its templates write one."""
    has_both = isinstance(begin, str) and begin.endswith(">\n") and end.startswith("\n</function>")
    return end[1:] if has_both else end
