"""What a request ends with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from maskwright.errors import printable
from maskwright.request.recovery import Recovery

if TYPE_CHECKING:
    from maskwright.explain import Violation

FinishReason = Literal["stop", "budget", "length", "cancelled"]
_Value = TypeVar("_Value")


@dataclass(frozen=True, kw_only=True)
class TraceStep:
    """One token of an output, beside the model's first choice. Probabilities are the model's own."""

    token_id: int
    text: str
    """The characters that the token completes, or a special token's name."""
    probability: float
    wanted_id: int
    wanted: str
    wanted_probability: float
    kept: float
    """The probability of all the tokens that the mask allowed."""
    overridden: bool
    """The mask left out the first choice. The fields below then say why."""
    reason: str | None = None
    """That of a `Violation`, or `spelling`."""
    explanation: str | None = None
    rule: str | None = None
    """The innermost rule of a grammar, or a place in a schema such as `#/properties/age/maximum`."""


@dataclass(frozen=True)
class Logprob:
    """A token's bytes, and its log probability among the tokens that the mask allowed."""

    data: bytes
    logprob: float
    top: tuple[Logprob, ...] = ()
    """The likeliest tokens at its place, best first."""


@dataclass(frozen=True)
class FieldReport:
    """What is known of one value of an answer."""

    probability: float
    """That the model gives to this very value."""
    overrode: bool | None
    """The model's first choice was another value, which the constraint refused. `None` if it is not known."""
    span: tuple[int, int] | None
    """Where the value stands in the user's text, as the bounds of a slice, if it does."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One output. It matches the constraint if `finish_reason` is `stop` or `budget`."""

    text: str
    token_ids: tuple[int, ...]
    """As the model wrote them, with the end token or those of a stop string. A server sends none."""
    remote_tokens: int = 0
    """How many tokens a server counted in the output."""
    finish_reason: FinishReason
    recoveries: tuple[Recovery, ...]
    prompt_tokens: int
    forced_tokens: int
    """How many of `token_ids` were taken without asking the model."""
    forward_passes: int
    score: float | None = None
    """In beam search, the log probability divided by `completion_tokens ** length_penalty`."""
    cut_pointer: str | None = None
    """The JSON Pointer of the first value in which the budget overrode the model, if it did so in JSON."""
    thinking_ended_early: bool = False
    """A budget or a limit on thinking ended the thought."""
    thought: str | None = None
    """The model's free reply, if the answer was written after one."""
    thinking_tokens: int = 0
    """All that the model wrote besides `token_ids`: the thought, and any answer that was dropped."""
    fields: Mapping[str, FieldReport] | None = None
    """For each JSON Pointer of a finished answer. Text that is not JSON has only `""`."""
    labels: Mapping[str, float] | None = None
    """The probability of each of a list of choices, if they were scored whole."""
    trace: tuple[TraceStep, ...] | None = None
    logprobs: tuple[Logprob, ...] | None = None
    """For each token of `text`, so not for the end token or a stop string's."""

    @property
    def answer_tokens(self) -> int:
        return len(self.token_ids) + self.remote_tokens

    @property
    def completion_tokens(self) -> int:
        return self.answer_tokens + self.thinking_tokens


@dataclass(frozen=True)
class Answer(Generic[_Value]):
    """What became of one prompt: a `value`, or else an `error`."""

    value: _Value | None
    error: Exception | None
    result: Result | None
    """The decoder's own account, if it reached an output."""

    @property
    def cut(self) -> bool:
        """`max_tokens` ended the output before the model would have."""
        return self.result is not None and self.result.finish_reason in ("budget", "length")

    @property
    def thought(self) -> str | None:
        return None if self.result is None else self.result.thought

    @property
    def fields(self) -> Mapping[str, FieldReport]:
        """What is known of each value, by its JSON Pointer. It is empty if there is an `error`."""
        return self.result.fields or {} if self.result and self.error is None else {}

    @property
    def trace(self) -> tuple[TraceStep, ...] | None:
        return None if self.result is None else self.result.trace


def describe_cut(result: Result) -> str:
    """For a result whose `finish_reason` is `budget` or `length`. The caller adds what to do about it."""
    if result.finish_reason == "length" and not result.answer_tokens:
        return f"the thought was cut off after {result.completion_tokens} tokens"
    if result.finish_reason == "length":
        return f"the output was cut off after {result.completion_tokens} tokens"
    pointer = result.cut_pointer
    place = "" if pointer is None else f" from `{printable(pointer)}` on" if pointer else " at its top level"
    return f"the output was closed early: it is valid, but not what the model meant{place}"


class GenerationError(RuntimeError):
    """No valid output was reached. `text` is the output as far as it got."""

    def __init__(
        self,
        explanation: str,
        text: str = "",
        recoveries: tuple[Recovery, ...] = (),
        violation: Violation | None = None,
    ) -> None:
        super().__init__(explanation)
        self.explanation = explanation
        self.text = text
        self.recoveries = recoveries
        self.violation = violation
