"""Drafts for speculative decoding, made from the grammar, the prompt and the model's habits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from maskwright import _core
from maskwright._core import DraftMemory as DraftMemory
from maskwright.vocabulary.vocabulary import Vocabulary, native_of

_memories: WeakKeyDictionary[Vocabulary, DraftMemory] = WeakKeyDictionary()


class Draft(NamedTuple):
    tokens: list[int]
    confidences: list[float]
    """For each token, the estimated chance that the model accepts it and all those before it."""


class DraftContext(_core.DraftContext):
    """What the drafts of one output may copy from, and how far they have followed that output.

    What they learn of the model's layout and key order goes to `memory`. By default all the contexts of a
    vocabulary share one. Values are never remembered there.
    """

    def __init__(
        self, vocab: Vocabulary, prompt: Iterable[int] = (), *, memory: DraftMemory | None = None
    ) -> None:
        if not isinstance(vocab, Vocabulary):
            raise TypeError(f"expected a Vocabulary, not {type(vocab).__name__}")
        if isinstance(prompt, str | bytes):
            raise TypeError("the prompt must be token ids; use vocab.encode(text)")
        if memory is None:
            memory = _memories.get(vocab) or _memories.setdefault(vocab, DraftMemory())
        super().__init__(native_of(vocab), prompt, memory)


def draft_batch(
    matchers: Sequence[_core.Matcher | None],
    contexts: Sequence[DraftContext | None],
    max_tokens: int = 8,
    min_confidence: float = 0.0,
) -> list[Draft]:
    """`Matcher.draft` for each matcher and its context, on all cores. `None` gets an empty draft."""
    return [Draft(*draft) for draft in _core.draft(matchers, contexts, max_tokens, min_confidence)]
