"""Jobs that are written as generators: each `yield` hands out sequences, and gets their logits back."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from maskwright.decoding.job import Search, Stepped
from maskwright.decoding.options import Logits
from maskwright.decoding.results import Result

_Outcome = TypeVar("_Outcome")
Steps = Generator[list[list[int]], Logits, _Outcome]
# Each takes a row of logits, which for a large vocabulary is half a megabyte.
_POSITIONS_IN_A_PASS = 64


class GeneratorJob(Stepped):
    """Runs `steps` to their results. `search` is the one that writes the answer at present."""

    def __init__(self, search: Search, steps: Steps[list[Result]]) -> None:
        super().__init__()
        self._search = search
        self._steps = steps
        self._asked: list[list[int]] | None = None
        self._passes = 0

    @property
    def rows(self) -> int:
        # Shorter sequences are mostly prefixes of the longest, and take no room of their own.
        longest = self.length
        return sum(len(each) == longest for each in self._asked) if self._asked else self._search.rows

    @property
    def length(self) -> int:
        return max(map(len, self._asked)) if self._asked else self._search.length

    def queries(self) -> list[list[int]]:
        if self._cancelled:
            self._search.cancel()
            self._search.queries()
            self._results = self._search.results()
            return []
        if self._asked is None:
            self._resume(None)
        return self._asked or []

    def advance(self, logits: Logits) -> None:
        self._passes += 1
        self._resume(logits)

    def final_text(self) -> bytes:
        return self._search.text_so_far().encode()

    def _resume(self, logits: Logits | None) -> None:
        try:
            self._asked = next(self._steps) if logits is None else self._steps.send(logits)
        except StopIteration as end:
            self._asked, self._results = [], end.value


def one_step(job: Stepped) -> Steps[None]:
    if queries := job.queries():
        job.advance((yield queries))


def to_its_end(job: Stepped) -> Steps[None]:
    while not job.done:
        yield from one_step(job)


def along(
    prompt: list[int], tokens: Sequence[int], positions: Sequence[int], take: Callable[[int, Logits], None]
) -> Steps[None]:
    """Give `take` each of these positions in an output, with the logits from which its token is chosen."""
    for start in range(0, len(positions), _POSITIONS_IN_A_PASS):
        some = positions[start : start + _POSITIONS_IN_A_PASS]
        rows = yield [[*prompt, *tokens[:position]] for position in some]
        for position, row in zip(some, rows, strict=True):
            take(position, row)


def together(parts: Sequence[Steps[_Outcome]]) -> Steps[list[_Outcome]]:
    """The outcome of each part. They share their forward passes."""
    outcomes: dict[int, _Outcome] = {}
    answers: dict[int, Logits | None] = dict.fromkeys(range(len(parts)))
    while True:
        asked = {}
        for index, logits in answers.items():
            try:
                asked[index] = next(parts[index]) if logits is None else parts[index].send(logits)
            except StopIteration as end:
                outcomes[index] = end.value
        if not asked:
            return [outcomes[index] for index in range(len(parts))]
        rows = yield [sequence for sequences in asked.values() for sequence in sequences]
        answers = {}
        for index, sequences in asked.items():
            answers[index], rows = rows[: len(sequences)], rows[len(sequences) :]
