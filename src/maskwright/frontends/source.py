"""A constraint's text, and the errors and limits that point into it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from maskwright.errors import GrammarError, LimitError, place_in
from maskwright.limits import Work

_LONGEST_QUOTE = 60
_LONGEST_COMPARED = 32
_MOST_CANDIDATES = 2000
_MOST_WARNINGS = 10

LONGEST_REFORMATTED = 100_000
"""A longer source is fingerprinted as it stands, since that happens before any work is counted."""


class Source:
    def __init__(self, text: str, work: Work) -> None:
        if not isinstance(text, str):
            raise GrammarError(f"the constraint must be a str, not {type(text).__name__}")
        if len(text) > work.limits.max_source_size:
            raise LimitError.past("max_source_size", work.limits.max_source_size)
        work.spend(len(text) // 32 + text.count("\\"))
        self.text = text
        self.work = work
        self.paid_for: set[str] = set()
        """The costly look-ups that `work` has been charged for, which are cached afterwards."""

    @classmethod
    def of_file(cls, text: str, work: Work) -> Source:
        """The same, however an editor saved it."""
        source = cls(text, work)
        source.text = clean(text)
        return source

    def error(self, message: str, offset: int) -> GrammarError:
        return GrammarError(message, **place_in(self.text, offset))

    def warn(self, message: str, offset: int) -> None:
        if len(self.work.warnings) < _MOST_WARNINGS:
            self.work.warnings.append(str(self.error(message, offset)))

    def past(self, limit: str, offset: int) -> LimitError:
        return LimitError.past(limit, getattr(self.work.limits, limit), **place_in(self.text, offset))

    def check_depth(self, depth: int, offset: int) -> None:
        if depth > self.work.limits.max_nesting:
            raise self.past("max_nesting", offset)

    def counts(self, low: str, high: str | None, offset: int) -> tuple[int, int | None]:
        """Read a repeat's digits. A `high` of `None` is the same as `low`, and an empty one is no limit."""
        least = self._count(low, offset)
        most = least if high is None else self._count(high, offset) if high else None
        if most is not None and most < least:
            raise self.error(f"this repeat asks for at least {least} but at most {most}; swap them", offset)
        return least, most

    def _count(self, digits: str, offset: int) -> int:
        # Eleven digits are past any limit, and `int` refuses very long ones.
        count = int(digits.lstrip("0")[:11] or "0")
        if count > self.work.limits.max_repeat:
            raise self.past("max_repeat", offset)
        return count


def clean(text: str) -> str:
    """Drop a byte order mark, and end every line with a line feed alone."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def quote(text: str) -> str:
    return f"`{text}`" if len(text) <= _LONGEST_QUOTE else f"`{text[:_LONGEST_QUOTE]}...`"


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that `name` is most like, in bounded time."""
    from difflib import get_close_matches

    by_key = {other[-_LONGEST_COMPARED:].lower(): other for other in islice(known, _MOST_CANDIDATES)}
    near = get_close_matches(name[-_LONGEST_COMPARED:].lower(), by_key, 1, likeness)
    return by_key[near[0]] if near else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A question that offers the nearest known name, or "" if none is near."""
    near = nearest(name, known)
    return f"did you mean {quote(near)}?" if near else ""
