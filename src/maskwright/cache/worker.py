"""A process that compiles for a server: with a GIL of its own, at a low priority, and able to be stopped."""

from __future__ import annotations

import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

from maskwright import _core, metrics
from maskwright.cache import deferral
from maskwright.cache.compilation import Compilation
from maskwright.cache.config import CacheSettings
from maskwright.cache.deferral import Compiled, Failed, Order, Outcome
from maskwright.cache.store import store
from maskwright.errors import GrammarError
from maskwright.limits import Overrun, Trial

# Not `multiprocessing`: it would import the server's main module again, and a daemon may not use it.
# Ctrl-C is for the server, which may yet want to finish its requests.
_START = """
import os, signal, sys
os.nice(10)
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from maskwright.cache.worker import work
work(int(sys.argv[1]))
"""
# It serves sources that differ only in their annotations, such as an agent's tools.
_MOST_CACHED_BYTES = 16 * 2**20


class _Answer(NamedTuple):
    outcome: Outcome | None
    seconds: float
    disk_counts: Mapping[str, int]


class Worker:
    """The server's end. The process starts when it is first needed, and ends with the server."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._order: Order | None = None
        self._lock = threading.Lock()

    def compile(self, order: Order, steps: int | None) -> Outcome | None:
        """`None` if it takes more than `steps`. Raises `RuntimeError` if the process dies. For one thread."""
        with self._lock:
            if self._running and self._running[0].poll() is not None:
                self._end_process()
            self._running, self._order = self._running or _start(), order
            connection = self._running[1]
        try:
            connection.send((order.arguments, steps, store().settings))
            answer: _Answer = connection.recv()
        except (EOFError, OSError):
            with self._lock:
                raise RuntimeError(
                    f"the compiler's process ended, with status {self._end_process()}"
                ) from None
        with self._lock:
            if self._order is None:
                self._end_process()  # It was abandoned just as it answered.
            self._order = None
        outcome, seconds, disk_counts = answer
        if disk := store().disk:
            disk.counts.update(disk_counts)
        if outcome is not None:
            metrics.record_compile(seconds)
            deferral.remember(order, outcome)
        return outcome

    def abandon(self, order: Order) -> None:
        """Kill the process if it is working on this order. Any thread may call this."""
        with self._lock:
            if self._running and self._order is order:
                self._running[0].kill()
                self._order = None

    def _end_process(self) -> int:
        assert self._running is not None
        (process, connection), self._running = self._running, None
        connection.close()
        process.kill()
        return process.wait()


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        command = [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]), ours


def work(descriptor: int) -> None:
    """The process's main loop, until the server has gone."""
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        while True:
            connection.send(_answer(*connection.recv()))
            _core.trim_heap()  # One compile can take hundreds of megabytes.


def _answer(arguments: bytes, steps: int | None, settings: CacheSettings) -> _Answer:
    settings = replace(settings, memory_bytes=min(settings.memory_bytes, _MOST_CACHED_BYTES))
    if settings != store().settings:
        store().apply(settings)
    disk, started = store().disk, time.perf_counter()
    before = disk.counts.copy() if disk else None
    outcome = _outcome(arguments, steps)
    return _Answer(outcome, time.perf_counter() - started, disk.counts - before if disk and before else {})


def _outcome(arguments: bytes, steps: int | None) -> Outcome | None:
    kind, source, options, limits = pickle.loads(arguments)
    try:
        compilation = Compilation(kind, source, options, limits)
        with nullcontext() if steps is None else Trial(limits, steps) as work:
            entry = compilation.load(work)
    except Overrun:
        return None
    except (GrammarError, TypeError) as error:
        return Failed(error)
    recipe = pickle.dumps(compilation.recipe)
    return Compiled(recipe, compilation.fingerprint, entry.key, entry.product, limits)
