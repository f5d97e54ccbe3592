"""Chooses a value as a whole, where choosing token by token has led the model into a corner.

A model that starts a date as `03.02.2027` meets the mask only at the dot, and by then every way on is wrong:
it ends with `0302-02-22`. So where the mask overrides a token of which the model was sure, a small beam
search starts again from the beginning of the value, and takes the whole value that the model finds likeliest.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maskwright.decoding.options import Logits, Options
from maskwright.decoding.output import Output
from maskwright.decoding.recovery import SamplingJob
from maskwright.decoding.sampling import adjust, best_first, log_softmax
from maskwright.decoding.scores import Scorer
from maskwright.decoding.steps import Steps
from maskwright.decoding.values import DOUBTFUL, LONGEST_SHORT_VALUE, WrittenValue, values_of

_BEAMS = 8


class _Candidate(NamedTuple):
    log_probability: float
    output: Output
    is_whole: bool = False


class WholeValues:
    """Watches a greedy search that keeps scores, and steers it to the likeliest value where it must."""

    def __init__(self, search: SamplingJob, options: Options, *, is_json: bool) -> None:
        self._search = search
        self._options = options
        self._is_json = is_json
        self._checked = 0
        # For each value's offset: the outputs that it was steered to, or for which nothing better was found.
        self._courses: dict[int, list[list[int]]] = defaultdict(list)

    def check(self) -> Steps[None]:
        """Call it after each step of the search."""
        if value := self._overridden_value():
            best = yield from self._likeliest(value)
            self._courses[value.offset].append((best or value.output).tokens[:])
            if best:
                self._search.steer(value.positions.start, best.tokens[value.positions.start :])

    def was_chosen_again(self, value: WrittenValue) -> bool:
        tokens = value.output.tokens
        courses = self._courses.get(value.offset, ())
        return any(tokens[: len(course)] == course[: len(tokens)] for course in courses)

    def settled_length(self) -> int:
        """The bytes of the text that lie before any value which may still be chosen again."""
        output = self._search.output
        for value in values_of(output, is_json=self._is_json):
            if (not value.is_whole or value.positions.stop > self._checked) and not value.is_free_text:
                return output.offsets[value.positions.start]
        return len(output.text)

    def _overridden_value(self) -> WrittenValue | None:
        output = self._search.output
        # Forced tokens get their scores one pass late, and a rewind may have replaced any token.
        start = min(self._checked, self._search.take_shortest_length())
        self._checked = next(
            (at for at in range(start, len(output.scores)) if output.scores[at] is None), len(output.scores)
        )
        if not any(score and score.refused is not None for score in output.scores[start:]):
            return None
        for value in values_of(output, is_json=self._is_json):
            # At its first token the mask has cut nothing short, so there is nothing to go back for.
            later = range(max(start, value.positions.start + 1), value.positions.stop)
            is_overridden = any(value.overridden_at(position) >= DOUBTFUL for position in later)
            if is_overridden and not value.is_free_text and not self.was_chosen_again(value):
                return value
        return None

    def _likeliest(self, value: WrittenValue) -> Steps[Output | None]:
        """The output up to the end of the likeliest value, or `None` if the search finds none."""
        prompt, start = self._search.prompt, value.positions.start
        beams, best = [_Candidate(0.0, value.output.first(start))], None
        for _ in range(min(LONGEST_SHORT_VALUE, self._search.max_tokens - start)):
            rows = yield [prompt + beam.output.tokens for beam in beams]
            longer = [each for pair in zip(beams, rows, strict=True) for each in self._longer(value, *pair)]
            beams = []
            for candidate in sorted(longer, key=lambda each: -each.log_probability):
                if len(beams) == _BEAMS or (best and candidate.log_probability <= best.log_probability):
                    break
                if not candidate.is_whole:
                    beams.append(candidate)
                # One that the search has left again was refused by a validator, or led to a dead end.
                elif candidate.output.tokens not in self._courses[value.offset]:
                    best = candidate
            if not beams:
                break
        return best.output if best else None

    def _longer(self, old: WrittenValue, beam: _Candidate, row: Logits) -> Iterator[_Candidate]:
        output, lead = beam.output, bytes(old.output.text[: old.offset])
        scores = log_softmax(adjust(row, self._search.prompt, output.tokens, self._options))
        allowed = output.allowed(len(row))
        scorer, possible = Scorer(row, output.matcher, allowed), allowed[scores[allowed] > -np.inf]
        has_ended = False
        for token in possible[best_first(scores[possible], 2 * _BEAMS)].tolist():
            longer, score = output.fork(), scorer.of(token)
            longer.push(token, score)
            value = next(values_of(longer, is_json=self._is_json, offset=old.offset), None)
            if lead.startswith(longer.text[: len(lead)]) and not longer.text[old.offset :][:1].isspace():
                total = beam.log_probability + float(scores[token])
                if value and value.is_whole and score.probability and not has_ended:
                    # The likeliest way to end the value stands for all of them.
                    has_ended = True
                    total += math.log(value.probability_at(len(output.tokens)) / score.probability)
                yield _Candidate(total, longer, bool(value and value.is_whole))
