"""Turns a request's body into work for the decoder. It tokenizes and compiles, so it runs on a thread."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from maskwright.cache.compilation import compilation_of
from maskwright.decoding import Options
from maskwright.decoding.answering import AnsweringJob
from maskwright.decoding.decoder import room_after
from maskwright.decoding.method import Method
from maskwright.decoding.question import Question
from maskwright.engine.grammar import Grammar
from maskwright.errors import BudgetError, GrammarError, printable
from maskwright.instruction import text_of
from maskwright.request.constraint import RequestError
from maskwright.request.fields import asks_to_think, read_body
from maskwright.request.policy import Decision, decide
from maskwright.request.prompts import written_by_client
from maskwright.request.settings import Host, ServingSettings
from maskwright.request.thinking import ThoughtLimit, marker_tokens
from maskwright.server import bodies
from maskwright.server.bodies import Body, ChatBody, CompletionBody
from maskwright.server.chat import ChatFormat, Reading, as_functions
from maskwright.server.errors import ApiError
from maskwright.server.needed_stops import needs_a_stop_string
from maskwright.server.scheduler import Sample

if TYPE_CHECKING:
    from maskwright.integrations.llama_cpp import LlamaCppModel
    from maskwright.integrations.transformers import TransformersModel

HOST = Host("MASKWRIGHT_SERVE_", "vllm_xargs", logging.getLogger("maskwright.server"))
DEFAULT_SETTINGS = ServingSettings(HOST, on_violation="backtrack")
_MAX_STOP_LENGTH = 256
_SAMPLING_FIELDS = {
    "top_p",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "beams",
    "length_penalty",
}


class Plan(NamedTuple):
    body: Body
    samples: list[Sample]
    prompt_tokens: int
    reading: Reading
    decision: Decision


class Planner:
    def __init__(
        self,
        model: TransformersModel | LlamaCppModel,
        name: str,
        max_batch: int,
        default_max_tokens: int,
        settings: ServingSettings,
        tool_style: str | None,
        drafts: bool,
    ) -> None:
        self.model = model
        self.name = name
        self.max_batch = max_batch
        self.default_max_tokens = default_max_tokens
        self.settings = settings
        self._drafts = drafts
        self._chat = ChatFormat(model.chat_template, tool_style)
        self._longest_token = max(len(token or b"") for token in model.vocab.tokens)

    def read(self, shape: type[Body], raw: bytes) -> tuple[Body, Decision]:
        body = bodies.validate(shape, bodies.parse_json(raw))
        if body.model not in (None, self.name):
            message = f"this server has only the model {self.name!r}"
            raise ApiError(404, message, param="model", code="model_not_found")
        with _as_bad_request():
            # A schema's bounds mean what their digits say, which a float may not hold.
            return body, self._decide(body, bodies.parse_json(raw, Decimal))

    def plan(self, body: Body, decision: Decision) -> Plan:
        """It changes nothing, so `compile_queue.run` may break it off and run it again."""
        with _as_bad_request():
            return self._plan(body, decision)

    def _decide(self, body: Body, data: dict[str, Any]) -> Decision:
        """This server takes some settings at the top of the body too."""
        request = read_body(data, HOST)
        direct = body.model_dump(include={"on_violation", "budget", "instruction"}, exclude_none=True)
        for name, value in direct.items():
            _agreed(name, value, request.overrides.get(name), None)
        request = dataclasses.replace(request, overrides={**request.overrides, **direct})
        # Our reader of calls follows JSON's strings, so a mark inside one does not end the call.
        return decide(request, self.settings, {"style": self._chat.style, "marks_in_strings": True})

    def _plan(self, body: Body, decision: Decision) -> Plan:
        options, grammar = self._options(body, decision.settings), _compile(decision)
        functions, schemas = ([], None) if decision.calls is None else as_functions(decision.calls.source)
        questions = self._questions(body, functions)
        instruction = decision.instruction(_written_by_client(questions[0]))
        prompts = [question.tokens(instruction, options.max_tokens) for question in questions]
        if grammar is not None and not compilation_of(grammar).is_for_writing:
            options = dataclasses.replace(options, natural_spelling=False)
        if grammar is not None and needs_a_stop_string(grammar, options.stop):
            options = dataclasses.replace(options, stop_in_match="always")
        thinking = None
        # With neither a constraint nor a budget for it, thinking is text like any other.
        if isinstance(body, ChatBody) and (grammar is not None or decision.thinking_budget is not None):
            thinking = self._chat.thinking(prompts[0], self.model.vocab)
            grammar = grammar if thinking is None else thinking.before(grammar)
        reading = Reading(self._chat.style, schemas, decision.answer is not None, thinking)
        limit = self._thought_limit(decision, reading, prompts[0], options)
        self._check_size(body, len(prompts))
        variants = [options] if body.beams > 1 else [_reseeded(options, i) for i in range(body.n)]
        method = Method(
            grammar,
            options,
            instruction,
            lists_labels=decision.settings.instruction,
            think=decision.think,
            thought_tokens=decision.thought_tokens(room_after(self.model, prompts[0], options)),
            thought_limit=limit,
            reports_fields=body.fields,
        )
        samples = [
            Sample(
                AnsweringJob(self.model, question, method.with_options(variant), prompt=prompt),
                grammar,
                variant,
            )
            for question, prompt in zip(questions, prompts, strict=True)
            for variant in variants
        ]
        return Plan(body, samples, sum(map(len, prompts)), reading, decision)

    def _thought_limit(
        self, decision: Decision, reading: Reading, prompt: list[int], options: Options
    ) -> ThoughtLimit | None:
        if (markers := reading.thought_markers()) is None:
            return None
        vocab, room = self.model.vocab, room_after(self.model, prompt, options)
        deadlines = [decision.thinking_deadline(room, len(marker_tokens(markers.end, vocab)))]
        if decision.thinking_budget is not None:
            deadlines.append(len(marker_tokens(markers.start, vocab)) + decision.thinking_budget)
        deadline = min((each for each in deadlines if each is not None), default=None)
        return None if deadline is None else ThoughtLimit(markers, deadline, vocab)

    def _options(self, body: Body, settings: ServingSettings) -> Options:
        limit = body.max_completion_tokens if isinstance(body, ChatBody) else None
        stop = [body.stop] if isinstance(body.stop, str) else body.stop
        if any(len(text) > _MAX_STOP_LENGTH for text in stop):
            raise ApiError(400, f"a stop string may have at most {_MAX_STOP_LENGTH} characters", param="stop")
        if body.beams == 1 and body.length_penalty != 1:
            raise ApiError(400, "`length_penalty` needs `beams` of 2 or more", param="length_penalty")
        if 1 < body.beams < body.n:
            raise ApiError(400, f"the {body.n} best outputs need `beams` of {body.n} or more", param="n")
        return Options(
            max_tokens=_agreed("max_tokens", body.max_tokens, limit, self.default_max_tokens),
            budget=settings.budget,
            drafts=self._drafts,
            on_violation=settings.on_violation,
            temperature=(1.0 if body.beams == 1 else 0.0) if body.temperature is None else body.temperature,
            top_k=body.top_k if body.top_k > 0 else None,
            seed=body.seed,
            stop=stop,
            # vLLM answers a request whose every valid output holds a stop string, so this server does too.
            stop_in_match="if_needed",
            stream=body.stream,
            trace=body.trace,
            logprobs=body.logprob_count,
            logit_bias={int(token): bias for token, bias in body.logit_bias.items()},
            n_best=body.n if body.beams > 1 else 1,
            **body.model_dump(include=_SAMPLING_FIELDS),
        )

    def _questions(self, body: Body, tools: list[dict[str, Any]]) -> list[Question]:
        context = self.model.max_length
        if isinstance(body, ChatBody):
            if body.reasoning_effort is not None and not self._chat.takes_effort:
                message = "`reasoning_effort` means nothing to this model's chat template; leave it out"
                raise ApiError(400, message, param="reasoning_effort")
            turns, tools = self._chat.turns(body.messages, tools)
            # Each turn takes a token or more, even an empty one. A template may write all else too.
            size = sum(len(text_of(turn)) + self._longest_token for turn in turns)
            given = [
                [turn.get(key) for key in ("tool_calls", "reasoning_content") if key in turn]
                for turn in turns
            ]
            self._check_length(size + len(str([*filter(None, given), body.template_arguments])), "messages")
            encode = partial(self.model.encode_chat, tools=tools or None, **body.template_arguments)
            return [Question(turns, encode, context, chats=True)]
        asks_to_think({"think": body.think}, can_think=False)
        assert isinstance(body, CompletionBody)
        prompts: list[Any] = [body.prompt]
        if isinstance(body.prompt, list) and body.prompt and not isinstance(body.prompt[0], int):
            prompts = list(body.prompt)
        self._check_size(body, len(prompts))
        self._check_length(max(map(len, prompts)), "prompt")
        return [
            Question(each, self.model.encode_text if isinstance(each, str) else list, context)
            for each in prompts
        ]

    def _check_length(self, characters: int, field: str) -> None:
        """Refuses what cannot fit, since tokenizing megabytes takes seconds and gigabytes."""
        context = self.model.max_length
        if context is not None and characters > context * self._longest_token:
            message = f"the prompt is longer than the model's context of {context:,} tokens; shorten it"
            raise ApiError(400, message, param=field, code="context_length_exceeded")

    def _check_size(self, body: Body, prompts: int) -> None:
        if prompts * max(body.n, body.beams) > self.max_batch:
            message = f"prompts times `n` or `beams` may be at most {self.max_batch}, this server's batch"
            raise ApiError(400, message, param="beams" if body.beams > 1 else "n")


@contextmanager
def _as_bad_request() -> Iterator[None]:
    try:
        yield
    except BudgetError as error:
        raise ApiError(400, str(error), param="max_tokens", code="budget_too_small") from None
    except RequestError as error:
        raise ApiError(400, str(error), param=error.field, code="invalid_constraint") from None
    except ValueError as error:
        raise ApiError(400, printable(str(error))) from None
    except RecursionError:
        raise ApiError(400, "the request is nested too deeply") from None


def _written_by_client(question: Question) -> str:
    return written_by_client(question.prompt) if question.chats else question.text


def _compile(decision: Decision) -> Grammar | None:
    for constraint in filter(None, (decision.answer, decision.calls)):
        try:
            constraint.compile(limits=decision.settings.limits)
        except (GrammarError, TypeError) as error:
            raise RequestError(f"`{constraint.field}`: {error}", constraint.field) from None
    return decision.compile()


def _agreed(name: str, one: Any, other: Any, default: Any) -> Any:
    """The value of a setting that a request can give in two fields."""
    if one is not None and other is not None and one != other:
        raise ApiError(400, f"`{name}` is given twice, with different values; give it once", param=name)
    return next((value for value in (one, other) if value is not None), default)


def _reseeded(options: Options, index: int) -> Options:
    return options if options.seed is None else dataclasses.replace(options, seed=options.seed + index)
