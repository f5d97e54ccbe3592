"""The guard as plain ASGI middleware."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from maskwright import cache, metrics
from maskwright.guard import bodies, startup
from maskwright.guard.bodies import Message, Receive, Scope, Send
from maskwright.guard.exchange import Exchange
from maskwright.guard.identity import Identifier
from maskwright.guard.ledger import Ledger
from maskwright.guard.monitor import DirectoryMonitor
from maskwright.guard.refusals import refuse
from maskwright.guard.reports import DIRECTORY, ReportCallback, Reporter
from maskwright.guard.settings import GuardSettings, SettingsError, load_settings
from maskwright.request import compile_queue, compiles
from maskwright.request.constraint import RequestError
from maskwright.request.turns import Sender, sent_by

App = Callable[[Scope, Receive, Send], Awaitable[None]]

# Larger bodies are read on a thread, so that fingerprinting them does not hold up other requests.
_INLINE_BYTES = 64 * 1024
_BY_DEFAULT = Identifier(
    GuardSettings.key_headers, GuardSettings.trusted_proxies, GuardSettings.forwarded_header
)


class GuardMiddleware:
    """Limits the distinct constraints and the structured requests of each client, and reports floods.

    Settings are keyword arguments, over `MASKWRIGHT_GUARD_*` variables, over the TOML file `config`; or a
    ready `settings`. `on_report`, a plain or `async` function, gets each report as a dict.
    """

    def __init__(
        self,
        app: App,
        *,
        settings: GuardSettings | None = None,
        config: str | os.PathLike[str] | None = None,
        on_report: ReportCallback | None = None,
        clock: Callable[[], float] = time.monotonic,
        **arguments: Any,
    ) -> None:
        if settings is not None and not isinstance(settings, GuardSettings):
            raise TypeError(f"`settings` must come from load_settings(), not be a {type(settings).__name__}")
        if settings is not None and (config or arguments):
            raise SettingsError("`settings` is complete; pass the other settings to load_settings() instead")
        self.app = app
        self.settings = settings = settings or load_settings(config, **arguments)
        self._exempt = frozenset(settings.exempt)
        self._identifier = Identifier(
            settings.key_headers, settings.trusted_proxies, settings.forwarded_header
        )
        self._reporter = Reporter(on_report)
        self._ledger = Ledger(settings, self._reporter, clock)
        self._monitors = [DirectoryMonitor(path, settings, clock=clock) for path in _directories(settings)]
        self._watching: asyncio.Task[None] | None = None
        # vLLM serves prometheus_client's global registry.
        metrics.register_with_prometheus()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._monitors and (self._watching is None or self._watching.done()):
            self._watching = asyncio.create_task(self._watch())
        if scope["type"] == "lifespan":
            self._start(scope)
            return await self.app(scope, receive, self._closing_first(send))
        await self._ledger.report_if_due()
        enforces = self.settings.mode == "enforce"
        exchange = Exchange(self._ledger, lambda: self._sender_of(scope), send, enforces=enforces)
        with compiles.HeardBy(exchange.count_compile), sent_by(partial(self._identifier.sender_of, scope)):
            if scope["type"] == "http" and scope["method"] == "POST" and self._is_guarded(scope["path"]):
                return await self._guard(exchange, scope, receive, send)
            await self.app(scope, receive, send)

    async def aclose(self) -> None:
        """Stop the directory monitor and leave Redis. The end of the app's lifespan does this too."""
        if self._watching:
            self._watching.cancel()
        await self._ledger.close()

    def _start(self, scope: Scope) -> None:
        if self.settings.app_checks_keys is None and startup.is_vllm_without_keys(scope):
            self._ledger.one_offs.app_checks_keys = False
        startup.announce(self.settings, has_siblings=startup.has_sibling_processes(scope))

    def _is_guarded(self, path: str) -> bool:
        # Starlette's routes end in `$`, which also matches before a final newline.
        return path.rstrip("/\n").endswith(self.settings.paths)

    async def _guard(self, exchange: Exchange, scope: Scope, receive: Receive, send: Send) -> None:
        limit = self.settings.max_body_bytes
        try:
            body = await bodies.read(scope, receive, limit)
            if body is None:
                return
            if len(body) > _INLINE_BYTES or bodies.is_packed(body):
                # A packed body may hold any number of values.
                is_large = exchange.has_large_body = bodies.is_packed(body) or await compile_queue.is_large(
                    body
                )
                findings = await compile_queue.read(partial(bodies.inspect, body, limit), is_large=is_large)
            else:
                findings = bodies.inspect(body, limit)
        except bodies.TooLarge as error:
            return await refuse(send, 413, "body_too_large", str(error))
        except RequestError as error:
            return await refuse(send, 400, "invalid_request", str(error), field=error.field)
        if findings.rewritten is not None:
            body, scope = findings.rewritten, bodies.reframed(scope, findings.rewritten)
        if not await exchange.count_body(findings):
            return
        try:
            await self.app(scope, bodies.replay(body, receive), exchange.send)
        finally:
            # The request still counts if the client disconnects or the app raises before a response.
            await exchange.settle(500)

    def _sender_of(self, scope: Scope) -> Sender | None:
        """The sender of the request, or `None` if the sender is exempt."""
        sender = self._identifier.sender_of(scope)
        return None if sender.client in self._exempt else sender

    def _closing_first(self, send: Send) -> Send:
        async def close_and_send(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown"):
                await self.aclose()
            await send(message)

        return close_and_send

    async def _watch(self) -> None:
        while True:
            for monitor in self._monitors:
                if alert := await asyncio.to_thread(monitor.check):
                    self._reporter.deliver(DIRECTORY, alert)
            await asyncio.sleep(self.settings.watch_interval_seconds)


def taking_turns_as(scope: Scope | None) -> AbstractContextManager[None]:
    """For a host that may run without the guard: tells clients apart as its default settings would."""
    return nullcontext() if scope is None else sent_by(partial(_BY_DEFAULT.sender_of, scope))


def _directories(settings: GuardSettings) -> list[str]:
    own = cache.settings().directory
    return sorted({*settings.watch_directories, *([str(own)] if own else [])})
