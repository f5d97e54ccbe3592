"""Tells the guard of each constraint that a host is about to compile.

The guard reads request bodies, but hosts keep finding new places for a constraint, and build others out of
tools. So a host also announces what it has ended up with. The two meet through a context variable, which
follows a request from the middleware into the host's handler.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar

from maskwright.request.constraint import Constraint, RequestError

Listener = Callable[[Sequence[Constraint]], Awaitable[None]]

_listener: ContextVar[Listener | None] = ContextVar("maskwright_compile_listener", default=None)


class OverQuota(RequestError):
    """The guard refuses a constraint for now. A host that can choose its status answers 429."""


async def announce(constraints: Sequence[Constraint]) -> None:
    """Without a guard this does nothing.

    Raises `OverQuota` if the guard refuses. The host may answer as for any bad constraint: on the routes that
    the guard reads, it puts its own 429 in the place of that answer.
    """
    if listener := _listener.get():
        await listener(constraints)


class HeardBy:
    """Within it, the listener gets what this task announces, and what the tasks that it starts do."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def __enter__(self) -> None:
        self._token = _listener.set(self._listener)

    def __exit__(self, *_: object) -> None:
        _listener.reset(self._token)
