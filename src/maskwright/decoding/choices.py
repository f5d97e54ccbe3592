"""The places where an output could have gone another way, and the ways already ruled out."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from maskwright.decoding.options import Logits
from maskwright.decoding.output import Output
from maskwright.decoding.sampling import best_first, log_softmax
from maskwright.decoding.validation import Objection

_RIVALS_KEPT = 32


@dataclass
class _Marks:
    banned: set[int] = field(default_factory=set)
    """Tokens that lead to no valid output."""
    avoided: set[int] = field(default_factory=set)
    """Tokens that led to a refused one. They are tried again when nothing else is left."""


class Choices:
    """The last `depth` positions of the output at which more than one token was possible."""

    def __init__(self, output: Output, depth: int | None, keep_rivals: bool) -> None:
        self._output = output
        self._keep_rivals = keep_rivals
        self._open: deque[tuple[int, dict[int, float]]] = deque(maxlen=depth)
        self._marks: dict[tuple[int, ...], _Marks] = {}
        self.depth_was_reached = False

    def __len__(self) -> int:
        return len(self._open)

    @property
    def final_length(self) -> int:
        """How many tokens are beyond the reach of any rewind."""
        return self._open[0][0] if self._open else len(self._output.tokens)

    def add(self, tokens: NDArray[np.intp], logits: Logits) -> None:
        """Note that the next token is being chosen among these."""
        if len(tokens) < 2:
            return
        rivals = {}
        if self._keep_rivals:
            scores = log_softmax(logits)
            rivals = {int(tokens[i]): float(scores[i]) for i in best_first(scores, _RIVALS_KEPT)}
        self.depth_was_reached |= len(self._open) == self._open.maxlen
        self._open.append((len(self._output.tokens), rivals))

    def unbanned(self, tokens: NDArray[np.intp]) -> NDArray[np.intp]:
        marks = self._marks.get(tuple(self._output.tokens)) if self._marks else None
        return tokens[~np.isin(tokens, list(marks.banned))] if marks else tokens

    def preferred(self, tokens: NDArray[np.intp]) -> NDArray[np.intp]:
        marks = self._marks.get(tuple(self._output.tokens)) if self._marks else None
        fresh = tokens[~np.isin(tokens, list(marks.avoided))] if marks else tokens
        return fresh if len(fresh) else tokens

    def ban_last(self) -> int:
        """Rewind to the last choice and ban the token taken there, which is returned."""
        position, _ = self._open.pop()
        token = self._output.tokens[position]
        self._marks_at(position).banned.add(token)
        self._output.rewind(position)
        return token

    def reopen(self, objection: Objection) -> int:
        """Rewind to where the model came closest to saying something else; return the token given up.

        Going back one choice at a time would spend every attempt on the same document, with other
        whitespace at its end or split into other tokens.
        """
        output = self._output
        best: tuple[float, int, set[int]] | None = None
        for position, rivals in self._open:
            if output.offsets[position + 1] <= objection.start or output.offsets[position] > objection.end:
                continue
            same = {output.tokens[position], *self._same_text(position, rivals)}
            marks = self._marks.get(tuple(output.tokens[:position]), _Marks())
            scores = [rivals[token] for token in rivals.keys() - same - marks.avoided - marks.banned]
            if scores and (best is None or max(scores) >= best[0]):
                best = (max(scores), position, same)
        if best is None:
            return self.ban_last()
        _, position, same = best
        token = output.tokens[position]
        self._marks_at(position).avoided |= same
        self.ban_last()
        self.rewind(position)
        return token

    def rewind(self, position: int) -> None:
        while self._open and self._open[-1][0] >= position:
            self._open.pop()
        self._output.rewind(position)

    def _same_text(self, position: int, rivals: dict[int, float]) -> list[int]:
        """The rivals that, whitespace aside, begin the same text as the output has there."""
        output = self._output
        text = b"".join(output.text[output.offsets[position] :].split())
        texts = ((token, output.text_of(token)) for token in rivals)
        return [token for token, piece in texts if piece and text.startswith(b"".join(piece.split()))]

    def _marks_at(self, position: int) -> _Marks:
        return self._marks.setdefault(tuple(self._output.tokens[:position]), _Marks())
