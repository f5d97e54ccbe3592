"""Requests to one server, through the `openai` client: within a bound, and tried again where that may help.

They all run on one event loop of ours, on a thread of its own. So any thread can wait for many at once, and
cancelling one closes its connection, which is what makes a server stop.
"""

from __future__ import annotations

import asyncio
import functools
import logging
import os
import random
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from itertools import count
from typing import Any, NamedTuple, TypeVar

from maskwright.decoding.remote.server import KEY_VARIABLE, Refused, Server, ServerError, Unusable
from maskwright.decoding.results import GenerationError
from maskwright.errors import printable

Json = dict[str, Any]
_Read = TypeVar("_Read")

FIRST_DELAY = 0.5
_LONGEST_DELAY = 8.0
# An address that has never answered is more likely a mistake than a server that is restarting.
_SECONDS_FOR_FIRST_CONTACT = 3.0
# These say that the server is away or busy. Any other 5xx may come from the request, so it gets few tries.
_PASSING_STATUSES = (None, 408, 429, 502, 503, 504)
_TRIES_AFTER_A_FAULT = 6
# A request may stand in a long queue, and nothing is sent before its answer is whole.
_SECONDS_FOR_A_REPLY = 3600.0
_SECONDS_TO_CONNECT = 5.0
_LONGEST_MESSAGE = 1000
_SECONDS_BETWEEN_WARNINGS = 60.0

_log = logging.getLogger("maskwright.remote")
_lock = threading.Lock()


class Card(NamedTuple):
    """What a server says of its model."""

    model: str
    host: str
    """`vllm`, `sglang` or `maskwright`. Anything else gets only what is common to OpenAI's API."""
    context: int | None
    is_adapter: bool


class Interrupted(Exception):
    """A reply ended before its answer did, as when a server shuts down."""


class _Failure(NamedTuple):
    status: int | None
    message: str
    retry_after: float = 0.0


class Connection:
    def __init__(self, server: Server, key: str, loop: asyncio.AbstractEventLoop) -> None:
        import openai

        if not (key.isascii() and key.isprintable()):
            raise ValueError("the API key has a character that no header can hold")
        self.server, self._key, self._loop = server, key, loop
        self._client = openai.AsyncOpenAI(
            base_url=server.base_url,
            api_key=key or "none",
            max_retries=0,
            timeout=openai.Timeout(_SECONDS_FOR_A_REPLY, connect=_SECONDS_TO_CONNECT),
        )
        self._places = asyncio.Semaphore(server.concurrency)
        self._card: Card | None = None
        self._last_success: float | None = None
        self._next_warning = 0.0

    def start(self, work: Coroutine[Any, Any, _Read]) -> Future[_Read]:
        """From any thread. Cancelling the future cancels the work."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def card(self) -> Card:
        async def get() -> Any:
            listing: Any = await self._client.get("/models", cast_to=object)
            return self._chosen_among(listing["data"])

        self._card = self._card or await self._retried(get)
        return self._card

    async def post(self, route: str, body: Json, read: Callable[[Any], _Read]) -> _Read:
        """A route that starts with `../` is beside `/v1`. `read` gets the reply's JSON."""
        if route.startswith("../"):
            route = self.server.base_url.rpartition("/")[0] + route.removeprefix("..")

        async def post() -> _Read:
            return read(await self._client.post(route, body=body, cast_to=object))

        return await self._retried(post)

    async def post_for_stream(self, route: str, body: Json, read: Callable[[Any], Awaitable[_Read]]) -> _Read:
        """`read` gets the chunks to iterate over. If they break off, it is called again with new ones."""
        import openai

        async def post() -> _Read:
            chunks = await self._client.post(
                route, body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
            async with chunks:
                return await read(chunks)

        return await self._retried(post)

    async def _retried(self, send: Callable[[], Awaitable[_Read]]) -> _Read:
        """A request keeps its place while it waits, so that a busy server gets no others instead."""
        async with self._places:
            first_failure, faults = None, 0
            for attempt in count():
                outcome = await self._tried(send)
                if not isinstance(outcome, _Failure):
                    self._last_success = time.monotonic()
                    return outcome
                first_failure = first_failure or time.monotonic()
                is_fault = outcome.status not in _PASSING_STATUSES
                faults += is_fault
                left = first_failure + self._seconds_for(outcome) - time.monotonic()
                if left <= 0 or faults == _TRIES_AFTER_A_FAULT:
                    is_alone = is_fault or (self._last_success or 0) > first_failure
                    raise (ServerError if is_alone else Unusable)(outcome.message, outcome.status)
                self._warn_of(outcome)
                delay = min(FIRST_DELAY * 2 ** min(attempt, 16), _LONGEST_DELAY) * random.uniform(0.75, 1)
                await asyncio.sleep(min(max(delay, outcome.retry_after), left))
        raise AssertionError

    def _warn_of(self, failure: _Failure) -> None:
        """Not with the server's own words, which may quote the prompt."""
        if (self._last_success or failure.status) and time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            why = f"answered {failure.status}" if failure.status else "is away"
            _log.warning("%s %s; trying again", printable(self.server.base_url), why)

    def _seconds_for(self, failure: _Failure) -> float:
        is_unknown = self._last_success is None and failure.status is None
        return min(self.server.retry_seconds, _SECONDS_FOR_FIRST_CONTACT if is_unknown else float("inf"))

    async def _tried(self, send: Callable[[], Awaitable[_Read]]) -> _Read | _Failure:
        """Raises what no other try can mend. The client's errors hold the key, so none is passed on."""
        import openai

        try:
            return await send()
        except (openai.APIConnectionError, Interrupted) as error:
            return _Failure(None, self._said(f"does not answer: {error.__cause__ or error}"))
        except openai.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            outcome = self._judged(error.status_code, error.body, float(wait) if wait.isdecimal() else 0.0)
        except openai.APIError as error:  # An event of a stream, where vLLM and SGLang put the status.
            code = error.body.get("code") if isinstance(error.body, dict) else None
            outcome = self._judged(code if type(code) is int else 400 if code else 500, error.body)
        except ServerError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            outcome = ServerError(self._said(f"sent a reply that is not in OpenAI's format ({error!r})"))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _judged(self, status: int, body: Any, retry_after: float = 0.0) -> _Failure | Exception:
        details = body if isinstance(body, dict) else {}
        reason = str(details.get("message") or body)
        message = self._said(f"answered {status}: {reason}")
        if status in _PASSING_STATUSES or status >= 500:
            return _Failure(status, message, retry_after)
        if status in (401, 403):
            return Unusable(f"{message}; put its key in {KEY_VARIABLE}", status)
        if status == 404 and "model" in reason:
            self._card = None  # It has come back with another model, which only a new call may take.
            return Unusable(message, status)
        if details.get("code") == "generation_failed":
            return GenerationError(message)
        return Refused(message, status)

    def _said(self, text: str) -> str:
        """A server may repeat the key in its refusal."""
        safe = text.replace(self._key, "[the key]") if self._key else text
        return printable(f"{self.server.base_url} {safe[:_LONGEST_MESSAGE]}")

    def _chosen_among(self, models: list[Json]) -> Card:
        wanted, cards = self.server.model, {str(each["id"]): each for each in models}
        name = wanted or next(iter(cards), "")
        if name not in cards or (not wanted and len(cards) > 1):
            advice = "end the address with # and the name of one"
            raise Unusable(self._said(f"has the models {', '.join(cards) or '(none)'}; {advice}"))
        # An adapter has the context of the model that it is for.
        card, parent = cards[name], cards.get(str(cards[name].get("parent")), {})
        context = card.get("max_model_len") or parent.get("max_model_len")
        return Card(name, str(card.get("owned_by")), context and int(context), is_adapter=bool(parent))


def connection_to(server: Server) -> Connection:
    """Calls share one, and with it the bound on requests. A forked process needs its own."""
    key = os.environ.get(KEY_VARIABLE, "") if server.api_key is None else server.api_key
    with _lock:
        return _connection(server, key.strip(), os.getpid())


@functools.lru_cache(maxsize=32)
def _connection(server: Server, key: str, process: int) -> Connection:
    return Connection(server, key, _loop_of(process))


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="maskwright-requests", daemon=True).start()
    return loop
