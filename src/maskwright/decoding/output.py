"""One candidate output: its tokens, its text and its matcher, kept in step."""

from __future__ import annotations

import codecs
import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskwright import _core
from maskwright.decoding.options import Logits
from maskwright.decoding.results import FinishReason
from maskwright.decoding.scores import Scorer, TokenScore
from maskwright.engine.bitmask import allocate_bitmask
from maskwright.engine.matcher import Matcher, allows_leading_space
from maskwright.frontends.json_positions import pointer_at
from maskwright.frontends.markers import shared_length
from maskwright.request.stops import Transcript
from maskwright.request.thinking import ThoughtLimit
from maskwright.vocabulary import Vocabulary

_QUOTED_BYTES = 40


class Stop(NamedTuple):
    """A stop string found in the text, from byte `start` to byte `end`."""

    start: int
    end: int
    explanation: str | None
    """Why the output cannot end there, or `None` if it can."""


class Closing(NamedTuple):
    """The first token of an output that the budget chose, and the text that the model wanted there."""

    position: int
    wanted: bytes


class Unbudgeted:
    """The matcher that an output would have without its budget. It catches up only when it is asked for."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._tokens: list[int] = []

    def after(self, tokens: list[int]) -> Matcher:
        shared = shared_length([self._tokens, tokens])
        self._matcher.rollback(len(self._tokens) - shared)
        for token in tokens[shared:]:
            self._matcher.accept(token)
        self._tokens = tokens[:]
        return self._matcher


class Output(Transcript):
    """A transcript whose text the decoder puts together itself, with what may come next."""

    def __init__(
        self,
        vocab: Vocabulary,
        matcher: Matcher | None,
        stop: Sequence[str],
        unbudgeted: Unbudgeted | None = None,
        thought_limit: ThoughtLimit | None = None,
    ) -> None:
        super().__init__(matcher, stop)
        self.vocab = vocab
        self.scores: list[TokenScore | None] = []
        """One for each token, if they are kept. A forced token has none until the next forward pass."""
        self.closing: Closing | None = None
        self._unbudgeted = unbudgeted
        self._thought_limit = thought_limit
        self._dummy_space = b" " if matcher is not None and allows_leading_space(matcher) else b""
        self.avoids_stops = True
        """Whether a stop string inside the match is a fault. If not, it is ordinary text."""
        # A special token that the grammar asks for, such as </think>, is part of the output's structure.
        names = {} if matcher is None else vocab.special_tokens
        self._names = {
            token: name.encode() for name, token in names.items() if token not in vocab.eos_token_ids
        }

    def fork(self) -> Output:
        twin = copy.copy(self)
        twin.matcher = None if self.matcher is None else self.matcher.fork()
        twin.tokens, twin.text, twin.offsets = self.tokens[:], self.text[:], self.offsets[:]
        twin.scores = self.scores[:]
        return twin

    def text_of(self, token: int) -> bytes:
        """What the token would add to the text."""
        text = self.vocab.tokens[token] or self._names.get(token, b"")
        return text if self.tokens else text.removeprefix(self._dummy_space)

    def rewind(self, length: int) -> None:
        super().rewind(length)
        del self.scores[length:]
        if self.closing is not None and self.closing.position >= length:
            self.closing = None

    def describe(self, token: int) -> str:
        known = 0 <= token < self.vocab.size and self.text_of(token)
        return f"token {token}" + (f" ({known.decode(errors='replace')!r})" if known else "")

    def push(self, token: int, score: TokenScore | None = None) -> None:
        """Append a token that the mask allows."""
        if not self.append(token, self.text_of(token)):
            raise RuntimeError(f"the matcher refused {self.describe(token)}, which its mask allowed")
        self.scores.append(score)

    def first(self, count: int) -> Output:
        """A copy that has only that many of the tokens."""
        twin = self.fork()
        twin.rewind(count)
        return twin

    def score(self, position: int, logits: Logits) -> None:
        """Note how sure the model is of a token that was taken without asking it."""
        before = self.first(position)
        scorer = Scorer(logits, before.matcher, before.allowed(len(logits)))
        self.scores[position] = scorer.of(self.tokens[position])

    def allowed(self, width: int) -> NDArray[np.intp]:
        """The ids below `width` that may come next."""
        if (forced := self.end_of_thought()) is not None:
            return np.array([forced])
        width = min(width, self.vocab.size)
        return np.arange(width) if self.matcher is None else np.flatnonzero(_mask(self.matcher, width))

    def end_of_thought(self) -> int | None:
        """The next token of the marker that ends a thought, once the thought has reached its limit."""
        limit = self._thought_limit
        return limit.forced_token(self.tokens, self.matcher) if limit and self.matcher else None

    @property
    def thinking_ended_early(self) -> bool:
        return self._thought_limit is not None and self._thought_limit.was_reached(self.tokens)

    def beyond_budget(self, width: int) -> NDArray[np.intp]:
        """The ids below `width` that only the budget keeps out of `allowed`, until it has overridden one."""
        if self.closing or not (
            self._unbudgeted and self.matcher and _core.budget_narrows_mask(self.matcher)
        ):
            return np.arange(0)
        width = min(width, self.vocab.size)
        return np.flatnonzero(_mask(self._unbudgeted.after(self.tokens), width) > _mask(self.matcher, width))

    def note_closing(self, wanted: int) -> None:
        """The model chose a token that is `beyond_budget`."""
        self.closing = Closing(len(self.tokens), self.text_of(wanted))

    def closing_pointer(self) -> str | None:
        if self.closing is None:
            return None
        start, wanted = self.offsets[self.closing.position], self.closing.wanted
        agreed = shared_length([list(wanted), list(self.text[start:])])
        before = codecs.getincrementaldecoder("utf-8")("replace").decode(self.text[: start + agreed])
        text, instead = self.text.decode(errors="replace"), wanted[agreed:].decode(errors="replace")
        return pointer_at(text, len(before), instead)

    def valid_length(self, tokens: Sequence[int]) -> int:
        if self.matcher is not None:
            return self.matcher.validate(tokens)
        return next((i for i, token in enumerate(tokens) if not 0 <= token < self.vocab.size), len(tokens))

    def forced_text(self) -> bytes:
        return b"" if self.matcher is None else self.matcher.forced_bytes()

    def forced_tokens(self) -> list[int]:
        """The matcher's forced tokens, or an end token when nothing else is allowed."""
        if self.matcher is None:
            return []
        if self.matcher.is_complete and not _core.next_bytes(self.matcher):
            allowed = self.allowed(self.vocab.size).tolist()
            options = {*allowed, *self.beyond_budget(self.vocab.size).tolist()}
            return allowed[:1] if options <= set(self.vocab.eos_token_ids) else []
        return self.matcher.forced_tokens()

    @property
    def has_end_token(self) -> bool:
        return bool(self.tokens) and self.tokens[-1] in self.vocab.eos_token_ids

    @property
    def finish_reason(self) -> FinishReason:
        return "stop" if self.closing is None else "budget"

    def find_stop(self, addition: bytes) -> Stop | None:
        """The first stop string of consequence that `addition`, which the grammar allows, completes."""
        hit = self.first_stop(len(self.text), addition, inside_match=self.avoids_stops)
        if hit is None:
            return None
        if hit.follows_match:
            return Stop(hit.start, hit.end, None)
        before = (self.text + addition)[: hit.start][-_QUOTED_BYTES:].decode(errors="replace")
        explanation = f"the stop string {hit.string!r} would cut the match short, after {before!r}"
        return Stop(hit.start, hit.end, explanation)


def _mask(matcher: Matcher, width: int) -> NDArray[np.uint8]:
    """A 1 or a 0 for each id below `width`."""
    bitmask = allocate_bitmask(1, matcher.vocab.size)
    matcher.fill_bitmask(bitmask, 0)
    return np.unpackbits(bitmask.view(np.uint8), count=width, bitorder="little")
