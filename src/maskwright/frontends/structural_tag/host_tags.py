"""What is known of the tags that hosts build from a list of tools. No tag says that it is such a one."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_CALL_SIGN = re.compile(r'(?i)(?<![a-z])(?:tool|function|invoke|call)(?:s|calls?)?(?![a-z])|"name"')
_SPACES = " \t\n\r"


class Leak(NamedTuple):
    """A host's trigger is one spelling of a call's start, but its parser reads others too."""

    begin: str
    """How the tags of that family begin."""
    excludes: tuple[str, ...]
    """Free text without these holds no call."""
    slip: str | None = None
    """Models also write this for `begin`. Masking it would spoil their call, so it starts a checked one."""


# Every JSON call has the key `name`, perhaps spaced, or with an escape for a letter.
_NAME_KEY = ('"name":', *(f'"name"{a}{b}' for a in _SPACES for b in _SPACES + ":"), "\\u006")
_LEAKS = (
    Leak('{"name": ', _NAME_KEY, '{"type": "function", "name": '),
    Leak("<tool_call>\n<function=", ("<function=",), "<function="),
    Leak("<tool_call><function=", ("<function=",)),
    Leak("<minimax:tool_call>", ("<invoke name=",)),
    Leak("<｜DSML｜", ("<｜DSML｜invoke", "<｜DSML｜ invoke")),
)


def is_call(begin: object) -> bool:
    """Whether a tag that begins so is a tool call. Each that a host builds has one of a few words there."""
    return _CALL_SIGN.search(str(begin)) is not None


def is_call_tag(tag: Mapping[str, Any]) -> bool:
    """The same for a whole tag. A token's name may say nothing, so the text after one counts too."""
    match tag:
        case {"begin": dict(), "content": {"elements": [{"value": str(text)}, *_]}} if is_call(text):
            return True
    return is_call(tag.get("begin"))


def leak_of(begins: Sequence[str]) -> Leak | None:
    return next((leak for leak in _LEAKS if begins and all(b.startswith(leak.begin) for b in begins)), None)


def without_blank_line(begin: object, end: str) -> str:
    """Hosts put a newline on each side of Qwen's arguments. With no arguments, its templates write one."""
    has_both = isinstance(begin, str) and begin.endswith(">\n") and end.startswith("\n</function>")
    return end[1:] if has_both else end
