"""Reads a long prompt over several forward passes, so that the outputs beside it keep coming.

This is chunked prefill, for any model that goes on from the sequences of its last call. The model is asked
for ever longer prefixes of the prompt, and their logits are dropped.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from os.path import commonprefix

Sequences = list[list[int]]

# While an output is being written, each of its tokens waits for a chunk.
_SMALLER_BESIDE_OUTPUTS = 8
# Chunks stay small for this many passes more, since that client's next request would wait for a large one.
_LINGERING_PASSES = 8


class PromptChunks:
    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        self._cached: Sequences = []
        self._small_passes_left = 0

    def note_pass(self, sequences: Sequences) -> None:
        self._cached = sorted(map(list, sequences))

    def stand_ins(self, queries: Sequence[Sequences]) -> list[Sequences]:
        """For each job's queries, the prefixes to run in their place, or none if they can run as they are."""
        read = [[self._read_length(query) for query in own] for own in queries]
        unread = [
            max(len(query) - length for query, length in zip(own, lengths, strict=True))
            for own, lengths in zip(queries, read, strict=True)
        ]
        small = max(self._tokens // _SMALLER_BESIDE_OUTPUTS, 1)
        readers = sum(count > small for count in unread)
        is_mixed = 0 < readers < len(queries)
        is_small = is_mixed or self._small_passes_left or not readers
        self._small_passes_left = _LINGERING_PASSES if is_mixed else max(self._small_passes_left - 1, 0)
        chunk = small if is_small else max(self._tokens // readers, small)
        return [
            _prefixes(own, lengths, chunk) if count > chunk else []
            for own, lengths, count in zip(queries, read, unread, strict=True)
        ]

    def _read_length(self, query: list[int]) -> int:
        """The longest prefix that the model has cached. In sorted order it is that of a neighbour."""
        place = bisect_left(self._cached, query)
        neighbours = self._cached[max(place - 1, 0) : place + 1]
        if place and self._cached[place - 1] == query[:-1]:
            return len(query) - 1  # As for nearly every token, and far quicker.
        return max((len(commonprefix([query, each])) for each in neighbours), default=0)  # noqa: RUF071


def _prefixes(queries: Sequences, read: list[int], chunk: int) -> Sequences:
    """One more chunk of the query that lacks the most, and what keeps the rest in the model's cache."""
    pairs = list(zip(queries, read, strict=True))
    query, length = max(pairs, key=lambda pair: len(pair[0]) - pair[1])
    longer = _prefix(query, length + chunk)
    kept = {tuple(_prefix(other, count)) for other, count in pairs if other[:count] != longer[:count]}
    return [longer, *map(list, sorted(kept))]


def _prefix(query: list[int], length: int) -> list[int]:
    """A prompt is read in one pass as far as its last image. An image's tokens are no plain `int`s."""
    images = [index for index, token in enumerate(query) if type(token) is not int]
    return query[: max(length, images[-1] + 2) if images else length]
