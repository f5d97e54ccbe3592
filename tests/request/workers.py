"""Large constraints, and a way to hold up their compiles."""

import asyncio
import itertools
import signal
from contextlib import contextmanager

from maskwright import Grammar
from maskwright.request import compile_queue

LARGE = compile_queue._STAGES[-1]
_numbers = itertools.count()


def long_enum(count=30_000):
    """Large by its size alone, and different each time."""
    return {"enum": ["first", *(f"value {index}" for index in range(count)), f"new {next(_numbers)}"]}


@contextmanager
def large_worker_stopped():
    """Yields the process, which a signal has stopped."""
    schema = long_enum()
    starting = compile_queue.run(lambda: Grammar.from_json_schema(schema), 1)
    compile_queue.threads.submit(asyncio.run, starting).result(60)
    process = LARGE.worker._running[0]
    process.send_signal(signal.SIGSTOP)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGCONT)
