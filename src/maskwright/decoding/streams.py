"""`generate` as a stream of partial values, and both in their async forms."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from maskwright.decoding.one_call import call, delivered
from maskwright.decoding.python_types import Adapter
from maskwright.decoding.question import Prompt
from maskwright.decoding.results import Answer
from maskwright.decoding.task import TextConstraint

if TYPE_CHECKING:
    from typing_extensions import TypeForm

_Value = TypeVar("_Value")
_MOST_ASYNC_CALLS = 256


def stream(
    model: Any, prompt: Prompt, constraint: Any, *, trace: bool = False, **options: Any
) -> Generator[Any, None, None]:
    """Yield partial values as the answer is written, and last what `generate` returns.

    For a Python type that is written as JSON, a partial value is plain dicts and lists. Otherwise it is the
    text so far; a label or a bare number has none. Each is a snapshot, which no validator has seen and which
    a later one may revise. Closing the stream stops the work.
    """
    with closing(call(model, prompt, constraint, {**options, "trace": trace}, streams=True)) as items:
        for item in items:
            if isinstance(item, Answer):
                answer = item
            elif item is not None:
                yield item
    yield delivered(answer, trace=trace)


async def astream(
    model: Any, prompt: Prompt, constraint: Any, *, trace: bool = False, **options: Any
) -> AsyncGenerator[Any, None]:
    """As `stream`. Cancelling its reader, or closing it, stops the work."""
    work = call(model, prompt, constraint, {**options, "trace": trace}, streams=True)
    async with aclosing(_on_a_thread(work)) as items:
        async for item in items:
            yield delivered(item, trace=trace) if isinstance(item, Answer) else item


@overload
async def agenerate(
    model: Any, prompt: Prompt, constraint: TextConstraint, *, trace: Literal[False] = False, **options: Any
) -> str: ...
@overload
async def agenerate(
    model: Any,
    prompt: Prompt,
    constraint: type[_Value] | Adapter[_Value],
    *,
    trace: Literal[False] = False,
    **options: Any,
) -> _Value: ...
@overload
async def agenerate(
    model: Any, prompt: Prompt, constraint: TypeForm[_Value], *, trace: Literal[False] = False, **options: Any
) -> _Value: ...
@overload
async def agenerate(
    model: Any, prompt: Prompt, constraint: Any, *, trace: Literal[True], **options: Any
) -> Answer[Any]: ...
async def agenerate(
    model: Any, prompt: Prompt, constraint: Any, *, trace: bool = False, **options: Any
) -> Any:
    """As `generate`, without blocking the event loop. Cancelling it stops the work."""
    work = call(model, prompt, constraint, {**options, "trace": trace}, streams=False)
    (answer,) = [item async for item in _on_a_thread(work)]
    return delivered(answer, trace=trace)


async def _on_a_thread(work: Generator[Any, None, None]) -> AsyncGenerator[Any, None]:
    """The items of `work` but for `None`. It runs ahead of its reader, and is closed when that leaves."""
    loop, has_left = asyncio.get_running_loop(), threading.Event()
    items: asyncio.Queue[Any] = asyncio.Queue()

    def run(post: Callable[..., object]) -> None:
        with closing(work):
            for item in work:
                if has_left.is_set():
                    return
                if item is not None:
                    post(items.put_nowait, item)

    threads, context = _threads_of(os.getpid()), contextvars.copy_context()
    running = loop.run_in_executor(threads, context.run, run, loop.call_soon_threadsafe)
    running.add_done_callback(lambda _: items.put_nowait(None))
    try:
        while (item := await items.get()) is not None:
            yield item
        await running
    finally:
        has_left.set()
        running.cancel()


@functools.cache
def _threads_of(process: int) -> ThreadPoolExecutor:
    """The loop's own pool has too few to fill a forward pass. A forked process has none of its parent's."""
    return ThreadPoolExecutor(_MOST_ASYNC_CALLS, "maskwright-call")
