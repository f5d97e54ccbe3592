"""A logits processor for mlx-lm."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import mlx.core as mx
import numpy as np

from maskwright.engine.bitmask import apply_bitmask
from maskwright.engine.matcher import Matcher
from maskwright.errors import BudgetWarning
from maskwright.integrations.processors import (
    CLOSED_BY_BUDGET,
    OutputTracker,
    as_vocabulary,
    grammar_for_writing,
)

__all__ = ["LogitsProcessor"]

# mlx-lm never says that a sequence is over, so old positions must be forgotten. Every sequence under way was
# seen within the last step, and no step has nearly this many.
_REMEMBERED_POSITIONS = 16_384


class LogitsProcessor:
    """Put it last in `logits_processors`. One processor can serve a whole batch, and later calls.

    `constraint` is a `Grammar`, a JSON Schema, a pydantic class or a list of choices. `vocab` is a
    `Vocabulary`, or mlx-lm's tokenizer. `max_tokens` asks for a token budget: give it the value that mlx-lm
    gets, and every output is closed within it. `eos_token_ids` are end tokens beside the vocabulary's.
    """

    def __init__(
        self, constraint: Any, vocab: Any, *, max_tokens: int | None = None, eos_token_ids: Iterable[int] = ()
    ) -> None:
        grammar, vocab = grammar_for_writing(constraint), as_vocabulary(vocab)
        self._start = Matcher(grammar, vocab, max_tokens=max_tokens, eos_token_ids=eos_token_ids)
        self.reset()

    def reset(self) -> None:
        """Forget all sequences, and clear `closed_by_budget`."""
        self._tracker = OutputTracker(self._start, _REMEMBERED_POSITIONS)

    @property
    def closed_by_budget(self) -> bool:
        """Whether the budget has narrowed a mask since the last `reset()`, for any sequence or draft."""
        return self._tracker.closed_by_budget

    def closed_by_budget_in(self, outputs: Iterable[Iterable[int]]) -> list[bool]:
        """`Matcher.closed_by_budget` for each output, given as its token ids without the prompt."""
        return [self._tracker.was_closed(output) for output in outputs]

    def __call__(self, tokens: Any, logits: Any) -> Any:
        # Reading the tokens waits for the device, which can then go on to the logits while the mask is made.
        mx.async_eval(logits)
        ids = np.array(tokens)
        position = self._tracker.follow(ids)
        # mlx-lm works a step ahead, so it calls again after an end token. Any other token is a new turn's.
        if position is None or (position.matcher.is_finished and ids[-1] not in self._start.eos_token_ids):
            position = self._tracker.begin(ids)
        position.raise_if_refused()
        masked = mx.array(logits)
        apply_bitmask(masked, self._tracker.bitmask([position]))
        if position.is_narrowed and not position.matcher.closed_by_budget:
            warnings.warn(BudgetWarning(CLOSED_BY_BUDGET), stacklevel=2)
        return masked
