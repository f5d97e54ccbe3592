"""Finds the tokens of each value of an output, and works out how sure the model was of it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from maskwright.decoding.output import Output
from maskwright.frontends.json_scanner import Value, scan

DOUBTFUL = 0.5
"""A value that is less likely than this is more likely to be something else."""
LONGEST_SHORT_VALUE = 40
"""In tokens. A longer value is as unlikely as free text, however right it is."""
_IN_NUMBERS = frozenset(b"0123456789.eE+-")
_QUOTE = b'"'


class Certainty(NamedTuple):
    probability: float
    overrode: bool = False
    is_free_text: bool = False


class WrittenValue(NamedTuple):
    """A value that has no parts, finished or not. An output that is not JSON is one value, of kind `text`."""

    output: Output
    kind: str
    offset: int
    """Of its first byte."""
    positions: range
    """Its tokens. A number also has the token after it, since that is what ends it."""
    is_whole: bool

    @property
    def is_free_text(self) -> bool:
        scores = self.output.scores[self.positions.start : self.positions.stop]
        return len(scores) > LONGEST_SHORT_VALUE or any(score and score.is_free_text for score in scores)

    def certainty(self) -> Certainty:
        probability = 1.0
        for position in self.positions:
            if score := self.output.scores[position]:
                own = self.probability_at(position)
                # How a value must begin, with a quote or a digit, is the constraint's choice.
                is_first = position == self.positions.start and score.kept
                probability *= min(1.0, own / score.kept if is_first else own)
        # A model that is asked for a bare value nearly always wants to begin a sentence.
        inner = self.positions[1:] if self.kind == "text" else self.positions
        return Certainty(probability, any(map(self.overridden_at, inner)), self.is_free_text)

    def probability_at(self, position: int) -> float:
        """That of the token, and of its rivals that end the same value and differ only in what follows."""
        score = self.output.scores[position]
        assert score is not None
        alike = (share for rival, share in score.rivals.items() if self._ends_alike(position, rival))
        return score.probability + sum(alike)

    def overridden_at(self, position: int) -> float:
        """The probability of the model's first choice, if refusing that changed the value. Otherwise 0."""
        score = self.output.scores[position]
        if score is None or score.refused is None or self._ends_alike(position, score.refused):
            return 0.0
        return score.rivals.get(score.refused, 0.0)

    def _ends_alike(self, position: int, rival: int) -> bool:
        vocab = self.output.vocab
        if not (self.is_whole and position == self.positions[-1] and rival < vocab.size):
            return False
        own, other = (vocab.tokens[token] or b"" for token in (self.output.tokens[position], rival))
        if self.kind == "string":
            return _QUOTE in other and other.partition(_QUOTE)[0] == own.partition(_QUOTE)[0]
        if self.kind == "number":
            return not _IN_NUMBERS.intersection(own[:1] + other[:1])
        return self.kind == "text" and not other[:1].strip()


def leaves_of(value: Value) -> Iterator[Value]:
    """The values that have no parts, in the order of the text. An empty array or object is one."""
    if not value.items:
        yield value
    for item in value.items:
        yield from leaves_of(item)


def values_of(output: Output, *, is_json: bool, offset: int = 0) -> Iterator[WrittenValue]:
    """Those that have begun, in their order. With `offset`, only the one that starts at that byte."""
    if not is_json:
        yield WrittenValue(output, "text", 0, range(len(output.tokens)), output.has_end_token)
        return
    # In Latin-1 each character is one byte, as the offsets of tokens need.
    text, offsets = output.text.decode("latin-1"), output.offsets
    for leaf in (leaf for leaf in leaves_of(scan(text, offset)) if leaf.kind):
        end = len(text) if leaf.end is None else min(leaf.end, len(text))
        stop, is_whole = bisect_left(offsets, end), leaf.end is not None
        if leaf.kind == "number":
            stop = min(bisect_right(offsets, end), len(output.tokens))
            is_whole = end < len(text) or output.has_end_token
        positions = range(bisect_right(offsets, leaf.start) - 1, stop)
        yield WrittenValue(output, leaf.kind, leaf.start, positions, is_whole)
