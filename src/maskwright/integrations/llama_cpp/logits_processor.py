"""A logits processor for llama-cpp-python's own `Llama`.

llama.cpp calls a processor from C, which swallows any exception and goes on sampling without it. So on a
failure this one leaves only the end tokens, and keeps the exception for the end of its `with` block.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from maskwright.engine.bitmask import apply_bitmask
from maskwright.engine.matcher import Matcher
from maskwright.errors import BudgetWarning
from maskwright.integrations.processors import (
    CLOSED_BY_BUDGET,
    OutputPosition,
    OutputTracker,
    grammar_for_writing,
)
from maskwright.vocabulary import Vocabulary
from maskwright.vocabulary.vocabulary import adds_leading_space

_Tokens = NDArray[np.intc]
_Scores = NDArray[np.float32]
_vocabularies: WeakKeyDictionary[Any, Vocabulary] = WeakKeyDictionary()


def vocabulary_of(llama: Any) -> Vocabulary:
    """One for each model, since reading it takes up to a second, and it holds the cache of masks."""
    if llama not in _vocabularies:
        _vocabularies[llama] = Vocabulary.from_tokenizer(llama)
    return _vocabularies[llama]


class LogitsProcessor:
    """Pass it as `logits_processor`, inside a `with` block, which raises whatever went wrong in it.

    `constraint` is a `Grammar`, a JSON Schema, a pydantic class or a list of choices. `max_tokens` asks for a
    token budget: give it the value that the completion gets, and the output is closed within it.
    """

    def __init__(self, constraint: Any, llama: Any, *, max_tokens: int | None = None) -> None:
        self._grammar = grammar_for_writing(constraint)
        self._llama = llama
        self._vocab = vocabulary_of(llama)
        # To llama-cpp-python, 0 and -1 mean no limit.
        self._max_tokens = max_tokens if max_tokens and max_tokens > 0 else None
        # Made here, where a constraint that cannot be met is still an ordinary exception.
        self._tracker = self._new_tracker(self._max_tokens)
        self._error: BaseException | None = None
        # The tokens of the prompt and the output so far; `None` before the first call.
        self._length: int | None = None
        self._closed_any = False

    @property
    def closed_by_budget(self) -> bool:
        """`Matcher.closed_by_budget` for the last completion."""
        return self._tracker.closed_by_budget

    def __enter__(self) -> LogitsProcessor:
        self._error, self._length, self._closed_any = None, None, False
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            return
        if self._error is not None:
            raise self._error
        if self._length is None:
            raise RuntimeError(
                "the logits processor was never called, so nothing was constrained. Read a stream inside "
                "the block; and beside `logit_bias`, for which llama-cpp-python drops a list, pass it alone"
            )
        if self._closed_any:
            warnings.warn(BudgetWarning(CLOSED_BY_BUDGET), stacklevel=2)

    def __iter__(self) -> Iterator[LogitsProcessor]:
        """It can stand for a list of processors."""
        yield self

    def extend(self, others: Iterable[Callable[..., Any]]) -> list[Callable[..., Any]]:
        """For `logit_bias`, llama-cpp-python goes on with what this returns, which for a list is `None`."""
        return [*others, self]

    def __call__(self, input_ids: _Tokens, scores: _Scores) -> _Scores:
        if self._error is None:
            try:
                position = self._follow(input_ids) or self._begin(input_ids)
                position.raise_if_refused()
                apply_bitmask(scores, self._tracker.bitmask([position]))
                self._closed_any |= self.closed_by_budget
                return scores
            except BaseException as error:  # Ctrl-C would be swallowed too.
                self._error = error
                logging.getLogger("maskwright").error("The output ends here, unfinished: %r", error)
        scores[:] = -np.inf
        scores[list(self._vocab.eos_token_ids)] = 0
        return scores

    def _new_tracker(self, max_tokens: int | None) -> OutputTracker:
        # llama-cpp-python would leave SentencePiece's dummy space in the text.
        natural_spelling = False if adds_leading_space(self._vocab) else None
        return OutputTracker(
            Matcher(self._grammar, self._vocab, max_tokens=max_tokens, natural_spelling=natural_spelling)
        )

    def _begin(self, prompt: _Tokens) -> OutputPosition:
        # llama-cpp-python lowers max_tokens to the room in the context, so a budget must shrink with it.
        room = self._llama.n_ctx() - len(prompt)
        self._tracker = self._new_tracker(self._max_tokens and min(self._max_tokens, room))
        self._length = len(prompt)
        return self._tracker.begin(prompt)

    def _follow(self, ids: _Tokens) -> OutputPosition | None:
        """`None` if `ids` are the prompt of a new completion."""
        if self._length is None or len(ids) <= self._length:
            return None
        # Each call samples one position. Drafts stand in `ids` before their turn, and may yet be dropped.
        self._length += 1
        position = self._tracker.follow(ids if self._llama.draft_model is None else ids[: self._length])
        # No call follows an end token, so one that seems to is for the next turn's prompt.
        return None if position is None or position.matcher.is_finished else position
