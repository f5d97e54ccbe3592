"""Runs a model whose state is keys and values alone, and so can go on from any prefix that it has read."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from transformers import DynamicCache

from maskwright.integrations.runs import Logits, Run, Tokens, runs_of, shared_length
from maskwright.integrations.transformers.forward import Forward
from maskwright.integrations.transformers.kv_cache import CachedPass, CachedPrefix, PrefixCache, gather
from maskwright.integrations.transformers.vision import images_in

# On a CPU, one more forward pass costs about as much as this many tokens of padding.
_PASS_COST = 32


class _Row(NamedTuple):
    run: Run
    reuse: CachedPrefix | None

    @property
    def length(self) -> int:
        return len(self.run.tokens)

    @property
    def new_count(self) -> int:
        return max(self.run.wanted, self.length - (self.reuse.length if self.reuse else 0))

    @property
    def widest(self) -> float:
        """The most tokens that a pass may feed of it. An image's tokens cannot be fed again as text."""
        return self.length - key.end if (key := images_in(self.run.tokens)) else float("inf")


def is_croppable(forward: Forward) -> bool:
    config = forward.config
    kinds = set(getattr(config, "layer_types", None) or getattr(config, "block_types", None) or ())
    is_attention = kinds <= {"full_attention", "sliding_attention", "chunked_attention"}
    return is_attention and forward.takes_cache and not forward.is_stateful


class AttentionRunner:
    """Keeps the keys and values of its last call. Without `caches` it reads every sequence from its start."""

    def __init__(self, forward: Forward, *, caches: bool = True) -> None:
        self._forward = forward
        self._caches = caches
        self._cache = PrefixCache()

    def logits(self, sequences: list[Tokens]) -> dict[Tokens, Logits]:
        answers: dict[Tokens, Logits] = {}
        self._cache = self._run(sequences, self._with_images(sequences), answers)
        return answers

    def _with_images(self, sequences: list[Tokens]) -> PrefixCache:
        """The cache, with the start of each sequence up to its last image."""
        cache = self._cache
        for sequence in sequences:
            key = images_in(sequence)
            if key and not ((found := cache.find(sequence)) and found.length >= key.end):
                start = self._forward.image_start(sequence, key)
                read = CachedPass([start], self._forward.images(start, key, DynamicCache())[0])
                cache = PrefixCache([*cache.passes, read])
        return cache

    def _run(self, sequences: list[Tokens], cache: PrefixCache, answers: dict[Tokens, Logits]) -> PrefixCache:
        """Put the logits after each sequence into `answers`, and return the cache of these sequences."""
        rows = _rows(sequences, cache)
        if starts := self._shared_starts(rows):
            rows = _rows(sequences, PrefixCache([*cache.passes, *self._run(starts, cache, {}).passes]))
        passes = []
        for batch in self._batches(rows):
            logits, cached_pass = self._pass(batch)
            for row, own in zip(batch, logits, strict=True):
                answers |= row.run.answers(own)
            # A NaN among the keys would spoil every later token.
            if cached_pass is not None and not np.isnan(logits).any():
                passes.append(cached_pass)
        return PrefixCache(passes)

    def _shared_starts(self, rows: list[_Row]) -> list[Tokens]:
        """Unread texts with which several rows begin, such as an instruction. Each is read only once."""
        starts, frequencies_at = set(), self._forward.rope.frequencies_at
        for row, other in pairwise(row for row in rows if self._caches and row.new_count > _PASS_COST):
            length = shared_length(row.run.tokens, other.run.tokens)
            is_worth_a_pass = length - (row.length - row.new_count) >= _PASS_COST // 2
            if is_worth_a_pass and frequencies_at(length) == frequencies_at(row.length):
                starts.add(row.run.tokens[:length])
        return list(starts)

    def _batches(self, rows: list[_Row]) -> Iterator[list[_Row]]:
        """Batches rows of about the same size, so that short ones are not padded to a long prompt."""
        rows = sorted(rows, key=lambda row: (-row.new_count, -row.length))
        batch = rows[:1]
        for index, row in enumerate(rows[1:], 1):
            width = batch[0].new_count
            if (
                self._caches
                and (width - row.new_count) * (len(rows) - index) <= _PASS_COST
                and width <= row.widest
                and self._forward.can_share([member.length for member in (*batch, row)], width)
            ):
                batch.append(row)
            else:
                yield batch
                batch = [row]
        yield batch

    def _pass(self, rows: list[_Row]) -> tuple[Logits, CachedPass | None]:
        """Feed every row's last `width` tokens. Repeating cached ones keeps padding on the left."""
        width, sequences = max(row.new_count for row in rows), [row.run.tokens for row in rows]
        kept = [(row.reuse, row.length - width) for row in rows]
        prefixes = [reuse._replace(length=length) if reuse and length > 0 else None for reuse, length in kept]
        cache = gather(prefixes) if self._caches else None
        logits = self._forward.text(sequences, width, max(row.run.wanted for row in rows), cache)
        return logits, None if cache is None else CachedPass(sequences, cache)


def _rows(sequences: list[Tokens], cache: PrefixCache) -> list[_Row]:
    return [_Row(run, cache.find(run.tokens)) for run in runs_of(sequences)]
