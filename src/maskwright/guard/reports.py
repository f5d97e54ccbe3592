"""Delivers a report: one JSON log line, and a call of the operator's function."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime, timezone
from typing import Any

from maskwright.guard import instruments
from maskwright.logs import OperatorLog

Report = dict[str, Any]
ReportCallback = Callable[[Report], object]

log = OperatorLog("maskwright.guard")

FLOOD = "constraint_flood"
DIRECTORY = "cache_directory"


class Reporter:
    """A failing callback, or a slow asynchronous one, never affects a request."""

    def __init__(self, callback: ReportCallback | None) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"on_report must be a function of one argument, not {type(callback).__name__}")
        self._callback = callback
        self._running: set[asyncio.Task[None]] = set()
        # A counter that first appears at 1 shows no increase, and would set off no alert.
        for event in (FLOOD, DIRECTORY):
            instruments.reports.add(0, event)

    def deliver(self, event: str, details: Report) -> None:
        report = {"event": event, "time": datetime.now(timezone.utc).isoformat(timespec="seconds"), **details}
        log.warning("%s", json.dumps(report))
        instruments.reports.add(1, event)
        with _logging_failure():
            outcome = self._callback(report) if self._callback else None
            if inspect.isawaitable(outcome):
                task = asyncio.create_task(_finish(outcome))
                self._running.add(task)
                task.add_done_callback(self._running.discard)


async def _finish(outcome: Awaitable[object]) -> None:
    with _logging_failure():
        await outcome


@contextlib.contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("The guard's on_report callback failed")
