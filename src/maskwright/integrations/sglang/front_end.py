"""In the process that takes requests: the guard, the fields that SGLang would ignore, and timely 400s."""

from __future__ import annotations

import copy
import dataclasses
import json
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from functools import partial
from http import HTTPStatus
from typing import Any

from maskwright.frontends.json_schema.keywords import QUOTE
from maskwright.guard import GuardMiddleware, load_settings
from maskwright.guard import startup as guard_startup
from maskwright.instruction import user_text, with_instruction
from maskwright.integrations.patching import Patches, find
from maskwright.integrations.sglang import tool_calls
from maskwright.integrations.sglang.common import HOST, server_settings
from maskwright.integrations.sglang.compiling import attach_grammars
from maskwright.integrations.think_first import ReplyFields, think_first
from maskwright.request.compiles import announce
from maskwright.request.constraint import Constraint, select_constraint
from maskwright.request.fields import (
    FROM_TOOLS,
    Request,
    asks_to_think,
    find_constraints,
    find_in_parameters,
    read_parameters,
    upgrade_guided_fields,
)
from maskwright.request.fields.sglang import KEYS, as_structured_outputs, find_sglang_constraints
from maskwright.request.fields.tools import with_all_tools
from maskwright.request.policy import Decision, decide, leaves_room
from maskwright.request.prompts import with_text_to_quote, written_by_client
from maskwright.request.settings import read_overrides

_MANAGER = "sglang.srt.managers.tokenizer_manager:TokenizerManager"
_CHAT = "sglang.srt.entrypoints.openai.serving_chat:OpenAIServingChat"
_SERVING = "sglang.srt.runtime_context:get_serving"
_RESPONSES = "sglang.srt.entrypoints.openai.serving_responses:OpenAIServingResponses"
_CHAT_REPLY = "sglang.srt.entrypoints.openai.protocol:ChatCompletionResponse"
_PARSED = "_json"
_STREAM = "starlette.responses:StreamingResponse"
_REPLY_FIELDS = ReplyFields(reasoning="reasoning_content", mark="matched_stop")

patches = Patches({_SERVING: "", _CHAT_REPLY: "choices usage"})


def start() -> None:
    serving = find(_SERVING)()
    server = sys.modules.get("sglang.srt.entrypoints.http_server")
    if server is not None and server_settings().guard:
        _install_guard(server.app, serving)


def _install_guard(app: Any, serving: Any) -> None:
    settings = load_settings()
    if settings.app_checks_keys is None and not serving.api_key:
        settings = dataclasses.replace(settings, app_checks_keys=False)
    # Around the router, which is inside authentication. A worker process gets here only once its app has
    # started, when no more middleware can be added to the app itself.
    router = app.router
    router.middleware_stack = GuardMiddleware(router.middleware_stack, settings=settings)
    if serving.tokenizer_worker_num > 1:
        # Otherwise the guard does this itself, when the app starts.
        guard_startup.announce(settings, has_siblings=True)


@patches.around(f"{_MANAGER}.config_value")
def _build_every_tool_grammar(original: Any, self: Any, name: str) -> Any:
    """The chat route asks to learn whether the backend reads XGrammar's structural tags. Ours does."""
    return "xgrammar" if name == "grammar_backend" else original(self, name)


@patches.around(f"{_MANAGER}.generate_request")
async def _generate(original: Any, self: Any, obj: Any, request: Any = None) -> AsyncIterator[Any]:
    """Every route ends up here. A `ValueError` before the first output is a 400."""
    if body := _body_of(request):
        asks_to_think(body, can_think=False)  # The chat route has taken the field out by now.
        for params in _sampling_params(obj):
            if fields := _complete(params, body):
                await announce(find_in_parameters(fields, params.get("custom_params") or {}, HOST))
    await attach_grammars(obj, request, self.preferred_sampling_params or {})
    async with aclosing(original(self, obj, request)) as outputs:
        async for output in outputs:
            yield output


@patches.around(f"{_MANAGER}._handle_abort_finish_reason")
def _refuse_before_streaming(original: Any, self: Any, out: Any, state: Any, is_stream: bool) -> Any:
    """For a stream, SGLang would send the status 200, and the refusal as an event."""
    is_refused = out["meta_info"]["finish_reason"].get("status_code") == HTTPStatus.BAD_REQUEST
    is_ours = any(map(as_structured_outputs, _sampling_params(state.obj)))
    return original(self, out, state, is_stream and not (is_refused and is_ours))


@patches.around(f"{_RESPONSES}.create_responses")
async def _respond(original: Any, self: Any, request: Any, raw_request: Any = None) -> Any:
    with tool_calls.as_sent_in(_parsed_body(raw_request)):
        return await original(self, request, raw_request)


@patches.around(f"{_CHAT}.handle_request")
async def _chat(original: Any, self: Any, request: Any, raw_request: Any) -> Any:
    body = _parsed_body(raw_request)
    try:
        if body and QUOTE.encode() in await raw_request.body():
            text, constraints = user_text(_messages_of(request)), _all_constraints(_body_of(raw_request))
            request.custom_params = with_text_to_quote(request.custom_params, constraints, text)
        if not asks_to_think(body):
            return await original(self, request, raw_request)
        decision = _decision_for(request, raw_request, body.get("thinking_token_budget"))
    except ValueError as error:
        return self.create_error_response(str(error))

    async def ask(asked: Any, with_body: dict[str, Any]) -> Any:
        # Our other patches read the body, so each of the two requests needs its own.
        twin = copy.copy(raw_request)
        vars(twin)[_PARSED] = with_body
        reply = await original(self, asked, twin)
        has_headers = not asked.stream and getattr(reply, "status_code", None) == HTTPStatus.OK
        return find(_CHAT_REPLY).model_validate_json(reply.body) if has_headers else reply

    thought, reply = await think_first(
        request,
        decision,
        _REPLY_FIELDS,
        partial(ask, with_body={}),
        partial(ask, with_body={**vars(raw_request)[_PARSED], "think": False}),
    )
    if thought is None or getattr(reply, "status_code", HTTPStatus.OK) != HTTPStatus.OK:
        return reply
    if not request.stream:
        return thought.alone() if reply is None else thought.before(reply)
    if reply is None:
        return find(_STREAM)(thought.alone_as_stream(), media_type="text/event-stream")
    reply.body_iterator = thought.before_stream(reply.body_iterator)
    return reply


@patches.around(f"{_CHAT}._convert_to_internal_request")
def _convert_chat(original: Any, self: Any, request: Any, raw_request: Any = None) -> Any:
    with tool_calls.as_sent_in(_parsed_body(raw_request)):
        return _with_instruction(original, self, request, raw_request)


def _with_instruction(original: Any, self: Any, request: Any, raw_request: Any) -> Any:
    """This runs on a thread. Only SGLang knows how long a prompt is once rendered, so it renders both."""
    decision = _decision_for(request, raw_request)
    messages = _messages_of(request) if decision.answer else []
    if not (instruction := decision.instruction(written_by_client(messages))):
        return original(self, request, raw_request)
    plain = original(self, request.model_copy(deep=True), raw_request)
    messages = with_instruction(messages, instruction)
    request.messages = type(request)(model=request.model, messages=messages).messages
    instructed = original(self, request, raw_request)
    # For a model that takes images, the prompt is still text.
    before, after = (len(each.input_ids or each.text) for each, _ in (plain, instructed))
    context = self.tokenizer_manager.model_config.context_len
    return instructed if leaves_room(before, after, context, request.effective_max_tokens) else plain


def _decision_for(request: Any, raw_request: Any, thinking_budget: int | None = None) -> Decision:
    """For a chat request, as far as its prompt depends on it."""
    constraint = select_constraint(_all_constraints(_body_of(raw_request)))
    asked = Request(
        constraint=None if constraint and constraint.offers_tools else constraint,
        overrides=read_overrides(request.custom_params or {}, HOST),
        thinking_budget=thinking_budget,
    )
    return decide(asked, server_settings())


def _messages_of(request: Any) -> list[Mapping[str, Any]]:
    return [message.model_dump(exclude_unset=True) for message in request.messages]


def _parsed_body(request: Any) -> dict[str, Any]:
    """The route has parsed it already, and Starlette keeps the result."""
    body = getattr(request, _PARSED, None)
    return with_all_tools(body) if isinstance(body, dict) else {}


def _body_of(request: Any) -> dict[str, Any]:
    body = _parsed_body(request)
    return upgrade_guided_fields(body) or body


def _sampling_params(obj: Any) -> list[dict[str, Any]]:
    given = getattr(obj, "sampling_params", None)
    return [each for each in (given if isinstance(given, list) else [given]) if isinstance(each, dict)]


def _all_constraints(body: dict[str, Any]) -> list[Constraint]:
    """SGLang's own come with the request's options, which would otherwise count as having no schema."""
    own = find_sglang_constraints(body)
    return [*own, *find_constraints(body, () if own else [HOST.arguments_field])]


def _complete(params: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
    """Add to the sampling parameters what SGLang left out of the body. Returns what will be compiled."""
    fields, arguments = as_structured_outputs(params), params.get("custom_params") or {}
    if (structured := body.get("structured_outputs")) is not None:
        chosen = select_constraint(_all_constraints(body))
        if chosen is not None and chosen.field.startswith("structured_outputs"):
            fields, params["ebnf_full_assistant"] = structured, False
        elif fields:
            fields = {**fields, **{key: each for key, each in structured.items() if key not in KEYS.values()}}
        if fields:
            params.update(dict.fromkeys(KEYS), ebnf=json.dumps(fields))
    if not fields:
        read_parameters(None, arguments, HOST)  # No option of ours is ever ignored.
        return {}
    if body.get("tools"):
        found = [each for each in _all_constraints(body) if each.problem is None]
        if any(each.offers_tools for each in [each for each in found if each.is_binding] or found):
            params["custom_params"] = {**arguments, FROM_TOOLS: True}
    return fields
