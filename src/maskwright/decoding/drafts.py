"""The decoder's own drafts, and how many of them are worth verifying on the device at hand.

A pass over more rows takes longer: hardly at all on an idle GPU, and much longer on a CPU or in a full batch.
So the decoder times its passes, and a draft is cut to the length that gives the most tokens in a second.
"""

from __future__ import annotations

import logging
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median_low
from time import perf_counter
from weakref import WeakKeyDictionary

import numpy as np

from maskwright.decoding.output import Output
from maskwright.engine.drafts import DraftContext
from maskwright.vocabulary import Vocabulary

_logger = logging.getLogger("maskwright")

_MAX_DRAFT_TOKENS = 8
# Each row's logits take up to a megabyte.
_MAX_ROWS = 512
_MIN_CONFIDENCE = 0.05
# Until it is measured, this many more rows are taken to double a pass's time.
_ROWS_FOR_A_PASS = 10
# Old timings are dropped, so that a size of pass that once seemed slow is tried again.
_KEPT_TIMINGS = 256
_FEWEST_TIMINGS = 3
# The time of a quicker pass is mostly that of Python.
_SHORTEST_TIMED_SECONDS = 0.002
# A sequence that has grown by more since the last pass is a prompt, whose time says nothing of drafts.
_MAX_GROWTH = 16


class Pace:
    """How long one model's passes take, by their rows of logits."""

    def __init__(self) -> None:
        self.batch = 1
        """How many jobs share the next pass."""
        self._timings: deque[tuple[int, float]] = deque(maxlen=_KEPT_TIMINGS)
        # For a few numbers of rows, how the measured time compares with the assumed one.
        self._scales = [(1, 1.0)]
        self._lengths: set[int] = set()

    @contextmanager
    def timing(self, sequences: list[list[int]]) -> Iterator[None]:
        """Put it around each forward pass."""
        before, self._lengths = self._lengths, set(map(len, sequences))
        goes_on = all(before.intersection(range(each - _MAX_GROWTH, each)) for each in self._lengths)
        start = perf_counter()
        yield
        if goes_on:
            self.note_pass(len(sequences), perf_counter() - start)

    def note_pass(self, rows: int, seconds: float) -> None:
        if seconds < _SHORTEST_TIMED_SECONDS:
            return
        self._timings.append((rows, seconds / (_ROWS_FOR_A_PASS + rows)))
        by_size = defaultdict(list)
        for size, scale in self._timings.copy():
            by_size[round(2 * math.log2(size))].append((scale, size))
        medians = (median_low(alike) for alike in by_size.values() if len(alike) >= _FEWEST_TIMINGS)
        self._scales = sorted((size, scale) for scale, size in medians) or self._scales

    def best_length(self, confidences: Sequence[float]) -> int:
        """How much of a draft gives the most tokens in a second, if all the batch's jobs have one like it."""
        tokens = np.cumsum([1, *confidences[: max(0, _MAX_ROWS // self.batch - 1)]])
        rows = self.batch * np.arange(1, len(tokens) + 1)
        sizes, scales = zip(*self._scales, strict=True)
        seconds = (_ROWS_FOR_A_PASS + rows) * np.interp(rows, sizes, scales)
        return int((tokens / seconds).argmax())


_paces: WeakKeyDictionary[Vocabulary, Pace] = WeakKeyDictionary()


def pace_of(vocab: Vocabulary) -> Pace:
    """It is kept with a model's vocabulary, since a decoder may last for only one call."""
    return _paces.get(vocab) or _paces.setdefault(vocab, Pace())


class OwnDrafts:
    """The drafts of one output. They only save time, so after any fault the output goes on without them."""

    def __init__(self, vocab: Vocabulary, prompt: list[int]) -> None:
        self._vocab, self._prompt, self._pace = vocab, prompt, pace_of(vocab)
        self._context: DraftContext | None = None
        self._has_failed = False

    def learn_from(self, output: Output) -> None:
        """Each draft learns from the output so far, and this from how it ended."""
        self.after(output, 0)

    def after(self, output: Output, room: int) -> list[int]:
        if self._has_failed or output.matcher is None:
            return []
        try:
            self._context = self._context or DraftContext(self._vocab, self._prompt)
            draft = output.matcher.draft(self._context, min(room, _MAX_DRAFT_TOKENS), _MIN_CONFIDENCE)
            return draft.tokens[: self._pace.best_length(draft.confidences)]
        except Exception:
            _logger.exception("Drafting failed, so this output goes on without drafts")
            self._has_failed = True
            return []
