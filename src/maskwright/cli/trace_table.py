"""A result's trace, as a table for a terminal."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TextIO

from maskwright.decoding import TraceStep
from maskwright.errors import printable

_RED, _YELLOW, _GREEN, _PLAIN = "\x1b[31m", "\x1b[33m", "\x1b[32m", "\x1b[0m"
# Below this share, the mask took away most of what the model meant, even if its first choice stood.
_NARROWED = 0.5


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or stream.isatty()


def render(trace: Sequence[TraceStep], *, colour: bool) -> str:
    """A line for each token. A mark repeats what its colour says."""
    got = [repr(step.text) for step in trace]
    width = max(map(len, ["got", *got]))
    lines = [f"  {'got':{width}}  {'p':>7}  {'kept':>7}  wanted"]
    for step, text in zip(trace, got, strict=True):
        mark, paint = (
            ("!", _RED) if step.overridden else ("~", _YELLOW) if step.kept < _NARROWED else (" ", _GREEN)
        )
        line = (
            f"{mark} {text:{width}}  {_probability(step.probability)}  {_probability(step.kept)}{_wish(step)}"
        )
        lines.append(f"{paint}{line}{_PLAIN}" if colour else line)
    overridden = sum(step.overridden for step in trace)
    return "\n".join([*lines, f"The mask overrode the model (!) at {overridden} of {len(trace)} tokens."])


def _wish(step: TraceStep) -> str:
    if step.wanted_id == step.token_id:
        return ""
    wish = f"  {step.wanted!r} ({_probability(step.wanted_probability).strip()})"
    why = f": {step.explanation}" if step.explanation else ""
    return wish + printable(why + (f" [{step.rule}]" if step.rule else ""))


def _probability(value: float) -> str:
    return f"{value:7.3f}" if value >= 0.001 else f"{value:7.0e}"
