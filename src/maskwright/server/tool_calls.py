"""Reads thinking, text and tool calls out of a reply as it arrives, in the style of its grammar."""

from __future__ import annotations

import re
import string
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from maskwright.frontends.tools.styles import CallLayout, Phrase, Style, pattern_of
from maskwright.server.tool_arguments import ArgumentReader, start_of

# More than any style writes around a tool's name.
_LONGEST_HEADING = 400
_IN_KEYS = string.ascii_letters + string.digits + "_"


class Call(NamedTuple):
    name: str
    arguments: str


class MoreArguments(NamedTuple):
    """The next piece of the last call's."""

    text: str


Part = str | Call | MoreArguments


class ThoughtReader:
    """Takes the thinking off the start of a reply. It ends with `end`, or before one of `call_starts`."""

    def __init__(
        self, start: str | None, end: str, call_starts: Sequence[str] = (), *, is_spaced: bool = True
    ) -> None:
        """`start` is `None` if the prompt has it. Otherwise a reply that lacks it has no thinking.

        With `is_spaced`, whitespace after the thinking is no part of the answer.
        """
        self._is_spaced = is_spaced
        self._start, self._end, self._stops = start, end, (end, *call_starts)
        self._held = ""
        self._is_over = self._has_answer = False

    def feed(self, piece: str, *, last: bool) -> tuple[str, str]:
        """More of the thinking, and more of what follows it."""
        text, self._held = self._held + piece, ""
        if self._start is not None:
            if self._start.startswith(text) and text != self._start and not last:
                self._held = text
                return "", ""
            self._is_over = self._has_answer = not text.startswith(self._start)
            text, self._start = text.removeprefix(self._start), None
        thought = ""
        if not self._is_over:
            cut = _first_of(self._stops, text, last)
            thought, text = text[:cut], text[cut:]
            self._is_over = text.startswith(self._stops)
            self._held, text = ("", text.removeprefix(self._end)) if self._is_over else (text, "")
        if not self._has_answer:
            text = text.lstrip() if self._is_spaced else text
            self._has_answer = bool(text)
        return thought, text


class _Heading(NamedTuple):
    """All of a call that stands before its arguments."""

    layout: CallLayout
    name: str
    end: int


class CallReader:
    """Splits a reply, piece by piece, into text and calls of the tools that have these `schemas`.

    With `either`, the reply is all calls or all text, and its beginning says which. With `streams`, a call is
    given as soon as its name is known. Without, one that is never finished stays text.
    """

    def __init__(self, style: Style, schemas: Mapping[str, Any], *, either: bool, streams: bool) -> None:
        self._style, self._either, self._streams = style, either, streams
        self._sent: int | None = None
        """How much of an unfinished call's arguments has been given, if the call has."""
        self._readers = {name: ArgumentReader(style.arguments, schema) for name, schema in schemas.items()}
        self._names = "|".join(map(re.escape, schemas)) or "(?!)"
        self._window = _LONGEST_HEADING + max(map(len, schemas), default=0)
        messages = [*style.preambles, *filter(None, [style.answer])]
        frames = {
            text for message in messages for text in _fixed_parts(f"{message.opening}«»{message.closing}")
        }
        self._frames = sorted(frames, key=len, reverse=True)
        leads = [_fixed_parts(layout.opening + layout.before_name)[0] for layout in style.layouts]
        self._marks = (*style.triggers, *frames, *leads, *(style.unmarked or ())[:1])
        self._held = ""
        self._space = ""
        self._is_plain = self._has_calls = False
        self._layout: CallLayout | None = None
        """That of the call after whose arguments the held text begins."""

    def feed(self, piece: str, *, last: bool) -> list[Part]:
        self._held += piece
        parts: list[Part] = []
        for part in self._parts(last):
            # Whitespace around calls is not content, so it waits until what follows it is known.
            if not isinstance(part, str):
                parts.append(part)
                self._space, self._has_calls = "", True
            else:
                text = self._space + part
                parts.append(text.rstrip())
                self._space = text[len(text.rstrip()) :]
        return [*parts, self._space if last and not self._has_calls else ""]

    def _parts(self, last: bool) -> Iterator[Part]:
        while self._held and not self._is_plain:
            # A pythonic heading is known only by the `=` after its first key, which may be of any length.
            is_settled = last or len(self._held.rstrip(_IN_KEYS)) > self._window
            if heading := self._heading():
                if not (yield from self._call(heading)):
                    break
            elif self._layout is not None:
                if not is_settled:
                    break
                self._leave_run(self._layout)
            elif cut := _first_of(self._marks, self._held, last):
                yield self._text(cut)
            elif not last and any(frame.startswith(self._held) for frame in self._frames):
                break
            elif frame := next(filter(self._held.startswith, self._frames), None):
                self._take(len(frame))
                self._either = False
            elif is_settled:
                yield self._text(1)
            else:
                break
        if (last and self._sent is None) or self._is_plain:
            if self._layout is not None:
                self._leave_run(self._layout)
            yield self._take(len(self._held))

    def _text(self, length: int) -> str:
        self._is_plain = self._either and not self._has_calls
        return self._take(length)

    def _take(self, length: int) -> str:
        taken, self._held = self._held[:length], self._held[length:]
        return taken

    def _heading(self) -> _Heading | None:
        """The one that the held text begins with, be it of the next call in a run or of a new run."""
        leads = [(layout.opening, layout) for layout in self._style.layouts]
        if self._layout is not None:
            leads = [(self._layout.after_arguments + self._layout.separator, self._layout)]
        follows = start_of(self._style.arguments)
        for lead, layout in leads:
            before, after = pattern_of(lead + layout.before_name), pattern_of(layout.after_name)
            if found := re.match(f"{before}({self._names}){after}(?={follows})", self._held):
                return _Heading(layout, found[1], found.end())
        return None

    def _leave_run(self, layout: CallLayout) -> None:
        ending = re.match(
            f"{pattern_of(layout.after_arguments)}(?:{pattern_of(layout.closing)})?", self._held
        )
        self._take(ending.end() if ending else 0)
        self._layout = None

    def _call(self, heading: _Heading) -> Generator[Part, None, bool]:
        """Gives what is new of the call, and returns whether that was all of it."""
        found = self._readers[heading.name].read(self._held, heading.end)
        ending = pattern_of(heading.layout.after_arguments)
        is_whole = found is not None and re.match(ending, self._held[found.end :]) is not None
        # Only JSON is sent on as it is written. Any other style is known only once it is whole.
        is_json = self._style.arguments == "json"
        known = (
            found.json if found and (is_whole or is_json) else self._held[heading.end :].lstrip() * is_json
        )
        if self._sent is not None:
            yield MoreArguments(known[self._sent :])
        elif is_whole or self._streams:
            yield Call(heading.name, known)
        if found is None or not is_whole:
            self._sent = len(known) if self._streams else None
            return False
        self._take(found.end)
        self._layout, self._sent = heading.layout, None
        return True


def _fixed_parts(phrase: Phrase) -> list[str]:
    return [part for part in re.split("«[^»]*»", phrase) if part]


def _first_of(marks: Iterable[str], text: str, last: bool) -> int:
    """Where the first mark starts, or may do so once more text has come. With none, the end of the text."""
    places = [len(text)]
    for mark in marks:
        if (place := text.find(mark)) >= 0:
            places.append(place)
        elif not last:
            places += [len(text) - size for size in range(1, len(mark)) if text.endswith(mark[:size])]
    return min(places)
