"""Keys and values of earlier forward passes, found again by the tokens that made them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import torch
from transformers import DynamicCache

from maskwright.integrations.runs import Tokens, shared_length


class CachedPass(NamedTuple):
    """The cache of one forward pass. Rows are padded on the left."""

    sequences: list[Tokens]
    cache: DynamicCache


class CachedPrefix(NamedTuple):
    """`length` cached tokens, from column `start` of a row of a cached pass."""

    source: CachedPass
    row: int
    start: int
    length: int


class PrefixCache:
    """Cached passes are never changed, so any number of sequences can continue the same row."""

    def __init__(self, passes: Sequence[CachedPass] = ()) -> None:
        rows: dict[Tokens, CachedPrefix] = {}
        for source in passes:
            columns = max(map(len, source.sequences))
            for row, sequence in enumerate(source.sequences):
                rows[sequence] = CachedPrefix(source, row, columns - len(sequence), len(sequence))
        self.passes = list(passes)
        self._rows = rows
        self._sorted = sorted(rows)

    def find(self, sequence: Tokens) -> CachedPrefix | None:
        """The longest cached prefix."""
        neighbours = neighbours_of(sequence, self._sorted)
        length, best = max(((shared_length(sequence, other), other) for other in neighbours), default=(0, ()))
        return self._rows[best]._replace(length=length) if length else None


def neighbours_of(sequence: Tokens, ordered: list[Tokens]) -> list[Tokens]:
    """The longest prefix that a sequence shares with any of a sorted list, it shares with one of these."""
    place = bisect_left(ordered, sequence)
    return ordered[max(0, place - 1) : place + 1]


def gather(reuses: Sequence[CachedPrefix | None]) -> DynamicCache:
    """A cache with a row for each prefix, padded on the left. `None` gives a row of padding."""
    cache = DynamicCache()
    found = {row: reuse for row, reuse in enumerate(reuses) if reuse is not None}
    if not found:
        return cache
    first = next(iter(found.values()))
    columns, end = max(reuse.length for reuse in found.values()), first.start + first.length
    aligned = len(found) == len(reuses) and all(
        reuse.source is first.source and reuse.start + reuse.length == end for reuse in found.values()
    )
    rows = [reuse.row for reuse in found.values()]
    picked = slice(None) if rows == list(range(len(first.source.sequences))) else rows

    def states(layer: int, name: str) -> torch.Tensor:
        tensor: torch.Tensor = getattr(first.source.cache.layers[layer], name)
        if aligned:
            return tensor[picked, :, end - columns : end]
        gathered = tensor.new_zeros(len(reuses), tensor.shape[1], columns, tensor.shape[3])
        for row, (source, old_row, start, length) in found.items():
            old = getattr(source.cache.layers[layer], name)
            gathered[row, :, columns - length :] = old[old_row, :, start : start + length]
        return gathered

    for layer, cached in enumerate(first.source.cache.layers):
        # A layer that shares another's keys has none of its own.
        if getattr(cached, "keys", None) is not None:
            cache.update(states(layer, "keys"), states(layer, "values"), layer)
    return cache
