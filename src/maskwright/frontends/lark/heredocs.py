"""Narrows a here-document, the one common use of a backreference, to the usual delimiters."""

from __future__ import annotations

import re

from maskwright.frontends import regex
from maskwright.ir.program import load
from maskwright.limits import Work

_DELIMITERS = ("EOF", "EOT", "END")
# A named group of classes that runs to the end of its line, so that it cannot match in two ways.
_DELIMITER_LINE = re.compile(r"\(\?P<(\w{1,64})>((?:\[[\w.-]{1,64}\]|\\w|[+*]){1,16})\)(?=\\n)")
_QUESTION_COST = 100


def expand_heredoc(pattern: str, work: Work) -> tuple[str, list[str]] | None:
    """The pattern without its backreference, and the delimiters. `None` if it is no here-document."""
    group = _DELIMITER_LINE.search(pattern)
    if not group or (reference := f"(?P={group[1]})") not in pattern[group.end() :]:
        return None
    work.spend(_QUESTION_COST)
    program = load(regex.parse(group[2], work), work.limits)
    words = [word for word in _DELIMITERS if program.matches(word.encode())]
    if not words or program.matches(b"EOF\n"):
        return None
    before, after = pattern[: group.start()], pattern[group.end() :]
    return "|".join(f"(?:{before}{word}{after.replace(reference, word)})" for word in words), words
