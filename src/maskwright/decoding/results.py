"""What a request ends with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from maskwright.explain import Violation

Action = Literal["resample", "recompute", "backtrack", "redo", "drop_draft"]
Cause = Literal["refused_token", "empty_mask", "nan", "stop_string", "validator"]
FinishReason = Literal["stop", "budget", "length", "cancelled"]


@dataclass(frozen=True)
class Recovery:
    """One thing that went wrong, and what the decoder did about it."""

    action: Action
    cause: Cause
    position: int
    """The index in the output of the token that was chosen again."""
    token_id: int | None
    """The token that was given up, if there was one."""
    explanation: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """One output. It matches the constraint if `finish_reason` is `stop` or `budget`."""

    text: str
    token_ids: tuple[int, ...]
    """The output's tokens, with the end token or those that spell a stop string."""
    finish_reason: FinishReason
    recoveries: tuple[Recovery, ...]
    prompt_tokens: int
    forced_tokens: int
    """How many of `token_ids` were taken without asking the model."""
    forward_passes: int
    score: float | None = None
    """In beam search, the log probability divided by `completion_tokens ** length_penalty`."""

    @property
    def completion_tokens(self) -> int:
        return len(self.token_ids)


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
