"""Drafts inside a host's scheduler: what to propose for a batch, and how much of it is worth verifying."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from maskwright.engine.drafts import Draft, DraftContext, draft_batch
from maskwright.request.admission import Requirements
from maskwright.request.progress import Progress

DEFAULT_DRAFTS = 8
# The device stands idle while a batch is drafted, and in a larger batch a draft's row is no longer cheap.
MAX_BATCH = 64
NO_DRAFT = Draft([], [])


class StepCost(NamedTuple):
    """A step takes one pass over the weights, and as long again for each `rows_per_pass` tokens in it."""

    rows_per_pass: int

    @classmethod
    def on(cls, device_type: str) -> StepCost:
        """A CPU's figure is measured. Any other device gets an estimate, from an H100's FLOPs per byte."""
        return cls(8 if device_type == "cpu" else 200)

    def of(self, rows: int) -> float:
        """In passes over the weights."""
        return 1 + rows / self.rows_per_pass

    def min_confidence(self, batch: int) -> float:
        """A less likely draft costs more as a row of this step than its token would cost in a later one."""
        return batch / (batch + self.rows_per_pass)

    def speedup(self, batch: int, expected: float, rows: int) -> float:
        """Of a step with `rows` drafts, `expected` of which will be accepted, over one with none."""
        return (1 + expected / batch) * self.of(batch) / self.of(batch + rows)


class Answer(NamedTuple):
    """A request whose match is under way. Its matcher has taken all of `output` that follows reasoning."""

    progress: Progress
    requirements: Requirements
    prompt: Sequence[int]
    output: Sequence[int]


class Drafter:
    """One scheduler's drafter. It raises nothing: a request on which it fails goes on without drafts."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._contexts: weakref.WeakKeyDictionary[Progress, DraftContext | None] = weakref.WeakKeyDictionary()
        self._last_batch: list[Answer] = []

    def draft(self, batch: Sequence[Answer | None], max_tokens: int, min_confidence: float) -> list[Draft]:
        """A draft for each request. `None` stands for one that has no constraint, or is still reasoning."""
        drafts = [NO_DRAFT] * len(batch)
        if len(batch) > MAX_BATCH or not max_tokens:
            return drafts
        # A step after its end, an output still shows how the model closes one.
        self._draft([each for each in self._last_batch if each.progress.matcher.is_finished], 0, 1)
        answers = {index: answer for index, answer in enumerate(batch) if answer and self._may_draft(answer)}
        self._last_batch = list(answers.values())
        for index, draft in zip(
            answers, self._draft(self._last_batch, max_tokens, min_confidence), strict=True
        ):
            drafts[index] = draft
        return drafts

    def _may_draft(self, answer: Answer) -> bool:
        return answer.progress.failure is None and self._contexts.get(answer.progress, True) is not None

    def _draft(self, answers: list[Answer], max_tokens: int, min_confidence: float) -> list[Draft]:
        if not answers:
            return []
        try:
            matchers = [answer.progress.matcher for answer in answers]
            drafts = draft_batch(matchers, list(map(self._context, answers)), max_tokens, min_confidence)
            return [_of_use(draft, answer) for draft, answer in zip(drafts, answers, strict=True)]
        except Exception:
            if len(answers) > 1:
                # One at a time, to learn whose fault it is.
                return [self._draft([answer], max_tokens, min_confidence)[0] for answer in answers]
            self._logger.exception("Maskwright failed to draft for a request, which goes on without drafts")
            self._contexts[answers[0].progress] = None
            return [NO_DRAFT]

    def _context(self, answer: Answer) -> DraftContext:
        if (context := self._contexts.get(answer.progress)) is None:
            context = self._contexts[answer.progress] = DraftContext(answer.requirements.vocab, answer.prompt)
            context.extend(answer.output[: len(answer.output) - answer.progress.matcher.num_steps])
        return context


def _of_use(draft: Draft, answer: Answer) -> Draft:
    """A step yields a token after its last draft, so the last token that there is room for needs no row."""
    requirements = answer.requirements
    tokens = draft.tokens[: max(0, requirements.room - len(answer.output) - 1)]
    if not all(0 <= token < requirements.vocab.size for token in tokens):
        raise ValueError("a draft holds a token that the model has no embedding for")
    return Draft(tokens, draft.confidences[: len(tokens)])
