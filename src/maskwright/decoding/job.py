"""A request under way, as its caller and the decoder see it."""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from maskwright.decoding.options import Logits, Options
from maskwright.decoding.output import Output
from maskwright.decoding.results import FinishReason, GenerationError, Result
from maskwright.request.recovery import GaveUp, Recoveries, TokenFault


class Job(ABC):
    """One request in a `Decoder`, made by `Decoder.submit`."""

    def __init__(self) -> None:
        self.error: Exception | None = None
        """What the job failed with, if it did."""
        self._results: list[Result] = []
        self._cancelled = False
        self._characters_read = 0

    @property
    def done(self) -> bool:
        return bool(self._results) or self.error is not None

    def cancel(self) -> None:
        """End the job at the next step. Any thread may call this."""
        self._cancelled = True

    def read(self) -> str:
        """The text that has become final since the last call. It is never taken back."""
        piece = self.text_so_far()[self._characters_read :]
        self._characters_read += len(piece)
        return piece

    def text_so_far(self) -> str:
        if self._results:
            return self._results[0].text
        return codecs.getincrementaldecoder("utf-8")("replace").decode(self.final_text())

    @abstractmethod
    def final_text(self) -> bytes:
        """The start of the text, as far as nothing can change it."""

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

    @property
    @abstractmethod
    def rows(self) -> int:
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
        self.keeps_scores = False
        """Whether to note how sure the model is of each token. Set it before the first step."""
        self.outputs: list[Output] = []
        """Those of the results."""
        self.prompt = prompt
        self.output = output
        self._options = options
        self.max_tokens = max_tokens
        self._recoveries = Recoveries(options.on_violation, options.max_attempts - 1, options.max_attempts)
        self._forward_passes = 0
        # Once the search has avoided a stop string: how many tokens stand if it has to start over.
        self._restart_position: int | None = None

    @property
    def rows(self) -> int:
        return self._options.beams

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.output.tokens)

    def queries(self) -> list[list[int]]:
        if self._cancelled:
            self._results = [self._result(self.output, "cancelled")]
            return []
        while not self.done:
            with self._starting_over_if_allowed():
                return self._queries()
        return []

    def advance(self, logits: Logits) -> None:
        self._forward_passes += 1
        with self._starting_over_if_allowed():
            self._advance(logits)

    @abstractmethod
    def _queries(self) -> list[list[int]]: ...

    @abstractmethod
    def _advance(self, logits: Logits) -> None: ...

    @abstractmethod
    def _restart(self, position: int) -> None:
        """Search afresh from that many tokens, with stop strings inside the match as ordinary text."""

    def _note_avoided_stop(self, final_length: int) -> None:
        """A stop string has changed the search. Text past `final_length` tokens has not been read."""
        if self._options.stop_in_match == "if_needed" and self._restart_position is None:
            self._restart_position = final_length

    @contextmanager
    def _starting_over_if_allowed(self) -> Iterator[None]:
        """A search that gives up fails the job, unless it may try again without avoiding stop strings."""
        try:
            yield
        except GaveUp as error:
            position, self._restart_position = self._restart_position, None
            if position is None:
                text, history = self.output.text.decode(errors="replace"), tuple(self._recoveries.history)
                raise GenerationError(str(error), text, history, error.fault.violation) from None
            self._recoveries.rewinds = 0
            self._restart(position)
            explanation = f"stop strings are now ordinary text inside the match, since {error}"
            self._recoveries.record("backtrack", TokenFault("stop_string", explanation), position, None)

    def _result(
        self, output: Output, reason: FinishReason, end: int | None = None, score: float | None = None
    ) -> Result:
        self.outputs.append(output)
        return Result(
            text=output.text[:end].decode(errors="replace"),
            token_ids=tuple(output.tokens),
            finish_reason=reason,
            recoveries=tuple(self._recoveries.history),
            prompt_tokens=len(self.prompt),
            forced_tokens=self._forced_count(),
            forward_passes=self._forward_passes,
            score=score,
            cut_pointer=output.closing_pointer(),
            thinking_ended_early=output.thinking_ended_early,
        )

    def _forced_count(self) -> int:
        return 0
