"""In the API server's process: what only a route knows of a request, and a 400 before a stream starts."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from maskwright import metrics
from maskwright.errors import GrammarError, GrammarWarning
from maskwright.frontends.json_schema.keywords import QUOTE
from maskwright.guard.middleware import taking_turns_as
from maskwright.instruction import user_text, with_instruction
from maskwright.integrations.patching import Patches, find
from maskwright.integrations.think_first import ReplyFields, think_first
from maskwright.integrations.vllm import tool_calls
from maskwright.integrations.vllm.admitted import structured_fields
from maskwright.integrations.vllm.common import (
    HOST,
    apply_patches,
    apply_patches_that_fit,
    is_chosen,
    server_settings,
    vocabulary_of,
)
from maskwright.integrations.vllm.front_end import (
    admit_off_loop,
    as_bad_request,
    compile_off_loop,
    needs_admission,
    resending_media_if_refused,
    tell_guard,
)
from maskwright.request.constraint import RequestError
from maskwright.request.fields import FROM_TOOLS, asks_to_think, find_constraints, read_parameters
from maskwright.request.fields.arguments import options_among
from maskwright.request.options import ARGUMENT_PREFIX
from maskwright.request.policy import ROOM_FOR_ANSWER, Decision, decide
from maskwright.request.prompts import with_text_to_quote, written_by_client

_OPENAI = "vllm.entrypoints.openai"
_CHAT = f"{_OPENAI}.chat_completion.protocol:ChatCompletionRequest"
_COMPLETION = f"{_OPENAI}.completion.protocol:CompletionRequest"
# The parameters that vLLM blames for a prompt which is too long.
_LENGTHS = ("input_tokens", "input_text", "max_tokens", "max_completion_tokens", "max_output_tokens")
_REPLY_FIELDS = ReplyFields(reasoning="reasoning", mark="stop_reason")

# Applied only once a server starts, since checking them imports all of its routes.
patches = Patches({})
# Not every release has these parts, or has them in the same place.
_tag_patches, _older_tag_patches, _prompt_patches = Patches({}), Patches({}), Patches({})
_union_patches = Patches({"vllm.parser.abstract_parser:structured_outputs_to_format": "params"})
other_backend_patches = Patches({})


@dataclasses.dataclass
class _Attempt:
    """One run of a route's handler, with what vLLM has made of the request so far."""

    is_instructed: bool
    prompts: list[Any] = dataclasses.field(default_factory=list)
    params: list[Any] = dataclasses.field(default_factory=list)


_attempt: ContextVar[_Attempt | None] = ContextVar("maskwright_attempt", default=None)


class _NoRoom(Exception):
    """With the instruction, the prompt leaves too little of the context for the answer."""


def start(engine_client: Any) -> None:
    apply_patches(patches, tool_calls.patches)
    apply_patches_that_fit(_tag_patches, _older_tag_patches, _prompt_patches, _union_patches)
    # Python would remember the text of each warning, and clients choose those.
    warnings.simplefilter("ignore", GrammarWarning)
    vocabulary_of(engine_client.input_processor.tokenizer, engine_client.model_config.get_vocab_size())
    metrics.register_with_prometheus()


@patches.around(
    f"{_OPENAI}.chat_completion.serving:OpenAIServingChat._create_chat_completion",
    f"{_OPENAI}.completion.serving:OpenAIServingCompletion._create_completion",
    f"{_OPENAI}.responses.serving:OpenAIServingResponses._create_responses",
)
async def _create(original: Any, self: Any, request: Any, raw_request: Any = None, **kwargs: Any) -> Any:
    """These are the inner functions: around them, vLLM frees a remote prefill's cache if we refuse."""
    with taking_turns_as(getattr(raw_request, "scope", None)):
        body = _body_of(raw_request)
        with as_bad_request():
            thinks = asks_to_think(body, can_think=_prompt_field(request) == "messages")
            if request.structured_outputs is not None:
                _keep_options(request, body)
        if body and QUOTE.encode() in await raw_request.body():
            text = user_text(_messages_of(request))
            request.vllm_xargs = with_text_to_quote(request.vllm_xargs, find_constraints(body), text)

        def answer(asked: Any) -> Awaitable[Any]:
            return _answer(original, self, asked, raw_request, **kwargs)

        return await (_think_and_answer(request, body, answer) if thinks else answer(request))


def _body_of(raw_request: Any) -> dict[str, Any]:
    """The route has parsed it already, and Starlette keeps the result. A batch file's lines have none."""
    body = getattr(raw_request, "_json", None)
    return body if isinstance(body, dict) else {}


async def _think_and_answer(request: Any, body: Mapping[str, Any], answer: Callable[[Any], Any]) -> Any:
    with as_bad_request():
        decision = _decision_for(request, body.get("thinking_token_budget"))
        await compile_off_loop(decision.compile)  # A bad constraint is refused before the model thinks.
    _messages_of(request)
    thought, reply = await think_first(request, decision, _REPLY_FIELDS, answer, answer)
    if thought is None or hasattr(reply, "error"):
        return reply
    if reply is None:
        return thought.alone_as_stream() if request.stream else thought.alone()
    return thought.before_stream(reply) if request.stream else thought.before(reply)


async def _answer(original: Any, self: Any, request: Any, raw_request: Any, **kwargs: Any) -> Any:
    processor = self.engine_client.input_processor
    if instruction := await _instruction_for(request):
        # Only vLLM knows how long the prompt is once it is rendered, so try with the instruction first.
        try:
            handling = original(self, _instructed(request, instruction), raw_request, **kwargs)
            reply = await _handle(handling, processor, _Attempt(is_instructed=True))
            if getattr(getattr(reply, "error", None), "param", None) not in _LENGTHS:
                return reply
        except (_NoRoom, find("vllm.exceptions:VLLMValidationError")) as error:
            if not isinstance(error, _NoRoom) and error.parameter not in _LENGTHS:
                raise
    handling = original(self, request, raw_request, **kwargs)
    return await _handle(handling, processor, _Attempt(is_instructed=False))


async def _handle(handling: Awaitable[Any], processor: Any, attempt: _Attempt) -> Any:
    """A stream submits its request only once the status 200 is sent, too late for a 400. So admit it here."""
    token = _attempt.set(attempt)
    try:
        with resending_media_if_refused(processor, attempt.prompts):
            reply = await handling
            for params in attempt.params if hasattr(reply, "__anext__") else ():
                if needs_admission(processor, params):
                    admitted = await admit_off_loop(processor, params)
                    # The stream already holds `params`, so it is these that must change.
                    for name in ("structured_outputs", "allowed_token_ids", "extra_args"):
                        setattr(params, name, getattr(admitted, name))
            return reply
    finally:
        _attempt.reset(token)


@patches.around(
    f"{_CHAT}.to_sampling_params",
    f"{_COMPLETION}.to_sampling_params",
    f"{_OPENAI}.responses.protocol:ResponsesRequest.to_sampling_params",
)
def _to_params(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    """By now the prompt is rendered, and the tool parser has made a constraint of the tools."""
    params = original(self, *args, **kwargs)
    if params.structured_outputs is None:
        with as_bad_request():
            read_parameters(None, params.extra_args or {}, HOST)  # No option of ours is ever ignored.
    elif _may_call_tools(self, params):
        params.extra_args = {**(params.extra_args or {}), FROM_TOOLS: True}
    if attempt := _attempt.get():
        attempt.params.append(params)
        # The limits of the request, and of the model's generation config.
        holders = [vars(self), *(each for each in (*args, *kwargs.values()) if isinstance(each, Mapping))]
        limits = filter(None, (holder.get(name) for holder in holders for name in _LENGTHS))
        if attempt.is_instructed and params.max_tokens < min([ROOM_FOR_ANSWER, *limits]):
            raise _NoRoom
    return params


@_prompt_patches.around("vllm.entrypoints.serve.engine.serving:BaseServing._extract_prompt_len")
def _note_prompt(original: Any, self: Any, prompt: Any) -> Any:
    if attempt := _attempt.get():
        attempt.prompts.append(prompt)
    return original(self, prompt)


@patches.around(f"{_CHAT}.to_beam_search_params", f"{_COMPLETION}.to_beam_search_params")
def _refuse_beams(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    if self.extract_structured_outputs() is not None:
        with as_bad_request():
            raise RequestError(
                "vLLM's beam search would ignore the constraint; drop `use_beam_search`", "use_beam_search"
            )
    return original(self, *args, **kwargs)


@_tag_patches.around("vllm.entrypoints.generate.base.protocol:validate_structural_tag_payload")
@_older_tag_patches.around(f"{_OPENAI}.engine.protocol:validate_structural_tag_payload")
def _leave_tag_to_admission(original: Any, payload: Any, **kwargs: Any) -> None:
    """vLLM would compile it with xgrammar, on the event loop, and report no reason."""


@_union_patches.around("vllm.parser.abstract_parser:_xgrammar_supports")
def _can_join_tools(original: Any, structured_outputs: Any) -> bool:
    try:
        find("vllm.parser.abstract_parser:structured_outputs_to_format")(structured_outputs)
    except (ValueError, TypeError, KeyError):
        return False
    return True


@other_backend_patches.around("vllm.v1.engine.async_llm:AsyncLLM.add_request")
async def _count_for_guard(
    original: Any, self: Any, request_id: str, prompt: Any, params: Any, *args: Any, **kwargs: Any
) -> Any:
    """The guard serves any backend. Without the guard this changes nothing."""
    if getattr(params, "structured_outputs", None) is not None and not is_chosen(self.vllm_config):
        await tell_guard(params)
    return await original(self, request_id, prompt, params, *args, **kwargs)


def _keep_options(request: Any, body: Mapping[str, Any]) -> None:
    """vLLM drops the keys of `structured_outputs` that it does not know, but hands `vllm_xargs` on."""
    arguments = dict(request.vllm_xargs or {})
    for name, field, value in options_among(body.get("structured_outputs"), "structured_outputs"):
        is_known = hasattr(request.structured_outputs, name)
        if not is_known and arguments.setdefault(ARGUMENT_PREFIX + name, value) != value:
            raise RequestError(f"`{field}` contradicts `{HOST.arguments_field}`; give the option once", field)
    request.vllm_xargs = arguments or None


def _may_call_tools(request: Any, params: Any) -> bool:
    """A call that the model must make may be a plain schema by now. One that it may make is always a tag."""
    if not getattr(request, "tools", None) or request.tool_choice == "none":
        return False
    return request.tool_choice not in (None, "auto") or params.structured_outputs.structural_tag is not None


def _decision_for(request: Any, thinking_budget: int | None = None) -> Decision:
    """For the constraint as the client sent it, before the tool parser has added to it."""
    structured = structured_fields(request.extract_structured_outputs())
    return decide(
        read_parameters(structured, request.vllm_xargs or {}, HOST, thinking_budget), server_settings()
    )


async def _instruction_for(request: Any) -> str:
    """Only a chat gets one by default: the prompt of a completion may be in any format."""
    with suppress(GrammarError):  # Admission reports it.
        decision = _decision_for(request)
        wanted = decision.settings.instruction
        if decision.answer and (wanted or (wanted is None and _prompt_field(request) != "prompt")):
            prompt = written_by_client(_messages_of(request))
            return await compile_off_loop(partial(decision.instruction, prompt))
    return ""


def _prompt_field(request: Any) -> str:
    return next(name for name in ("messages", "input", "prompt") if name in type(request).model_fields)


def _messages_of(request: Any) -> list[dict[str, Any]]:
    """The prompt of any route, as a chat. Some items of `/v1/responses` are objects, and not messages."""
    prompt = getattr(request, _prompt_field(request)) or []
    items = [prompt] if isinstance(prompt, str) else prompt
    messages = [{"role": "user", "content": item} if isinstance(item, str) else item for item in items]
    messages = [each for each in messages if isinstance(each, dict)]
    for message in messages:
        # pydantic leaves a list as an iterator, which could be read only once.
        message |= {key: list(value) for key, value in message.items() if isinstance(value, Iterator)}
    return [{"role": "system", "content": getattr(request, "instructions", None)}, *messages]


def _instructed(request: Any, instruction: str) -> Any:
    """A copy, so that the request is still there to fall back on."""
    field = _prompt_field(request)
    prompt = getattr(request, field)
    if isinstance(prompt, str):
        prompt = with_instruction(prompt, instruction)
    elif field == "prompt":
        prompt = prompt and [
            with_instruction(each, instruction) if type(each) is str else each for each in prompt
        ]
    else:
        prompt = _in_last_question(prompt, instruction)
    return request.model_copy(update={field: prompt})


def _in_last_question(items: list[Any], instruction: str) -> list[Any]:
    messages = {index: item for index, item in enumerate(items) if isinstance(item, dict)}
    changed = with_instruction(list(messages.values()), instruction)
    by_index = dict(zip(messages, changed, strict=False))
    return [*(by_index.get(index, item) for index, item in enumerate(items)), *changed[len(messages) :]]
