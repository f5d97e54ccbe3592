"""Finds where each key and value of a JSON text starts and ends, even if the text is unfinished or wrong."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

_GAP = re.compile(r"[ \t\n\r]*")
_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*')
_CUT_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?")
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.(?![0-9])|(?:\.[0-9]+)?(?:[eE][+-]?[0-9]*)?))?")
_WORDS = {"t": ("boolean", "true"), "f": ("boolean", "false"), "n": ("null", "null")}


@dataclass(eq=False, slots=True)
class Value:
    kind: str
    """A JSON type's name, or `""` for a value that has been announced by a comma or a key but not begun."""
    start: int
    parent: Value | None = None
    step: str = ""
    """The key or index that leads here from `parent`."""
    end: int | None = None
    """`None` while the value is open."""
    raw: str = ""
    text: str = ""
    """A string's decoded characters so far."""
    keys: list[Value] = field(default_factory=list)
    items: list[Value] = field(default_factory=list)

    @property
    def path(self) -> tuple[str, ...]:
        """The steps from the root to this value."""
        steps = []
        value = self
        while value.parent is not None:
            steps.append(value.step)
            value = value.parent
        return tuple(reversed(steps))


class Scanner:
    """Reads `text` through the token at index `at`, and through the key or item that a comma there announces.

    `current` is then the innermost value at that index, and `error` says what is not JSON there, if anything.
    """

    def __init__(self, text: str, at: int, start: int = 0) -> None:
        self.text, self.at = text, at
        self.root = self.current = Value("", start)
        self.error: str | None = None
        self.in_gap = False
        self.stopped_at: int | None = None
        """Where the text stops being one JSON value, if that is before `at`."""
        self._scan()

    def _scan(self) -> None:
        text, at = self.text, self.at
        value, wanted, index, announced = self.root, "value", self.root.start, False
        while True:
            gap_start, index = index, _skip(_GAP, text, index)
            if gap_start <= at < index:
                self.in_gap = True
            if index >= len(text) or (index > at and not announced):
                return
            char = text[index]
            announced = False
            closer = {"object": "}", "array": "]"}.get(value.kind)
            if wanted == "first" and char != closer:
                value, wanted = self._announce(value, index)
                continue
            if wanted in ("first", "next") and char == closer:
                index = value.end = index + 1
                self.current, wanted = value, "after"
            elif wanted == "next" and char == ",":
                index += 1
                value, wanted = self._announce(value, index)
                announced = True
            elif wanted == "key" and char == '"':
                key = value.keys[-1]
                index = self._scalar(key, index)
                if key.end is None:
                    return
                value, wanted = Value("", index, value, key.text), "colon"
                value.parent.items.append(value)  # type: ignore[union-attr]
            elif wanted == "colon" and char == ":":
                index += 1
                self.current, wanted = value, "value"
            elif wanted == "value" and char in "{[":
                value.kind, value.start = "object" if char == "{" else "array", index
                index += 1
                wanted = "first"
                self._visit(value)
            elif wanted == "value" and char in '"-0123456789tfn':
                index = self._scalar(value, index)
                wanted = "after"
                self._visit(value)
                if value.end is None or self.error:
                    return
            else:
                self._fail(index, _syntax_error(wanted, char, closer, value))
                return
            if wanted == "after":
                value, wanted = (value, "end") if value.parent is None else (value.parent, "next")
                if index <= at:
                    self.current = value

    def _visit(self, value: Value) -> None:
        if value.start <= self.at:
            self.current = value

    def _announce(self, container: Value, index: int) -> tuple[Value, str]:
        self.current = container
        if container.kind == "object":
            container.keys.append(Value("", index, container))
            return container, "key"
        container.items.append(Value("", index, container, str(len(container.items))))
        return container.items[-1], "value"

    def _scalar(self, value: Value, start: int) -> int:
        text = self.text
        value.start = start
        if text[start] == '"':
            end = _skip(_STRING, text, start)
            value.kind, value.text = "string", json.loads(text[start:end] + '"')
            whole = text[end : end + 1] == '"'
            if whole:
                end += 1
            elif text[end : end + 1] == "\\":
                end = _skip(_CUT_ESCAPE, text, end)
                self._fail(end, "this is not a JSON escape; write a backslash as \\\\")
            else:
                self._fail(end, "a control character in a JSON string must be escaped")
        elif text[start] in _WORDS:
            value.kind, word = _WORDS[text[start]]
            end = start + next(n for n in range(len(word), 0, -1) if text.startswith(word[:n], start))
            whole = end - start == len(word)
            if not whole:
                self._fail(end, f"this is not a JSON value; only {word} starts like it")
        else:
            value.kind, end = "number", _skip(_NUMBER, text, start)
            whole = end < len(text) and text[end - 1].isdigit()
            if not whole:
                self._fail(end, "a digit must follow here in a JSON number")
            elif text[end] in "0123456789":
                self._fail(end, "a JSON number has no leading zero")
        value.raw, value.end = text[start:end], end if whole else None
        return end

    def _fail(self, index: int, message: str) -> None:
        if index < self.at:
            self.stopped_at = index
        elif index == self.at < len(self.text):
            self.error = self.error or message


def scan(text: str, start: int = 0) -> Value:
    """The value that begins at `start`, read for as long as the text is JSON."""
    # The space ends a number that would otherwise count as unfinished.
    return Scanner(text + " ", len(text) + 1, start).root


def _skip(pattern: re.Pattern[str], text: str, index: int) -> int:
    found = pattern.match(text, index)
    return found.end() if found else index


def _syntax_error(wanted: str, char: str, closer: str | None, value: Value) -> str:
    in_array = value.parent is not None and value.parent.kind == "array"
    if (wanted, char) == ("key", "}") or (wanted == "value" and char == "]" and in_array):
        return f"JSON allows no comma before {char!r}"
    if wanted == "end":
        return f"{char!r} follows the end of the JSON value"
    words = {
        "value": "a JSON value",
        "key": "a key in double quotes",
        "colon": "':'",
        "next": f"',' or {closer!r}",
    }
    return f"found {char!r} where {words[wanted]} must stand"
