"""A request under way, as its caller and the decoder see it."""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from maskwright import metrics
from maskwright.decoding.options import Logits, Options
from maskwright.decoding.output import Output
from maskwright.decoding.results import FinishReason, GenerationError, Recovery, Result

if TYPE_CHECKING:
    from maskwright.explain import Violation


class Job(ABC):
    """One request in a `Decoder`, made by `Decoder.submit`."""

    def __init__(self) -> None:
        self.error: Exception | None = None
        """What the job failed with, if it did."""
        self._results: list[Result] = []
        self._cancelled = False

    @property
    def done(self) -> bool:
        return bool(self._results) or self.error is not None

    def cancel(self) -> None:
        """End the job at the next step. Any thread may call this."""
        self._cancelled = True

    @abstractmethod
    def read(self) -> str:
        """The text that has become final since the last call. It is never taken back."""

    def results(self) -> list[Result]:
        """The outputs, best first. Raises what the job failed with."""
        if self.error is not None:
            raise self.error
        if not self._results:
            raise RuntimeError("the job is not done; call Decoder.step() until it is")
        return list(self._results)

    def result(self) -> Result:
        """The best output. Raises what the job failed with."""
        return self.results()[0]


class Stepped(Job):
    """A job as the decoder sees it."""

    rows: int
    """How many sequences it keeps in the model's cache."""

    @property
    @abstractmethod
    def length(self) -> int:
        """The tokens in each of those so far, the prompt's included."""

    @abstractmethod
    def queries(self) -> list[list[int]]:
        """The sequences whose next logits are needed; none if the job has ended without them."""

    @abstractmethod
    def advance(self, logits: Logits) -> None:
        """Take one row of logits for each query."""


class Search(Stepped):
    """Its subclasses are the ways to search for an output."""

    def __init__(self, prompt: list[int], output: Output, options: Options, max_tokens: int) -> None:
        super().__init__()
        self.rows = options.beams
        self._prompt = prompt
        self._output = output
        self._options = options
        self._max_tokens = max_tokens
        self._recoveries: list[Recovery] = []
        self._forward_passes = 0
        self._characters_read = 0
        # Once the search has steered round a stop string: how many tokens stand if it has to start over.
        self._restart_position: int | None = None

    @property
    def length(self) -> int:
        return len(self._prompt) + len(self._output.tokens)

    def read(self) -> str:
        if self._results:
            text = self._results[0].text
        else:
            text = codecs.getincrementaldecoder("utf-8")("replace").decode(self._final_text())
        piece = text[self._characters_read :]
        self._characters_read += len(piece)
        return piece

    def queries(self) -> list[list[int]]:
        if self._cancelled:
            self._results = [self._result(self._output, "cancelled")]
            return []
        try:
            return self._queries()
        except GenerationError as error:
            self._allow_stops_or_raise(error)
            return self._queries()

    def advance(self, logits: Logits) -> None:
        self._forward_passes += 1
        try:
            self._advance(logits)
        except GenerationError as error:
            self._allow_stops_or_raise(error)

    @abstractmethod
    def _final_text(self) -> bytes:
        """The start of the text, as far as nothing can change it."""

    @abstractmethod
    def _queries(self) -> list[list[int]]: ...

    @abstractmethod
    def _advance(self, logits: Logits) -> None: ...

    @abstractmethod
    def _restart(self, position: int) -> None:
        """Search afresh from that many tokens, with stop strings inside the match as ordinary text."""

    def _steer_round_stop(self, final_length: int) -> None:
        """Note that a stop string changes the search. Text past `final_length` tokens has not been read."""
        if self._options.stop_in_match == "if_needed" and self._restart_position is None:
            self._restart_position = final_length

    def _allow_stops_or_raise(self, error: GenerationError) -> None:
        position, self._restart_position = self._restart_position, None
        if position is None:
            raise error
        explanation = f"stop strings are now ordinary text inside the match, since {error.explanation}"
        self._restart(position)
        self._record(Recovery("backtrack", "stop_string", position, None, explanation))

    def _result(
        self, output: Output, reason: FinishReason, end: int | None = None, score: float | None = None
    ) -> Result:
        return Result(
            text=output.text[:end].decode(errors="replace"),
            token_ids=tuple(output.tokens),
            finish_reason=reason,
            recoveries=tuple(self._recoveries),
            prompt_tokens=len(self._prompt),
            forced_tokens=self._forced_count(),
            forward_passes=self._forward_passes,
            score=score,
            cut_pointer=output.cut_pointer(),
        )

    def _forced_count(self) -> int:
        return 0

    def _record(self, recovery: Recovery) -> None:
        self._recoveries.append(recovery)
        metrics.record_recovery(recovery.action)

    def _failure(self, explanation: str, violation: Violation | None = None) -> GenerationError:
        text = self._output.text.decode(errors="replace")
        return GenerationError(explanation, text, tuple(self._recoveries), violation)
