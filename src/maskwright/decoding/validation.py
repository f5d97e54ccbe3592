"""Asking the caller's validator, and finding the part of the text that it objects to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from maskwright.errors import printable
from maskwright.frontends.json_positions import span_of


class Objection(NamedTuple):
    """A validator's reason, and the bytes of the text, from `start` to `end`, that are to blame."""

    explanation: str
    start: int
    end: int


def objection_to(validator: Callable[[str], object] | None, data: bytes | bytearray) -> Objection | None:
    if validator is None:
        return None
    text = data.decode(errors="replace")
    start, end = 0, len(text)
    try:
        verdict = validator(text)
        # Any other value passes, so that a function that parses the text or returns nothing will do.
        if verdict is not False and verdict is not np.False_:
            return None
        reason = "it returned False"
    except (ValueError, AssertionError) as error:
        reason = str(error) or type(error).__name__
        if problem := _first_pydantic_problem(error):
            path, message = problem
            reason = "".join(f"/{step}" for step in path) + (": " if path else "") + message
            start, end = span_of(text, path)
    explanation = f"the validator refused the output: {printable(reason)}"
    return Objection(explanation, len(text[:start].encode()), len(text[:end].encode()))


def _first_pydantic_problem(error: Exception) -> tuple[Sequence[str | int], str] | None:
    if not type(error).__module__.startswith("pydantic") or not hasattr(error, "errors"):
        return None
    return next(((problem["loc"], problem["msg"]) for problem in error.errors()), None)
