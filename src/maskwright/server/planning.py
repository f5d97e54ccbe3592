"""Turns a request's body into work for the decoder. It tokenizes and compiles, so it runs in a thread."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from maskwright.cache.compilation import compilation_of
from maskwright.decoding import Options
from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError, printable
from maskwright.instruction import instruction_if, with_instruction
from maskwright.limits import DEFAULT_LIMITS, Limits
from maskwright.server import bodies
from maskwright.server.bodies import Body, ChatBody, CompletionBody
from maskwright.server.chat import ChatFormat, Reading, Thinking, as_functions
from maskwright.server.engine import Sample
from maskwright.server.errors import ApiError
from maskwright.server.needed_stops import needs_a_stop_string
from maskwright.serving.constraints import Constraint, RequestError, find_constraints, select_constraint
from maskwright.serving.instructing import leaves_room
from maskwright.serving.thinking import answer_room

if TYPE_CHECKING:
    from maskwright.integrations.llama_cpp import LlamaCppModel
    from maskwright.integrations.transformers import TransformersModel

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


class _Constrained(NamedTuple):
    grammar: Grammar | None = None
    answer: Grammar | None = None
    """The grammar of an answer without calls."""
    tools: Constraint | None = None


@dataclasses.dataclass(frozen=True)
class Writing:
    """How the server has its model write, where a request does not say."""

    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Those of a schema, `for_writing` among them."""
    instruction: bool | None = None
    close_tool_calls: bool = False
    hermes_tools: bool = False


@dataclasses.dataclass(frozen=True)
class Planner:
    model: TransformersModel | LlamaCppModel
    name: str
    max_batch: int
    default_max_tokens: int
    default_on_violation: str
    writing: Writing
    limits: Limits = DEFAULT_LIMITS

    def __post_init__(self) -> None:
        self._chat.warn_if_unknown()

    def plan(self, shape: type[Body], raw: bytes) -> Plan:
        body = bodies.validate(shape, bodies.parse_json(raw))
        if body.model not in (None, self.name):
            message = f"this server has only the model {self.name!r}"
            raise ApiError(404, message, param="model", code="model_not_found")
        try:
            options = self._options(body)
            # A schema's bounds mean what their digits say, which a float may not hold.
            grammar, answer, tools = self._grammar(body, bodies.parse_json(raw, Decimal))
            functions, schemas = ([], None) if tools is None else as_functions(tools.source)
            prompts = self._prompts(body, functions, self._instruction(body, answer), options.max_tokens)
            if grammar is not None and not compilation_of(grammar).is_for_writing:
                options = dataclasses.replace(options, natural_spelling=False)
            if grammar is not None and needs_a_stop_string(grammar, options.stop):
                options = dataclasses.replace(options, stop_in_match="always")
            thinking = None
            if isinstance(body, ChatBody):
                grammar, thinking = self._with_thinking(body, grammar, prompts[0], options)
            self._check_size(body, len(prompts))
            variants = [options] if body.beams > 1 else [_reseeded(options, i) for i in range(body.n)]
        except RequestError as error:
            raise ApiError(400, str(error), param=error.field, code="invalid_constraint") from None
        except ValueError as error:
            raise ApiError(400, printable(str(error))) from None
        except RecursionError:
            raise ApiError(400, "the request is nested too deeply") from None
        samples = [Sample(prompt, grammar, variant) for prompt in prompts for variant in variants]
        reading = Reading(self._chat.style, schemas, answer is not None, thinking)
        return Plan(body, samples, sum(map(len, prompts)), reading)

    @cached_property
    def _chat(self) -> ChatFormat:
        return ChatFormat(self.model.chat_template, always_hermes=self.writing.hermes_tools)

    def _with_thinking(
        self, body: ChatBody, grammar: Grammar | None, prompt: list[int], options: Options
    ) -> tuple[Grammar | None, Thinking | None]:
        """With neither a constraint nor a budget for it, thinking is text like any other."""
        thinking, most = self._chat.thinking(prompt, self.model.vocab), body.thinking_token_budget
        if thinking is None or (grammar is None and most is None):
            return grammar, None
        room = options.max_tokens or self.default_max_tokens
        if self.model.max_length is not None:
            room = max(min(room, self.model.max_length - len(prompt)), 0)
        most = room - answer_room(room, None) if most is None else min(most, room)
        return thinking.before(grammar, most), thinking

    def _options(self, body: Body) -> Options:
        extra = body.vllm_xargs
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
            budget=_agreed("budget", body.budget, extra.maskwright_budget, self.writing.close_tool_calls),
            on_violation=_agreed(
                "on_violation", body.on_violation, extra.maskwright_on_violation, self.default_on_violation
            ),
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

    def _grammar(self, body: Body, data: dict[str, Any]) -> _Constrained:
        constraints = find_constraints(data)
        if any(each.offers_tools and each.is_binding for each in constraints):
            # As at OpenAI, a format is for text, and a reply that must be a call has none.
            constraints = [each for each in constraints if not _is_format_for_text(each)]
        chosen = select_constraint(constraints)
        if body.guided_whitespace_pattern is not None and not (
            chosen and not chosen.offers_tools and "whitespace_pattern" in chosen.options
        ):
            field = "guided_whitespace_pattern"
            raise RequestError(f"`{field}` has no JSON constraint to apply to; leave it out", field)
        if chosen is None:
            return _Constrained()
        tools = constraints[-1]
        if not tools.offers_tools:
            answer = self._compile(chosen)
            return _Constrained(answer, answer)
        if chosen is tools:
            return _Constrained(self._compile(tools), tools=tools)
        if not chosen.is_json:
            raise RequestError(
                f"`tools` can be offered beside JSON output, but not `{chosen.field}`", "tools"
            )
        required = dataclasses.replace(tools, options={**tools.options, "tool_choice": "required"})
        answer = self._compile(chosen)
        return _Constrained(answer | self._compile(required), answer, tools)

    def _compile(self, constraint: Constraint) -> Grammar:
        if constraint.offers_tools:
            # Our reader follows JSON's strings, so a mark inside one does not end the call.
            ours = {"style": self._chat.style, "marks_in_strings": True}
            constraint = dataclasses.replace(constraint, options={**constraint.options, **ours})
        try:
            return constraint.for_server(self.writing.options).compile(limits=self.limits)
        except (GrammarError, TypeError) as error:
            message = f"`{constraint.field}`: {error}"
            raise ApiError(400, message, param=constraint.field, code="invalid_constraint") from None

    def _instruction(self, body: Body, answer: Grammar | None) -> str:
        other = body.vllm_xargs.maskwright_instruction
        is_wanted = _agreed("instruction", body.instruction, other, self.writing.instruction)
        return instruction_if(is_wanted, answer)

    def _prompts(
        self, body: Body, tools: list[dict[str, Any]], instruction: str, max_tokens: int | None
    ) -> list[list[int]]:
        def encoded(prompt: Any, encode: Callable[[Any], list[int]]) -> list[int]:
            plain = encode(prompt)
            longer = encode(with_instruction(prompt, instruction)) if instruction else plain
            return (
                longer if leaves_room(len(plain), len(longer), self.model.max_length, max_tokens) else plain
            )

        if isinstance(body, ChatBody):
            if body.reasoning_effort is not None and not self._chat.takes_effort:
                message = "`reasoning_effort` means nothing to this model's chat template; leave it out"
                raise ApiError(400, message, param="reasoning_effort")
            turns, tools = self._chat.turns(body.messages, tools)
            # Each turn takes a token or more, even an empty one. A template may write all else too.
            size = sum(len(turn["content"]) + self._longest_token for turn in turns)
            given = [
                [turn.get(key) for key in ("tool_calls", "reasoning_content") if key in turn]
                for turn in turns
            ]
            self._check_length(size + len(str([*filter(None, given), body.template_arguments])), "messages")
            return [
                encoded(
                    turns, partial(self.model.encode_chat, tools=tools or None, **body.template_arguments)
                )
            ]
        assert isinstance(body, CompletionBody)
        prompts: list[Any] = [body.prompt]
        if isinstance(body.prompt, list) and body.prompt and not isinstance(body.prompt[0], int):
            prompts = list(body.prompt)
        self._check_size(body, len(prompts))
        self._check_length(max(map(len, prompts)), "prompt")
        return [encoded(each, self.model.encode_text) if isinstance(each, str) else each for each in prompts]

    def _check_length(self, characters: int, field: str) -> None:
        """Refuses what cannot fit, since tokenizing megabytes takes seconds and gigabytes."""
        context = self.model.max_length
        if context is not None and characters > context * self._longest_token:
            message = f"the prompt is longer than the model's context of {context:,} tokens; shorten it"
            raise ApiError(400, message, param=field, code="context_length_exceeded")

    @cached_property
    def _longest_token(self) -> int:
        return max(len(token or b"") for token in self.model.vocab.tokens)

    def _check_size(self, body: Body, prompts: int) -> None:
        if prompts * max(body.n, body.beams) > self.max_batch:
            message = f"prompts times `n` or `beams` may be at most {self.max_batch}, this server's batch"
            raise ApiError(400, message, param="beams" if body.beams > 1 else "n")


def _is_format_for_text(constraint: Constraint) -> bool:
    return constraint.is_json and constraint.field.startswith(("response_format", "text.format"))


def _agreed(name: str, one: Any, other: Any, default: Any) -> Any:
    """The value of a setting that a request can spell in two ways."""
    if one is not None and other is not None and one != other:
        raise ApiError(400, f"`{name}` is given twice, with different values; give it once", param=name)
    return next((value for value in (one, other) if value is not None), default)


def _reseeded(options: Options, index: int) -> Options:
    return options if options.seed is None else dataclasses.replace(options, seed=options.seed + index)
