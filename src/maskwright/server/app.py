"""The routes, behind the check of API keys and the guard."""

from __future__ import annotations

import asyncio
import dataclasses
import hmac
import json
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from maskwright import metrics
from maskwright.guard import GuardMiddleware, GuardSettings, load_settings
from maskwright.request import compile_queue
from maskwright.request.settings import ServingSettings
from maskwright.server import playground
from maskwright.server.bodies import Body, ChatBody, CompletionBody
from maskwright.server.errors import ApiError
from maskwright.server.planning import DEFAULT_SETTINGS, Plan, Planner
from maskwright.server.replies import Reply
from maskwright.server.responses import ResponsesBody, ResponsesReply
from maskwright.server.scheduler import Scheduler, Ticket, Update
from maskwright.vocabulary.vocabulary import build_encoder

if TYPE_CHECKING:
    from maskwright.integrations.llama_cpp import LlamaCppModel
    from maskwright.integrations.transformers import TransformersModel

_Reply = Reply | ResponsesReply
_Result = TypeVar("_Result")

# A browser cannot send a key with a page's address. The page holds no data, and asks for the key itself.
_NEED_NO_KEY = frozenset({"/health", "/metrics", *playground.PAGES})
_HEADERS_OF_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def create_app(
    model: TransformersModel | LlamaCppModel,
    name: str,
    *,
    max_batch: int,
    max_queue: int,
    max_tokens: int,
    settings: ServingSettings = DEFAULT_SETTINGS,
    tool_style: str | None = None,
    drafts: bool = True,
    api_keys: Sequence[str] = (),
    guard: GuardSettings | None = None,
) -> ASGIApp:
    build_encoder(model.vocab)
    scheduler = Scheduler(model, max_batch, max_queue)
    settings = dataclasses.replace(settings, max_compile_queue=max_queue)
    planner = Planner(model, name, max_batch, max_tokens, settings, tool_style, drafts)
    routes = _Routes(scheduler, planner)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        scheduler.start()
        yield
        await asyncio.to_thread(scheduler.stop)

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    app.add_api_route("/v1/chat/completions", routes.chat, methods=["POST"])
    app.add_api_route("/v1/completions", routes.completions, methods=["POST"])
    app.add_api_route("/v1/responses", routes.responses, methods=["POST"])
    app.add_api_route("/v1/models", routes.models)
    app.add_api_route("/health", routes.health)
    app.add_api_route("/metrics", routes.metrics)
    app.add_api_route(playground.ROUTE, routes.playground_answer, methods=["POST"])
    for path in playground.PAGES:
        app.add_api_route(path, routes.playground_page)
    app.add_exception_handler(ApiError, _handle)
    app.add_exception_handler(HTTPException, _handle)
    app.add_exception_handler(ClientDisconnect, _handle)
    guard = guard or load_settings()
    if guard.app_checks_keys is None:
        guard = dataclasses.replace(guard, app_checks_keys=bool(api_keys))
    guarded = GuardMiddleware(app, settings=guard)
    return _KeyCheck(guarded, api_keys) if api_keys else guarded


class _Routes:
    def __init__(self, scheduler: Scheduler, planner: Planner) -> None:
        self._scheduler = scheduler
        self._planner = planner
        self._started = int(time.time())
        self._watchers: set[asyncio.Task[None]] = set()

    async def chat(self, request: Request) -> Response:
        return await self._generate(request, ChatBody)

    async def completions(self, request: Request) -> Response:
        return await self._generate(request, CompletionBody)

    async def responses(self, request: Request) -> Response:
        return await self._generate(request, ResponsesBody, ResponsesReply)

    async def models(self) -> Response:
        model = {
            "id": self._planner.name,
            "object": "model",
            "created": self._started,
            "owned_by": "maskwright",
        }
        return _json({"object": "list", "data": [model]})

    async def health(self) -> Response:
        if not self._scheduler.is_running:
            raise ApiError(503, "the decoder is not running")
        return _json({"status": "ok"})

    def metrics(self) -> Response:
        return Response(metrics.render(), media_type=metrics.CONTENT_TYPE)

    def playground_page(self, request: Request) -> Response:
        return playground.page(request.scope["route"].path)

    async def playground_answer(self, request: Request) -> Response:
        raw = await _json_body(request)
        work = self._compiled(partial(playground.answer, raw, self._planner.settings))
        try:
            return _json(*await compile_queue.unless_gone(work, request.receive))
        except Exception as error:
            raise ApiError.of(error) from None

    async def _generate(self, request: Request, shape: type[Body], form: type[_Reply] = Reply) -> Response:
        raw = await _json_body(request)
        try:
            plan = await compile_queue.unless_gone(self._plan(shape, raw), request.receive)
        except Exception as error:
            raise ApiError.of(error) from None
        ticket = self._scheduler.submit(plan.samples)
        try:
            self._cancel_on_disconnect(request, ticket)
            reply = form(plan, self._planner.name)
            # A stream too waits for its first text, so that most failures can still have their status.
            update = await _next_update(ticket)
            if plan.body.stream:
                events = self._events(reply, ticket, update)
                return StreamingResponse(events, 200, {"Cache-Control": "no-cache"}, "text/event-stream")
            while update:
                reply.add(update)
                update = await _next_update(ticket)
            return _json(reply.whole())
        except BaseException as error:
            self._scheduler.cancel(ticket)
            if isinstance(error, Exception):
                raise ApiError.of(error) from None
            raise

    async def _plan(self, shape: type[Body], raw: bytes) -> Plan:
        self._scheduler.check_room()
        is_large = await compile_queue.is_large(raw)
        body, decision = await compile_queue.read(partial(self._planner.read, shape, raw), is_large=is_large)

        def plan_and_prepare() -> Plan:
            plan = self._planner.plan(body, decision)
            self._scheduler.prepare(plan.samples[0])
            return plan

        return await self._compiled(plan_and_prepare)

    async def _compiled(self, work: Callable[[], _Result]) -> _Result:
        def work_if_room() -> _Result:
            self._scheduler.check_room()
            return work()

        return await compile_queue.run(work_if_room, self._planner.settings.max_compile_queue)

    async def _events(self, reply: _Reply, ticket: Ticket, update: Update | None) -> AsyncIterator[str]:
        try:
            while update:
                for chunk in reply.add(update):
                    yield _event(chunk)
                update = await _next_update(ticket)
            for chunk in reply.last_chunks():
                yield _event(chunk)
        except Exception as error:
            for chunk in reply.failure(ApiError.of(error)):
                yield _event(chunk)
        finally:
            self._scheduler.cancel(ticket)
        if isinstance(reply, Reply):
            yield "data: [DONE]\n\n"

    def _cancel_on_disconnect(self, request: Request, ticket: Ticket) -> None:
        async def watch() -> None:
            # ASGI sends this message after a finished reply too, so the task always ends.
            while (await request.receive())["type"] != "http.disconnect":
                pass
            self._scheduler.cancel(ticket)

        watcher = asyncio.create_task(watch())
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)


class _KeyCheck:
    """It stands before the guard, so that a stranger's body is never read."""

    def __init__(self, app: ASGIApp, keys: Sequence[str]) -> None:
        self._app = app
        self._keys = [key.encode() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in _NEED_NO_KEY and not self._allows(scope):
            message = "send a valid API key, as `Authorization: Bearer KEY`"
            await _refusal(ApiError(401, message, code="invalid_api_key"))(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _allows(self, scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        offered = given.strip().encode("latin-1")
        return scheme.lower() == "bearer" and any(hmac.compare_digest(offered, key) for key in self._keys)


async def _json_body(request: Request) -> bytes:
    # A web page can post other types to a local port without the browser asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ApiError(400, "send the body as JSON, with the header `Content-Type: application/json`")
    return await request.body()


async def _next_update(ticket: Ticket) -> Update | None:
    update = await ticket.updates.get()
    if isinstance(update, Exception):
        raise update
    return update


async def _handle(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        routes = (
            "POST /v1/chat/completions, /v1/completions and /v1/responses; "
            "GET /v1/models, /playground, /health and /metrics"
        )
        error = ApiError(error.status_code, f"{error.detail}; this server answers {routes}")
    return _refusal(ApiError.of(error))


def _refusal(error: ApiError) -> Response:
    return _json(error.body(), error.status)


def _json(data: Any, status: int = 200) -> Response:
    return Response(json.dumps(data), status, _HEADERS_OF_STATUS.get(status), "application/json")


def _event(data: Any) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
