"""Decides how a request is served. A rule that is written here reaches every host."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from maskwright.engine.grammar import Grammar
from maskwright.instruction import instruction_if
from maskwright.request.constraint import Constraint
from maskwright.request.fields import Request
from maskwright.request.options import under_defaults
from maskwright.request.settings import ServingSettings

_MOST_ANSWER_ROOM_BY_DEFAULT = 4096


@dataclasses.dataclass(frozen=True)
class Decision:
    """How one request is served. It is plain data, and deciding compiles nothing."""

    settings: ServingSettings
    """The server's, with the values that hold for this request."""
    thinking_budget: int | None = None
    answer: Constraint | None = None
    calls: Constraint | None = None

    def compile(self) -> Grammar | None:
        """The grammar of the whole output, or a `GrammarError`."""
        parts = [each.compile(limits=self.settings.limits) for each in (self.answer, self.calls) if each]
        return Grammar.any_of(*parts) if len(parts) > 1 else next(iter(parts), None)

    def instruction(self) -> str:
        """What to add to the prompt, or `""`. Tools get none, since the chat template describes them."""
        if self.answer is None or self.settings.instruction is False:
            return ""
        return instruction_if(self.settings.instruction, self.answer.compile(limits=self.settings.limits))

    def for_prefill(self) -> Decision:
        """For an instance that only reads the prompt. Its `max_tokens` says nothing of the answer."""
        return self._with(budget=False, answer_room=None)

    def without_recovery(self) -> Decision:
        """For a host that cannot take a sampled token back."""
        return self._with(on_violation="abort")

    def thinking_deadline(self, room: int, end_length: int, shortest_answer: int = 0) -> int | None:
        """The position in an output of `room` tokens at which thinking must end to leave the answer room.

        It is `None`, and the model thinks for as long as it likes, unless a budget or `answer_room` asks.
        """
        budget, kept = self.settings.budget, self.settings.answer_room
        if not (budget or kept):
            return None
        if kept is None:
            # A client that gives a thinking budget has made this choice itself.
            kept = min(room // 2, _MOST_ANSWER_ROOM_BY_DEFAULT) if self.thinking_budget is None else 0
        return max(room - max(kept, shortest_answer) - end_length, 0)

    def _with(self, **settings: Any) -> Decision:
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **settings))


def decide(
    request: Request, settings: ServingSettings, host_options: Mapping[str, Any] | None = None
) -> Decision:
    """The request's choices win over our settings, and those over the host's own options for schemas."""
    # A program acts on a tool call unread, so a server's `budget` alone must not make up its arguments.
    budget = settings.close_tool_calls if request.may_call_tools else settings.budget
    options = {"for_writing": True, **under_defaults(settings.options, host_options or {})}
    answer, calls = request.constraint, request.tools
    if answer and calls:
        # If calls stayed optional, the model could avoid the answer's constraint by writing free text.
        calls = calls.required()
    return Decision(
        dataclasses.replace(settings, **{"budget": budget, **request.overrides}),
        request.thinking_budget,
        answer and answer.with_options(options),
        calls and calls.with_options(options),
    )


ROOM_FOR_ANSWER = 256
"""Tokens of context that an instruction never takes from an answer that may need them."""


def leaves_room(plain: int, instructed: int, context: int | None, max_tokens: int | None) -> bool:
    """Whether a prompt of `plain` tokens may grow to `instructed`.

    `max_tokens` is often a generous default, or all that is left. The instruction may then take up to half of
    the room, as long as a fair answer still fits.
    """
    if context is None:
        return True
    needed = max(ROOM_FOR_ANSWER, instructed - plain)
    return context - instructed >= min(needed, max_tokens or needed)
