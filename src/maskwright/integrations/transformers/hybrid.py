"""Runs a hybrid model, which can go on only from a checkpoint: see `checkpoints`.

Each pass leaves a checkpoint at its end, so a short rewind reads nothing again, and a longer one reads again
from the checkpoint before it. A pass also stops where sequences are known to part, and before a draft, so
that what they share is not read again for each of them.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from transformers import DynamicCache

from maskwright.integrations.runs import Logits, Run, Tokens, runs_of, shared_length
from maskwright.integrations.transformers.checkpoints import FED_SINGLY, UNREAD, History, extended, joined
from maskwright.integrations.transformers.forward import Forward
from maskwright.integrations.transformers.kv_cache import neighbours_of
from maskwright.integrations.transformers.vision import images_in

# A stop costs one more pass, so it must save reading at least this many tokens again.
_WORTH_A_STOP = 8
# One checkpoint of a real model takes tens of megabytes. Past this bound, each sequence keeps the fewest.
_CHECKPOINT_BYTES = 2**30
_FEWEST_CHECKPOINTS, _MOST_CHECKPOINTS = 3, 16

_Row = tuple[Run, History]


class HybridRunner:
    """Keeps the histories of the sequences in its last call."""

    def __init__(self, forward: Forward, empty: DynamicCache) -> None:
        self._forward = forward
        self._empty = empty
        self._resumes_widely = forward.config.model_type not in FED_SINGLY
        self._known: dict[Tokens, History] = {}
        self._sorted: list[Tokens] = []

    def logits(self, sequences: list[Tokens]) -> dict[Tokens, Logits]:
        runs = runs_of(sequences)
        answers: dict[Tokens, Logits] = {}
        self._read_images(runs)
        if self._resumes_widely:
            self._read_stops(self._stops(runs))
        histories = []
        for run, history, logits in self._read(runs):
            answers |= run.answers(logits)
            # A NaN in a state would spoil every later token.
            if not np.isnan(logits[-1]).any():
                room = _CHECKPOINT_BYTES // (len(runs) * history.checkpoints[-1].size)
                histories.append(history.thinned(min(max(room, _FEWEST_CHECKPOINTS), _MOST_CHECKPOINTS)))
        self._known = {}
        self._remember(histories)
        return answers

    def _remember(self, histories: list[History]) -> None:
        self._known |= {history.tokens: history for history in histories}
        self._sorted = sorted(self._known)

    def _start_of(self, tokens: Tokens) -> History:
        """The longest prefix that has a checkpoint."""
        neighbours = neighbours_of(tokens, self._sorted)
        starts = [self._known[other].back_to(shared_length(tokens, other)) for other in neighbours]
        return max(starts, key=lambda start: len(start.tokens), default=UNREAD)

    def _read_images(self, runs: list[Run]) -> None:
        for run in runs:
            key = images_in(run.tokens)
            if key and len(self._start_of(run.tokens[: run.shortest]).tokens) < key.end:
                start = self._forward.image_start(run.tokens[: run.shortest], key)
                cache, logits = self._forward.images(start, key, joined(self._empty, [UNREAD]))
                self._remember([extended(UNREAD, start, cache, 0, logits)])

    def _stops(self, runs: list[Run]) -> list[Tokens]:
        """The prefixes that later calls, or several runs of this one, are likely to go on from."""
        partings = [(run, other.tokens) for run, other in pairwise(runs)]
        partings += [(run, other) for run in runs for other in neighbours_of(run.tokens, self._sorted)]
        ends = [(run, min(shared_length(run.tokens, other), run.shortest)) for run, other in partings]
        ends += [(run, run.shortest) for run in runs if run.wanted > 1]
        frequencies_at = self._forward.rope.frequencies_at
        return sorted(
            {run.tokens[:end] for run, end in ends if frequencies_at(end) == frequencies_at(len(run.tokens))}
        )

    def _read_stops(self, stops: list[Tokens]) -> None:
        """`stops` are sorted. One that goes on from another waits for it."""
        while stops := [stop for stop in stops if self._is_worth_a_stop(stop)]:
            ready = stops[:1]
            for stop in stops[1:]:
                if stop[: len(ready[-1])] != ready[-1]:
                    ready.append(stop)
            self._remember([history for _, history, _ in self._read([Run(stop, 1) for stop in ready])])

    def _is_worth_a_stop(self, stop: Tokens) -> bool:
        key = images_in(stop)
        is_whole = key is None or len(stop) >= key.end
        return is_whole and len(stop) - len(self._start_of(stop).tokens) >= _WORTH_A_STOP

    def _read(self, runs: list[Run]) -> Iterator[tuple[Run, History, list[Logits]]]:
        """Each run with its history, and with the logits of at least the positions that it wants."""
        rows = [(run, self._start_of(run.tokens[: run.shortest])) for run in runs]
        for batch in self._batches(rows):
            width = _new_count(batch[0])
            count = min(width, max(run.wanted for run, _ in batch))
            if width:
                cache = joined(self._empty, [start for _, start in batch])
                logits = self._feed(batch, count, cache)
            for number, (run, start) in enumerate(batch):
                earlier = [checkpoint.logits for checkpoint in start.checkpoints[-1:]]
                if width:
                    history = extended(start, run.tokens, cache, number, logits[number, -1])
                    yield run, history, [*earlier, *logits[number]]
                else:
                    yield run, start, earlier

    def _feed(self, batch: list[_Row], logit_count: int, cache: DynamicCache) -> Logits:
        sequences, width = [run.tokens for run, _ in batch], _new_count(batch[0])
        if self._resumes_widely or batch[0][1] is UNREAD:
            return self._forward.text(sequences, width, logit_count, cache)
        steps: deque[Logits] = deque(maxlen=logit_count)
        for left in reversed(range(width)):
            steps.append(self._forward.text([each[: len(each) - left] for each in sequences], 1, 1, cache))
        return np.concatenate(steps, axis=1)

    def _batches(self, rows: list[_Row]) -> Iterator[list[_Row]]:
        """A state would take in padding too, so the rows of a pass all have the same number of new tokens."""

        def kind(row: _Row) -> tuple[int, bool]:
            return _new_count(row), row[1] is UNREAD

        rows = sorted(rows, key=lambda row: (kind(row), -len(row[0].tokens)))
        batch = rows[:1]
        for row in rows[1:]:
            lengths = [len(run.tokens) for run, _ in (*batch, row)]
            if kind(row) == kind(batch[0]) and self._forward.can_share(lengths, _new_count(row)):
                batch.append(row)
            else:
                yield batch
                batch = [row]
        yield batch


def _new_count(row: _Row) -> int:
    run, start = row
    return len(run.tokens) - len(start.tokens)
