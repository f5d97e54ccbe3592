"""How the logits processors for transformers, llama.cpp and MLX follow their outputs.

A host never tells a processor which token it sampled, or which sequence a call is for. Beams change places,
drafts are taken back, and one processor may serve a whole batch. But in all three hosts, the tokens of a call
are either a new prompt, or those of an earlier call plus at most one token. So the tokens alone say how far
an output has come.
"""

from __future__ import annotations

import hashlib
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskwright._core import budget_narrows_mask, fill_bitmasks
from maskwright.engine.bitmask import allocate_bitmask
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.vocabulary import Vocabulary

CLOSED_BY_BUDGET = "the output is valid, but the token budget closed it; raise max_tokens"


def grammar_for_writing(constraint: Any) -> Grammar:
    """A `Grammar` as it is; choices, a JSON Schema or a pydantic class with `for_writing=True`."""
    if isinstance(constraint, Grammar):
        return constraint
    if isinstance(constraint, list | tuple):
        return Grammar.from_choice(list(constraint), for_writing=True)
    return Grammar.from_json_schema(constraint, for_writing=True)


def as_vocabulary(vocab_or_tokenizer: Any) -> Vocabulary:
    if isinstance(vocab_or_tokenizer, Vocabulary):
        return vocab_or_tokenizer
    return Vocabulary.from_tokenizer(vocab_or_tokenizer)


@dataclass(frozen=True)
class OutputPosition:
    """How far one output has come. An end token ends the output, and so does a refused token."""

    matcher: Matcher
    refused_token: int | None = None
    end_tokens_left: tuple[int, ...] = ()
    """Once the output has ended, the only tokens that are allowed. Until then it is empty."""

    @property
    def has_ended(self) -> bool:
        return bool(self.end_tokens_left)

    @property
    def is_narrowed(self) -> bool:
        """Whether the budget takes a token out of this position's mask."""
        return not self.has_ended and budget_narrows_mask(self.matcher)

    def after(self, token: int) -> OutputPosition:
        if self.has_ended:
            return self._ended_by(token, self.end_tokens_left)
        matcher = self.matcher.fork()
        if not matcher.accept(token):
            return OutputPosition(matcher, token, matcher.eos_token_ids)
        following = OutputPosition(matcher)
        return following._ended_by(token, matcher.eos_token_ids) if matcher.is_finished else following

    def raise_if_refused(self) -> None:
        if self.refused_token is not None:
            raise ValueError(
                f"a token was sampled that the constraint refuses ({self.matcher.explain(self.refused_token)}"
                "); put this processor after all others, and use a new one for a prompt that continues an "
                "output that was cut off"
            )

    def _ended_by(self, token: int, end_tokens: tuple[int, ...]) -> OutputPosition:
        # If the host goes on, it may not know this end token. Offering only the others makes it stop.
        others = tuple(end for end in end_tokens if end != token)
        return replace(self, end_tokens_left=others or end_tokens)


class OutputTracker:
    """Finds the position of a sequence by its tokens. Every output starts as the matcher `start` stands.

    With `capacity`, only that many positions are remembered: those that were used last.
    """

    def __init__(self, start: Matcher, capacity: int | None = None) -> None:
        self.start = start
        self.closed_by_budget = False
        """The budget has narrowed a mask that `bitmask` gave out."""
        self._capacity = capacity
        self._positions: OrderedDict[bytes, OutputPosition] = OrderedDict()

    def begin(self, prompt: NDArray[Any]) -> OutputPosition:
        return self._remember(_digest(prompt), OutputPosition(self.start))

    def follow(self, tokens: NDArray[Any]) -> OutputPosition | None:
        """The position after `tokens`, or `None` if they continue no known sequence and so are a prompt."""
        key = _digest(tokens)
        if key in self._positions:
            return self._remember(key, self._positions[key])
        before = self._positions.get(_digest(tokens[:-1]))
        return None if before is None else self._remember(key, before.after(int(tokens[-1])))

    def bitmask(self, positions: Sequence[OutputPosition]) -> NDArray[np.int32]:
        """A row of allowed tokens for each position."""
        bitmask = allocate_bitmask(len(positions), self.start.vocab.size)
        fill_bitmasks([None if position.has_ended else position.matcher for position in positions], bitmask)
        for position, row in zip(positions, bitmask.view(np.uint32), strict=True):
            if position.has_ended:
                row[:] = 0
                for token in position.end_tokens_left:
                    row[token // 32] |= 1 << token % 32
        # A matcher sets its own mark when it accepts a token, and a processor never sees the last token.
        self.closed_by_budget = self.closed_by_budget or any(position.is_narrowed for position in positions)
        return bitmask

    def was_closed(self, output: Iterable[int]) -> bool:
        """`Matcher.closed_by_budget` for an output's tokens, with or without its end token and padding."""
        position = OutputPosition(self.start)
        for token in (*output, *self.start.eos_token_ids[:1]):
            position = position.after(int(token))
        return position.matcher.closed_by_budget

    def _remember(self, key: bytes, position: OutputPosition) -> OutputPosition:
        self._positions[key] = position
        self._positions.move_to_end(key)
        if self._capacity is not None and len(self._positions) > self._capacity:
            self._positions.popitem(last=False)
        return position


def _digest(tokens: NDArray[Any]) -> bytes:
    return hashlib.blake2b(tokens.astype(np.int32).tobytes(), digest_size=16).digest()
