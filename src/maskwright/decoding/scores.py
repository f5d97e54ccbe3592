"""How sure the model was of each token of an output."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskwright.decoding.options import Logits
from maskwright.decoding.sampling import log_softmax
from maskwright.engine.matcher import Matcher

# A mask that allows this share of the vocabulary is one for free text. Numbers, dates and labels allow less.
_FREE_SHARE = 0.2
_LEAST_RIVAL_PROBABILITY = 1e-3


class TokenScore(NamedTuple):
    """Probabilities are the model's own, before the mask and before sampling."""

    probability: float
    kept: float
    """The probability of all the tokens that the mask allowed."""
    refused: int | None
    """The model's first choice, if the constraint refused it."""
    is_free_text: bool
    rivals: dict[int, float]
    """The other tokens that had any probability to speak of."""


class Scorer:
    """Scores the tokens that may follow one position, at which `matcher` stands."""

    def __init__(self, logits: Logits, matcher: Matcher | None, allowed: NDArray[np.intp]) -> None:
        self._probabilities = probabilities = np.exp(log_softmax(logits))
        wanted = int(probabilities.argmax())
        # The mask would not do, since it also leaves out other tokenizations of an allowed text.
        self._refused = wanted if matcher is not None and not matcher.validate([wanted]) else None
        self._kept = float(probabilities[allowed].sum())
        self._is_free_text = len(allowed) > _FREE_SHARE * len(logits)
        self._likely = np.flatnonzero(probabilities >= _LEAST_RIVAL_PROBABILITY).tolist()

    def of(self, token: int) -> TokenScore:
        probability = float(self._probabilities[token]) if token < len(self._probabilities) else 0.0
        rivals = {other: float(self._probabilities[other]) for other in self._likely if other != token}
        return TokenScore(probability, self._kept, self._refused, self._is_free_text, rivals)
