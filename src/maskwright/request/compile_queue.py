"""Decides where a server's costly work runs, so that one client's constraint slows no other request.

A host hands `run` whatever may compile. A small or cached constraint is dealt with at once. A medium one goes
to one worker process and a large one to another, so that each waits only for others of its own size.
Requests with the same constraint share one compile, which stops once they have all gone.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

from maskwright import metrics
from maskwright.cache.deferral import Deferred, Order, Outcome, deferring
from maskwright.cache.worker import Worker
from maskwright.request.turns import Lane, Sender, current_sender

Result = TypeVar("Result")

MANY_VALUES = 20_000
"""A body with more takes milliseconds to parse, and is parsed several times over."""

threads = ThreadPoolExecutor(32, "maskwright-admit")
"""For work that is short, or needs no GIL. In a host's pool or asyncio's, it would wait for a thread."""


class _Stage(NamedTuple):
    """A worker, and the largest compile that it takes."""

    lane: Lane
    worker: Worker
    most_bytes: float
    most_steps: int | None


# A lane's own CPU time goes on loading what its worker has compiled. The request then costs the server a few
# times that again, hence the small share.
_STAGES = (
    _Stage(Lane("maskwright-compile-medium", share=0.1), Worker(), 256 * 1024, 200_000),
    _Stage(Lane("maskwright-compile-large", share=0.1), Worker(), float("inf"), None),
)
_OFFLINE = Sender("offline", "offline")
_large_bodies = Lane("maskwright-large-bodies", share=0.2)
_QUEUED = metrics.Metric("maskwright_compiles_queued", "gauge", "Large compiles running or waiting.")


async def run(work: Callable[[], Result], most_waiting: int) -> Result:
    """The result of `work`, which is run on a thread. Raises `QueueFull`.

    `work` is broken off at each large compile, and run again from its start once that is done. So it must
    change nothing before it has all its grammars.
    """
    outcomes: dict[str, Outcome] = {}
    while True:
        try:
            return await _on_a_thread(partial(_attempt, work, outcomes))
        except Deferred as deferred:
            order = deferred.order
        outcomes[order.key] = await _SharedCompile.wait_for(order, most_waiting)


async def is_large(body: bytes) -> bool:
    """Whether a body has so many values that all work on it belongs in `read`'s slow lane."""
    return len(body) > MANY_VALUES and await _on_a_thread(partial(count_values, body)) > MANY_VALUES


async def read(work: Callable[[], Result], *, is_large: bool) -> Result:
    """The result of work that parses or hashes a body. Large bodies take turns, with rests in between."""
    if is_large:
        return await asyncio.wrap_future(_large_bodies.submit(current_sender() or _OFFLINE, work))
    return await _on_a_thread(work)


def count_values(text: bytes | str) -> int:
    """About how many values JSON text has, without parsing it."""
    return sum(map(text.count, ",[{")) if isinstance(text, str) else sum(map(text.count, b",[{"))


async def unless_gone(
    waiting: Awaitable[Result], receive: Callable[[], Awaitable[Mapping[str, Any]]]
) -> Result:
    """For a host that goes on when its client hangs up. Raises `ClientGone`.

    `receive` is ASGI's, and the body must have been read.
    """

    async def hang_up() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    result, watch = asyncio.ensure_future(waiting), asyncio.ensure_future(hang_up())
    try:
        await asyncio.wait([result, watch], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise ClientGone
        return result.result()
    finally:
        result.cancel()
        watch.cancel()


class ClientGone(Exception):
    """The client hung up while its request was waiting."""


def _on_a_thread(work: Callable[[], Result]) -> Awaitable[Result]:
    return asyncio.wrap_future(threads.submit(contextvars.copy_context().run, work))


def _attempt(work: Callable[[], Result], outcomes: Mapping[str, Outcome]) -> Result:
    with deferring(outcomes):
        return work()


class _SharedCompile:
    """One order on its way through the stages. It takes the turns of whoever asked first."""

    _lock = threading.RLock()
    _under_way: dict[str, _SharedCompile] = {}  # noqa: RUF012

    def __init__(self, order: Order, sender: Sender | None, most_waiting: int) -> None:
        self._order, self._sender = order, sender or _OFFLINE
        # A batch submits all its requests at once, and would not send one again.
        self._most_waiting = most_waiting if sender else None
        self._stages = (stage for stage in _STAGES if len(order.arguments) <= stage.most_bytes)
        self._waiters = 0
        self._turn: Future[Outcome | None] | None = None
        self._outcome: Future[Outcome] = Future()
        self._outcome.set_running_or_notify_cancel()  # So that no one waiter can cancel it.

    @classmethod
    async def wait_for(cls, order: Order, most_waiting: int) -> Outcome:
        with cls._lock:
            shared = cls._under_way.setdefault(order.key, cls(order, current_sender(), most_waiting))
            shared._waiters += 1
        try:
            shared._start()
            return await asyncio.wrap_future(shared._outcome)
        finally:
            shared._leave()

    def _start(self) -> None:
        with self._lock:
            if self._turn is None:
                self._queue_for_next_stage()

    def _leave(self) -> None:
        with self._lock:
            self._waiters -= 1
            if not self._waiters:
                del self._under_way[self._order.key]
                if self._turn is not None and not self._turn.cancel():
                    for stage in _STAGES:
                        stage.worker.abandon(self._order)

    def _queue_for_next_stage(self) -> None:
        lane, worker, _, steps = next(self._stages)
        work = partial(worker.compile, self._order, steps)
        self._turn = lane.submit(self._sender, work, self._most_waiting)
        self._turn.add_done_callback(self._end_stage)

    def _end_stage(self, turn: Future[Outcome | None]) -> None:
        with self._lock:
            if not self._waiters:
                return
            if error := turn.exception():
                self._outcome.set_exception(error)
            elif outcome := turn.result():
                self._outcome.set_result(outcome)
            else:
                self._queue_for_next_stage()


metrics.before_scrape(lambda: _QUEUED.set(len(_SharedCompile._under_way)))
