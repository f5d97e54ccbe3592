"""A thread whose work is shared fairly between clients."""

from __future__ import annotations

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from maskwright import metrics

Result = TypeVar("Result")


class Sender(NamedTuple):
    client: str
    address: str
    """The name that the client would have without its key."""


_identify: ContextVar[Callable[[], Sender] | None] = ContextVar("maskwright_sender", default=None)


@contextmanager
def sent_by(identify: Callable[[], Sender]) -> Iterator[None]:
    """Says whose turns this task takes. The outermost stands, so the guard's settings win over a host's."""
    token = _identify.set(_identify.get() or identify)
    try:
        yield
    finally:
        _identify.reset(token)


def current_sender() -> Sender | None:
    """`None` for a request that has not come over HTTP, such as a line of a batch."""
    identify = _identify.get()
    return identify() if identify else None


class QueueFull(Exception):
    """Too many large constraints are waiting. The status is 429 if the client has others among them."""

    code = "compile_queue_full"

    def __init__(self, *, has_others: bool) -> None:
        whose = "of your large constraints" if has_others else "large constraints"
        super().__init__(f"too many {whose} are waiting to be compiled; try again shortly")
        self.status = HTTPStatus.TOO_MANY_REQUESTS if has_others else HTTPStatus.SERVICE_UNAVAILABLE


class _Turn(NamedTuple):
    names: tuple[str, Sender]
    """The sender's address, and then the sender. Making up keys thus gains nothing over other addresses."""
    work: Callable[[], Any]
    future: Future[Any]


class Lane:
    """Runs work in one thread: addresses in rotation, each one's clients likewise, and then oldest first.

    The thread rests between turns, so that it uses the CPU and the GIL for at most `share` of the time.
    """

    def __init__(self, name: str, share: float) -> None:
        self._share = share
        self._waiting: list[_Turn] = []
        self._is_busy = False
        self._places: dict[str | Sender, int] = {}
        """For each name that is waiting, its place in the rotation."""
        self._clock = itertools.count()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __len__(self) -> int:
        """The turns that are waiting or under way."""
        return len(self._waiting) + self._is_busy

    def submit(
        self, sender: Sender, work: Callable[[], Result], most_waiting: int | None = None
    ) -> Future[Result]:
        """Past `most_waiting`, the newest turn of whoever has the most fails with `QueueFull`."""
        turn = _Turn((sender.address, sender), work, Future())
        with self._changed:
            self._waiting = [*(each for each in self._waiting if not each.future.cancelled()), turn]
            for name in turn.names:
                self._places.setdefault(name, next(self._clock))
            refused = self._make_room() if most_waiting is not None and len(self) > most_waiting + 1 else None
            if self._thread.ident is None:
                self._thread.start()
            self._changed.notify()
        if refused and refused[0].set_running_or_notify_cancel():
            metrics.record_refusal(QueueFull.code)
            refused[0].set_exception(refused[1])
        return turn.future

    def _make_room(self) -> tuple[Future[Any], QueueFull]:
        held = Counter(name for turn in self._waiting for name in turn.names)
        loser = max(reversed(self._waiting), key=lambda turn: [held[name] for name in turn.names])
        self._waiting.remove(loser)
        self._forget_the_absent()
        return loser.future, QueueFull(has_others=held[loser.names[-1]] > 1)

    def _forget_the_absent(self) -> None:
        self._places = {name: self._places[name] for turn in self._waiting for name in turn.names}

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
            started, cpu = time.monotonic(), time.thread_time()
            self._take_turn()
            time.sleep(max(0, started + (time.thread_time() - cpu) / self._share - time.monotonic()))

    def _take_turn(self) -> None:
        with self._changed:
            if not self._waiting:
                return
            turn = min(self._waiting, key=lambda turn: [self._places[name] for name in turn.names])
            self._waiting.remove(turn)
            if not turn.future.set_running_or_notify_cancel():
                self._forget_the_absent()
                return
            self._is_busy = True
        result = error = None
        try:
            result = turn.work()
        except Exception as raised:
            error = raised
        with self._changed:
            self._is_busy = False
            # Only now, so that whoever has come meanwhile goes before this sender's next turn.
            self._places.update(dict.fromkeys(turn.names, next(self._clock)))
            self._forget_the_absent()
        if error is None:
            turn.future.set_result(result)
        else:
            turn.future.set_exception(error)
