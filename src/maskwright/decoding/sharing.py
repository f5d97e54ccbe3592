"""Lets concurrent callers of one local model share its forward passes.

Each caller decodes on its own thread, so its validators run where it expects them to. Only the passes are
joined: a caller that needs logits waits for those who were in the last pass, and the last to arrive runs the
next pass for them all. A caller who is alone never waits.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from maskwright.decoding.decoder import BATCH_TOKENS, Model, logits_of
from maskwright.decoding.options import Logits

PATIENCE = 0.1
"""Seconds that a pass waits for a caller, who may be in a slow validator or not reading its stream."""
# A model caches only the sequences of its last pass. So for this many seconds, those of a caller who is late
# stay in the passes, which costs one token each and saves reading its prompt again.
_SECONDS_KEPT = 5.0


class Seat:
    """The model as one caller's `Decoder` sees it."""

    def __init__(self, shared: SharedModel) -> None:
        self.vocab, self.max_length = shared.model.vocab, shared.model.max_length
        self._shared = shared
        self.sequences: list[list[int]] = []
        self.is_waiting = False
        self.is_punctual = True
        self.runs_alone = False
        """A pass that it shared has failed, so it needs one of its own to learn whether it was the cause."""
        self.answered_at = time.monotonic()
        self.outcome: Logits | Exception | None = None

    @property
    def other_callers(self) -> int:
        """Drafts pay less in a fuller pass."""
        return max(self._shared.callers - 1, 0)

    def logits(self, sequences: list[list[int]], /) -> Logits:
        return self._shared.logits_for(self, sequences)


class _Part(NamedTuple):
    """What one seat has in a pass."""

    seat: Seat
    sequences: list[list[int]]
    is_asked: bool
    """If not, the sequences are there only to stay in the cache."""


class SharedModel:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._changed = threading.Condition()
        self._seats: list[Seat] = []
        self._last_pass: list[Seat] = []
        self._is_running = False
        self._deadline = 0.0

    @property
    def callers(self) -> int:
        return len(self._last_pass)

    @contextmanager
    def seat(self) -> Iterator[Seat]:
        seat = Seat(self)
        with self._changed:
            self._seats.append(seat)
        try:
            yield seat
        finally:
            with self._changed:
                self._seats.remove(seat)
                self._last_pass = [each for each in self._last_pass if each is not seat]
                self._changed.notify_all()

    def logits_for(self, seat: Seat, sequences: list[list[int]]) -> Logits:
        with self._changed:
            now = time.monotonic()
            seat.is_punctual = not seat.sequences or now - seat.answered_at < PATIENCE
            seat.sequences, seat.is_waiting = sequences, True
            if seat in self._last_pass:
                self._deadline = now + PATIENCE
        while parts := self._turn_of(seat):
            self._run(parts)
        outcome, seat.outcome = seat.outcome, None
        if isinstance(outcome, Exception):
            raise outcome
        assert outcome is not None
        return outcome

    def _turn_of(self, seat: Seat) -> list[_Part]:
        """Wait until the seat has its logits, or must run a pass of these parts."""
        with self._changed:
            while seat.is_waiting:
                is_late = any(each.is_punctual and not each.is_waiting for each in self._last_pass)
                delay = self._deadline - time.monotonic() if is_late else 0.0
                if not self._is_running and delay <= 0:
                    members = [seat] if seat.runs_alone else self._members()
                    self._is_running = True
                    return [
                        _Part(
                            each,
                            each.sequences if each.is_waiting else _tips(each.sequences),
                            each.is_waiting,
                        )
                        for each in members
                    ]
                self._changed.wait(None if self._is_running else delay)
        return []

    def _members(self) -> list[Seat]:
        """The oldest, whatever their size. The bound is for the rest, so that a long batch starves no one."""
        kept_since = time.monotonic() - _SECONDS_KEPT
        members: list[Seat] = []
        room, has_waiter = BATCH_TOKENS, False
        for seat in self._seats:
            if seat.runs_alone or not (seat.is_waiting or (seat.sequences and seat.answered_at > kept_since)):
                continue
            room -= sum(map(len, _tips(seat.sequences))) if members else 0
            if room >= 0 or (seat.is_waiting and not has_waiter):
                members.append(seat)
                has_waiter |= seat.is_waiting
        return members

    def _run(self, parts: list[_Part]) -> None:
        """After a `KeyboardInterrupt`, the others are still waiting, and one of them runs the pass again."""
        outcome: Logits | Exception | None = None
        try:
            outcome = logits_of(self.model, [each for part in parts for each in part.sequences])
        except Exception as error:
            outcome = error
        finally:
            with self._changed:
                self._last_pass = [] if outcome is None else list(_handed_out(outcome, parts))
                self._is_running, self._deadline = False, time.monotonic() + PATIENCE
                self._changed.notify_all()


def _handed_out(outcome: Logits | Exception, parts: list[_Part]) -> Iterator[Seat]:
    """Give each seat its share of a pass, and yield those that need wait no longer."""
    end = 0
    for seat, sequences, is_asked in parts:
        start, end = end, end + len(sequences)
        if is_asked and isinstance(outcome, Exception) and len(parts) > 1:
            seat.runs_alone = True
        elif is_asked:
            seat.outcome = outcome if isinstance(outcome, Exception) else outcome[start:end]
            seat.is_waiting, seat.runs_alone, seat.answered_at = False, False, time.monotonic()
            yield seat


def _tips(sequences: list[list[int]]) -> list[list[int]]:
    """Those that no other one continues. The rest take no room of their own in the model's cache."""
    return [each for each, after in pairwise([*sorted(sequences), []]) if after[: len(each)] != each]
