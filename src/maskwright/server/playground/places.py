"""Finds the part of a constraint's text that an error is about, so that the page can mark it."""

from __future__ import annotations

import re

from maskwright.errors import GrammarError
from maskwright.frontends.json_positions import start_of_entry
from maskwright.frontends.json_schema.source import pointer_of

_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*"|[\w-]+|.', re.DOTALL)


def span_of(error: GrammarError, source: object) -> tuple[int, int] | None:
    """Offsets in code points: the word at the error's line and column, or the key at its pointer."""
    if not isinstance(source, str):
        return None
    if error.line is not None and error.column is not None:
        start = sum(len(line) + 1 for line in source.split("\n")[: error.line - 1]) + error.column - 1
    elif error.pointer is not None:
        keyword = () if error.keyword is None else (error.keyword,)
        start = start_of_entry(source, error.pointer + pointer_of(keyword))
    else:
        return None
    word = _WORD.match(source, start)
    return start, word.end() if word else start + 1
