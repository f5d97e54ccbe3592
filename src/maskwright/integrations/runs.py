"""The sequences of one call to a model, as the runs of tokens that it has to read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Logits = NDArray[np.float32]


class Run(NamedTuple):
    """A sequence, and how many of its last positions need logits: more than one under a draft."""

    tokens: Tokens
    wanted: int

    @property
    def shortest(self) -> int:
        """The length of its first prefix whose logits are wanted."""
        return len(self.tokens) - self.wanted + 1

    def answers(self, logits: Sequence[Logits] | Logits) -> dict[Tokens, Logits]:
        """`logits` are those of at least its last `wanted` positions."""
        return {self.tokens[: len(self.tokens) - back]: logits[-1 - back] for back in range(self.wanted)}


def runs_of(sequences: Iterable[Tokens]) -> list[Run]:
    """In falling order. A sequence that is one token short of another is part of its run."""
    runs: list[Run] = []
    for sequence in sorted(set(sequences), reverse=True):
        if runs and sequence == runs[-1].tokens[: -runs[-1].wanted]:
            runs[-1] = Run(runs[-1].tokens, runs[-1].wanted + 1)
        else:
            runs.append(Run(sequence, 1))
    return runs


def shared_length(first: Tokens, second: Tokens) -> int:
    # Mostly one goes on from the other, which is quick to see.
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return next(index for index in range(length) if first[index] != second[index])
