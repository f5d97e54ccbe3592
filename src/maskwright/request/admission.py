"""Admitting a request: its constraint compiles, and its other parameters leave it a valid output."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from maskwright.engine.bitmask import allocate_bitmask
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher, allows_leading_space
from maskwright.errors import BudgetError, GrammarError, LimitError
from maskwright.request.constraint import RequestError
from maskwright.request.policy import Decision
from maskwright.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """What one request asks of its output."""

    grammar: Grammar
    vocab: Vocabulary
    """As wide as the model's logits: see `vocabulary_for_logits`."""
    decision: Decision
    room: int
    """Tokens of output that `max_tokens` and the model's length limit leave."""
    end_ids: Collection[int]
    """Every token on which the host stops."""
    allowed_ids: Sequence[int] | None = None
    bad_words: Sequence[Sequence[int]] = ()
    ignore_eos: bool = False
    drops_leading_space: bool = False
    """The host drops a space from the start of the output's text, wherever `allows_leading_space` holds."""

    def __post_init__(self) -> None:
        # The model has no logits for other ids, and so never samples them. Not every host checks them.
        def is_known(token: int) -> bool:
            return 0 <= token < self.vocab.size

        object.__setattr__(self, "end_ids", frozenset(filter(is_known, self.end_ids)))
        object.__setattr__(self, "bad_words", [word for word in self.bad_words if all(map(is_known, word))])
        if self.allowed_ids is not None:
            object.__setattr__(self, "allowed_ids", list(filter(is_known, self.allowed_ids)))

    def check(self) -> Matcher:
        """A matcher for the whole output, or a `GrammarError` that names what leaves no valid one."""
        if self.ignore_eos:
            message = (
                "`ignore_eos` conflicts with the constraint, which decides where the output ends; drop it"
            )
            raise RequestError(message, "ignore_eos")
        try:
            return self.matcher_from(0)
        except LimitError:
            raise
        except BudgetError as error:
            raise self.too_little_room(error.needed - 1) from None
        except GrammarError:
            # This raises in turn if the fault is the grammar's own, such as a token that the model lacks.
            Matcher(self.grammar, self.vocab)
        restrictions = self._restrictions()
        culprits = [name for name, option in restrictions.items() if not self._has_output(option)]
        raise conflict(culprits or list(restrictions), "no valid output is left")

    def matcher_from(self, position: int) -> Matcher:
        """A matcher for a match that starts after `position` tokens of output."""
        # The host stops at the limit by itself, so the end token needs no room.
        return self.matcher(self.room - position + 1 if self.decision.settings.budget else None, position)

    def matcher(self, max_tokens: int | None, position: int = 0) -> Matcher:
        options = {key: ids for option in self._restrictions().values() for key, ids in option.items()}
        options = {"max_tokens": max_tokens, "eos_token_ids": self.end_ids, **options}
        matcher = Matcher(self.grammar, self.vocab, **options)
        if allows_leading_space(matcher) and (position or not self.drops_leading_space):
            # The space would stay in the text, and make it invalid.
            return Matcher(self.grammar, self.vocab, natural_spelling=False, **options)
        return matcher

    def shortest_output(self) -> int:
        """Tokens that a valid output needs, without the end token."""
        try:
            self.matcher(1)
        except BudgetError as error:
            return error.needed - 1
        return 0

    def thinking_deadline(self, end_length: int) -> int | None:
        """The position from which the marker that ends thinking is forced, if it ever is."""
        shortest = self.shortest_output() if self.decision.settings.budget else 0
        if self.decision.settings.budget and end_length + shortest > self.room:
            raise self.too_little_room(end_length + shortest)
        return self.decision.thinking_deadline(self.room, end_length, shortest)

    def too_little_room(self, needed: int) -> RequestError:
        field = self.decision.settings.host.arguments_field
        return RequestError(
            f"`max_tokens` conflicts with the constraint: the shortest valid output found takes {needed} "
            f"tokens, and there is room for {self.room}; raise `max_tokens` or shorten the prompt, or get a "
            f'cut-off output with `"{field}": {{"maskwright_budget": false}}`',
            "max_tokens",
        )

    def restricted_by(self) -> list[str]:
        """The parameters that take tokens away from the grammar, and so may lead it into a dead end."""
        return list(dict.fromkeys([*self._restrictions(), *(["bad_words"] if self.bad_words else [])]))

    def _restrictions(self) -> dict[str, dict[str, Any]]:
        """For each such parameter that a matcher can follow, its argument."""
        found: dict[str, dict[str, Any]] = {}
        if self.allowed_ids is not None:
            found["allowed_token_ids"] = {"allowed_token_ids": self.allowed_ids}
        if banned := [word[0] for word in self.bad_words if len(word) == 1]:
            found["bad_words"] = {"banned_token_ids": banned}
        if any(self.vocab.tokens[end] for end in self.end_ids):
            found["stop_token_ids"] = {"eos_token_ids": self.end_ids}
        return found

    def _has_output(self, option: dict[str, Any]) -> bool:
        try:
            Matcher(self.grammar, self.vocab, **option)
        except GrammarError:
            return False
        return True


def compute_first_mask(matcher: Matcher) -> None:
    """Have it cached. It is often the slowest mask, and in a server's loop it would stall the whole batch."""
    with suppress(LimitError):  # The loop meets it again, and fails the request there.
        matcher.fill_bitmask(allocate_bitmask(1, matcher.vocab.size))


def conflict(parameters: Sequence[str], outcome: str) -> RequestError:
    names = " and ".join(f"`{name}`" for name in parameters) or "the model's vocabulary"
    message = f"the constraint conflicts with {names}: {outcome}; loosen one or the other"
    return RequestError(message, parameters[0] if parameters else "structured_outputs")
