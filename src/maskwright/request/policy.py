"""Decides how a request is served. A rule that is written here reaches every host."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from maskwright.cache.compilation import Compilation
from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError
from maskwright.frontends.instructions import field_names
from maskwright.instruction import instruction_if
from maskwright.limits import Work
from maskwright.request.constraint import Constraint
from maskwright.request.fields import Request
from maskwright.request.options import under_defaults
from maskwright.request.prompts import names_fields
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
    think: bool = False
    """The model first replies freely, and is then asked for its answer."""

    def compile(self) -> Grammar | None:
        """The grammar of the whole output, or a `GrammarError`."""
        parts = [each.compile(limits=self.settings.limits) for each in (self.answer, self.calls) if each]
        return Grammar.any_of(*parts) if len(parts) > 1 else next(iter(parts), None)

    def instruction(self, prompt: str = "") -> str:
        """What to add to a prompt with this text, or `""`. It compiles nothing.

        Tools get none, since the chat template describes them. Nor does a constraint that cannot be read,
        which admission reports.
        """
        wanted = self.settings.instruction
        if self.answer is None or wanted is False:
            return ""
        try:
            answer = self.answer.read(self.settings.limits)
            return "" if wanted is None and _is_described(answer, prompt) else instruction_if(wanted, answer)
        except (GrammarError, TypeError):
            return ""

    def thought_tokens(self, room: int | None) -> int | None:
        """Where a thought that `think` asked for is ended. Without a limit, one that fills the room fails."""
        limits = [self.thinking_budget, room and self.thinking_deadline(room, 0)]
        limit = min((each for each in limits if each is not None), default=None)
        return None if limit is None else max(limit, 1)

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


def _is_described(answer: Compilation, prompt: str) -> bool:
    recipe = answer.recipe
    if schema := recipe.front_end.whole_schema(recipe.source, recipe.options):
        return names_fields(
            prompt, field_names(schema.schema, recipe.options.get("documents"), Work(answer.limits))
        )
    return isinstance(recipe.source, str) and recipe.source.strip() in prompt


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
        request.think,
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
