"""A random walk over a program's masks, a byte at a time. Its text is valid, but need not be readable."""

from __future__ import annotations

from random import Random

import numpy as np

from maskwright import _core
from maskwright.errors import GrammarError
from maskwright.explain.output import ReplayableOutput

_SLACK = 12
# Letters and digits first, then the rest of printable ASCII, and other bytes only where nothing else fits.
_WEIGHTS = [
    30.0 if bytes([byte]).islower() or bytes([byte]).isdigit() else 1.0 if 0x20 <= byte < 0x7F else 1e-6
    for byte in range(256)
] + [200.0]


def walk(program: _core.Program, random: Random) -> str | None:
    """`None` if the program has no text."""
    shortest = program.example()
    if shortest is None:
        return None
    output = ReplayableOutput.of_bytes()
    try:
        # The budget is what brings the walk to an end.
        budget = len(shortest) + 1 + random.randrange(_SLACK)
        matcher = _core.Matcher(program, output.vocabulary, output.end_ids, budget, [], None)
    except GrammarError:  # Some other branch names a token that a vocabulary of bytes lacks.
        return shortest.decode()
    mask = np.zeros((1, (len(_WEIGHTS) + 31) // 32), "<i4")
    text = bytearray()
    while True:
        matcher.fill_bitmask(mask)
        allowed = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()
        (token,) = random.choices(allowed, [_WEIGHTS[each] for each in allowed])
        if token in output.end_ids:
            return text.decode(errors="replace")
        matcher.accept(token)
        text.append(token)
