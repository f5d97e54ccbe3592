"""What is done about a token that does not fit, and how often. Every host and our own decoder ask here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from maskwright import metrics

if TYPE_CHECKING:
    from maskwright.explain import Violation

OnViolation = Literal["abort", "resample", "backtrack"]
Action = Literal["resample", "recompute", "backtrack", "redo", "drop_draft"]
Cause = Literal["refused_token", "empty_mask", "nan", "stop_string", "validator"]


@dataclass(frozen=True)
class Recovery:
    """One thing that went wrong, and what was done about it."""

    action: Action
    cause: Cause
    position: int
    """The index in the output of the token that was chosen again."""
    token_id: int | None
    """The token that was given up, if there was one."""
    explanation: str


class TokenFault(NamedTuple):
    """Why an output cannot go on as it was sampled."""

    cause: Cause
    explanation: str
    """For the client. It may quote the output, so it is not for a log."""
    violation: Violation | None = None


class GaveUp(Exception):
    """A fault will not be recovered from. The message says why, and ends with the fault's explanation."""

    def __init__(self, fault: TokenFault, outcome: str = "") -> None:
        super().__init__(f"{outcome}: {fault.explanation}" if outcome else fault.explanation)
        self.fault = fault


class Recoveries:
    """The recoveries of one output, within its limits. `count` gets the action of each, for the metrics."""

    def __init__(
        self,
        on_violation: OnViolation,
        max_resamples: int,
        max_rewinds: int,
        count: Callable[[str], None] = metrics.record_recovery,
    ) -> None:
        self.history: list[Recovery] = []
        self.rewinds = 0
        self._on_violation = on_violation
        self._max_resamples = max_resamples
        self._max_rewinds = max_rewinds
        self._count = count
        self._position = -1
        self._resamples = 0

    def abort_if_asked(self, fault: TokenFault) -> None:
        if self._on_violation == "abort":
            raise GaveUp(fault)

    def resample(self, fault: TokenFault, position: int, token: int | None) -> bool:
        """Record that a position is sampled again, or return `False` if it has been too often."""
        self.abort_if_asked(fault)
        self._resamples = self._resamples + 1 if position == self._position else 1
        self._position = position
        if self._resamples <= self._max_resamples:
            self.record("resample", fault, position, token)
        return self._resamples <= self._max_resamples

    def may_rewind(self) -> bool:
        """Count one more rewind, or return `False` if there have been too many."""
        if self.rewinds == self._max_rewinds:
            return False
        self.rewinds, self._position = self.rewinds + 1, -1
        return True

    def record(self, action: Action, fault: TokenFault, position: int, token: int | None) -> None:
        self.history.append(Recovery(action, fault.cause, position, token, fault.explanation))
        self._count(action)


def rule_of(violation: Violation) -> str | None:
    """The innermost rule of a grammar, or a place in a schema such as `#/properties/age/maximum`."""
    if violation.schema_pointer is not None:
        return f"#{violation.schema_pointer}" + (f"/{violation.keyword}" if violation.keyword else "")
    return violation.rule_stack[-1].name if violation.rule_stack else None
