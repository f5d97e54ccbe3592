"""Constrained beam search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maskwright.decoding.job import Search
from maskwright.decoding.options import Logits, Options
from maskwright.decoding.output import Output
from maskwright.decoding.results import FinishReason
from maskwright.decoding.sampling import adjust, best_first, log_softmax
from maskwright.decoding.validation import objection_to
from maskwright.request.recovery import Cause, GaveUp, TokenFault

# Continuations looked at beyond the beam's width, since some only split the same text into other tokens.
_SPARE_CANDIDATES = 32


class _Beam(NamedTuple):
    output: Output
    log_probability: float


class _Finished(NamedTuple):
    output: Output
    reason: FinishReason
    end: int | None
    score: float


class BeamJob(Search):
    """Keeps the most probable prefixes. Each one that finishes narrows the beam, so the search ends."""

    def __init__(self, prompt: list[int], output: Output, options: Options, max_tokens: int) -> None:
        super().__init__(prompt, output, options, max_tokens)
        self._empty = output
        self._start()

    def _start(self) -> None:
        self.output = self._empty
        self._beams = [_Beam(self._empty, 0.0)]
        self._width = self._options.beams
        self._finished: dict[bytes, _Finished] = {}
        self._refused: set[bytes] = set()
        self._last_fault = TokenFault(
            "empty_mask", "every token that the constraint allows has a logit of -inf or NaN"
        )

    def _restart(self, position: int) -> None:
        self._empty.avoids_stops = False
        self._start()

    def _queries(self) -> list[list[int]]:
        return [self.prompt + beam.output.tokens for beam in self._beams]

    def final_text(self) -> bytes:
        return b""

    def _advance(self, logits: Logits) -> None:
        candidates = [
            (score, beam.output, token)
            for beam, row in zip(self._beams, logits, strict=True)
            for score, token in self._continuations(beam, row)
        ]
        candidates.sort(key=lambda candidate: -candidate[0])
        kept: list[_Beam] = []
        resplits: list[_Beam] = []
        headings = set(self._finished) | self._refused
        for score, parent, token in candidates:
            has_room = len(kept) < self._width
            if not has_room and token not in parent.vocab.eos_token_ids:
                continue
            beam = self._extend(parent, token, score, has_room)
            if beam is not None:
                # Other splits of one text would crowd out other texts; they get only the room left over.
                heading = bytes(beam.output.text) + beam.output.forced_text()
                (resplits if heading in headings else kept).append(beam)
                headings.add(heading)
        self._beams = [beam for beam in (kept + resplits)[: self._width] if self._can_place(beam)]
        if self._beams:
            self.output = self._beams[0].output
        else:
            self._finish()

    def _continuations(self, beam: _Beam, logits: Logits) -> Iterator[tuple[float, int]]:
        output = beam.output
        scores = log_softmax(adjust(logits, self.prompt, output.tokens, self._options))
        tokens = output.allowed(len(scores))
        tokens = tokens[scores[tokens] > -np.inf]
        beyond = output.beyond_budget(len(scores))
        if len(beyond) and scores[beyond].max() > scores[tokens].max(initial=-np.inf):
            output.note_closing(int(beyond[scores[beyond].argmax()]))
        best = tokens[best_first(scores[tokens], self._width + _SPARE_CANDIDATES)].tolist()
        best += [token for token in output.vocab.eos_token_ids if token not in best and token in tokens]
        return ((beam.log_probability + float(scores[token]), token) for token in best)

    def _extend(self, parent: Output, token: int, log_probability: float, has_room: bool) -> _Beam | None:
        """The longer beam, or `None` if the token ends it, well or badly."""
        hit = parent.find_stop(parent.text_of(token))
        if hit and hit.explanation:
            self._note_avoided_stop(0)
            self._drop("stop_string", parent, token, hit.explanation)
            return None
        output = parent.fork()
        output.push(token)
        ended = hit is not None or output.has_end_token
        if not ended and len(output.tokens) < self.max_tokens:
            return _Beam(output, log_probability)
        if not ended and output.matcher is not None:
            explanation = f"max_tokens ({self.max_tokens}) came before the end of the match"
            self._last_fault = TokenFault("empty_mask", explanation)
            return None

        end = hit.start if hit else None
        text = bytes(output.text[:end])
        if text in self._refused:
            return None
        known = self._finished.get(text)
        if known is None and (objection := objection_to(self._options.validator, text)):
            self._refused.add(text)
            self._drop("validator", parent, token, objection.explanation)
            return None
        score = log_probability / len(output.tokens) ** self._options.length_penalty
        if known is None or score > known.score:
            self._finished[text] = _Finished(output, output.finish_reason if ended else "length", end, score)
        if known is None and has_room:
            self._width -= 1
        return None

    def _drop(self, cause: Cause, parent: Output, token: int, explanation: str) -> None:
        self._last_fault = TokenFault(cause, explanation)
        self._recoveries.record("resample", self._last_fault, len(parent.tokens), token)

    def _can_place(self, beam: _Beam) -> bool:
        """Whether the beam could still end among the n best, were all its further tokens certain."""
        if len(self._finished) < self._options.n_best:
            return True
        penalty = self._options.length_penalty
        best_length = self.max_tokens if penalty > 0 else len(beam.output.tokens) + 1
        return bool(beam.log_probability / best_length**penalty > self._best()[-1].score)

    def _best(self) -> list[_Finished]:
        return sorted(self._finished.values(), key=lambda finished: -finished.score)[: self._options.n_best]

    def _finish(self) -> None:
        if not self._finished:
            raise GaveUp(self._last_fault, f"none of the {self._options.beams} beams ended validly")
        self._results = [self._result(*finished) for finished in self._best()]
