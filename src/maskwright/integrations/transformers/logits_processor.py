"""A logits processor for transformers' own `model.generate()`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
import transformers

from maskwright.engine.bitmask import apply_bitmask
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.integrations.processors import OutputPosition, OutputTracker, as_vocabulary

# Finite even in float16, and so low that a beam which needs it loses to any other.
_LAST_RESORT_SCORE = -1e4


class LogitsProcessor(transformers.LogitsProcessor):
    """Masks each row by the tokens in it, so beams may change places and drafts may be taken back.

    `vocab` is a `Vocabulary` or a tokenizer. `max_new_tokens` asks for a token budget: give it the value that
    `generate()` gets, and every output is closed within it. `eos_token_ids` are end tokens beside the
    vocabulary's.

    A refused token ends its row and raises nothing, because beam search fills its unused beams with such
    tokens, and a draft may hold them.
    """

    def __init__(
        self,
        grammar: Grammar,
        vocab: Any,
        *,
        max_new_tokens: int | None = None,
        eos_token_ids: Iterable[int] = (),
    ) -> None:
        vocab = as_vocabulary(vocab)
        self._start = Matcher(grammar, vocab, max_tokens=max_new_tokens, eos_token_ids=eos_token_ids)
        self.reset()

    def reset(self) -> None:
        """Take the next call's tokens as prompts, even if they continue the last output."""
        self._prompts: Any = None
        self._tracker = OutputTracker(self._start)

    @property
    def closed_by_budget(self) -> bool:
        """Whether the budget narrowed a mask in the last `generate()`, for any row, beam or draft."""
        return self._tracker.closed_by_budget

    def closed_by_budget_in(self, sequences: Any) -> list[bool]:
        """`Matcher.closed_by_budget` for each row that the last `generate()` returned, prompt included."""
        if self._prompts is None:
            raise ValueError("the processor has not been called; pass it to generate() first")
        return [self._tracker.was_closed(row[self._prompts.shape[1] :].tolist()) for row in sequences]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        positions = self._follow(input_ids) or self._begin(input_ids)
        last_resort = torch.full_like(scores, _LAST_RESORT_SCORE)
        apply_bitmask(last_resort, self._tracker.bitmask(positions))
        usable = last_resort.isfinite() & (scores > -torch.inf)
        # Where other processors left no allowed token, generate() would pick a refused one or crash.
        return torch.where(usable.any(-1, keepdim=True), scores.masked_fill(~usable, -torch.inf), last_resort)

    def _begin(self, prompts: Any) -> list[OutputPosition]:
        self.reset()
        self._prompts = prompts.clone()
        return [self._tracker.begin(output) for output in self._outputs(prompts)]

    def _follow(self, input_ids: Any) -> list[OutputPosition] | None:
        """`None` if the rows are the prompts of a new `generate()`."""
        if not self._continues_the_prompts(input_ids):
            return None
        positions = list(filter(None, map(self._tracker.follow, self._outputs(input_ids))))
        return positions if len(positions) == len(input_ids) else None

    def _continues_the_prompts(self, input_ids: Any) -> bool:
        """Prompts are long, so they are compared on their device, and the tracker sees only the outputs."""
        if self._prompts is None or input_ids.shape[1] <= self._prompts.shape[1]:
            return False
        known, prompts = self._prompts.to(input_ids), input_ids[:, : self._prompts.shape[1]]
        return torch.equal(prompts, known) or all((known == prompt).all(-1).any() for prompt in prompts)

    def _outputs(self, input_ids: Any) -> Any:
        return input_ids[:, self._prompts.shape[1] :].cpu().numpy()
