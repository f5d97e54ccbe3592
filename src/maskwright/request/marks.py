"""How a reply says that a budget shortened it. The marks stand in a choice's `stop_reason`.

An output is *closed* when the token budget made it end validly before the model would have. One that merely
ran into `max_tokens` is *cut off*, and has no mark beside its finish reason.
"""

from __future__ import annotations

import logging

from maskwright import metrics
from maskwright.errors import printable
from maskwright.request.policy import Decision

CLOSED_BY_BUDGET = "closed_by_budget"
"""The output is valid, but may not be what the model meant. Its finish reason is `length`."""
THINKING_ENDED_EARLY = "thinking_ended_early"
"""A thinking budget ended the thought. The answer after it is whole, and keeps its finish reason."""

_CLOSURES = metrics.Metric(
    "maskwright_budget_closures_total",
    "counter",
    "Outputs that are valid, but were closed early by max_tokens.",
)


def mark_for(decision: Decision, *, is_closed: bool, thinking_ended_early: bool) -> str | None:
    """The mark of a valid output. A thought that the token budget ended counts as closing the output."""
    settings = decision.settings
    has_own_limit = decision.thinking_budget is not None or settings.answer_room is not None
    if settings.budget and (is_closed or (thinking_ended_early and not has_own_limit)):
        return CLOSED_BY_BUDGET
    return THINKING_ENDED_EARLY if thinking_ended_early else None


def report_closure(logger: logging.Logger, request_id: str) -> None:
    """Call it in the process that serves the metrics."""
    _CLOSURES.add()
    logger.warning("Request %s was closed early by max_tokens", printable(request_id))
