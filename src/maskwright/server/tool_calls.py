"""Tool calls in Hermes's format: describing them to the model, and reading them back from its text."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

OPENING = "<tool_call>"

# The grammar guarantees this shape. Strings are skipped whole, since one may hold the closing tag.
_CALL = re.compile(
    r'<tool_call>\s*\{"name": "([^"]*)", "arguments": ((?:[^"<]|"(?:[^"\\]|\\.)*")*)\}\s*</tool_call>'
)


class Call(NamedTuple):
    name: str
    arguments: str


class CallReader:
    """Splits a reply, piece by piece, into text and whole calls.

    With `either`, the reply is all calls or all text, and its first character says which.
    """

    def __init__(self, *, either: bool) -> None:
        self._either = either
        self._plain = False
        self._held = ""
        self._after_call = False

    def feed(self, piece: str, *, last: bool) -> list[str | Call]:
        if self._either and piece:
            self._either, self._plain = False, not piece.startswith("<")
        if self._plain:
            return [piece]
        parts: list[str | Call] = []
        text = self._held + piece
        while (start := text.find(OPENING)) >= 0 and (call := _CALL.match(text, start)):
            parts += [text[:start].rstrip(), Call(call[1], call[2].strip())]
            text, self._after_call = text[call.end() :], True
        if last:
            start = len(text)
        elif start < 0:
            start = len(text) - max(size for size in range(len(OPENING)) if text.endswith(OPENING[:size]))
        # Whitespace around calls is not content, so it waits until what follows it is known.
        if not last or self._after_call:
            start = len(text[:start].rstrip())
        self._held = text[start:]
        return [*parts, text[:start]]


def describe_tools(tools: list[dict[str, Any]]) -> str:
    """For a model whose chat template does not do so in this format."""
    listing = "\n".join(json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)
    example = write_call("NAME", "{...}")
    return f"These functions are available:\n{listing}\n\nTo call one, write:\n{example}"


def write_call(name: str, arguments: str) -> str:
    return f'{OPENING}\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
