"""Runs tasks on a model in this process.

A model's memory grows with the tokens of the sequences that it is working on. A prompt of a batch starts as
soon as it fits beside the others with an answer of the usual length. If answers grow past that, the decoder
makes the newest wait, and the model reads those again when their turn comes.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

from maskwright.decoding.decoder import Decoder, Model
from maskwright.decoding.label_scores import LabelScorer
from maskwright.decoding.question import Prompt, Question
from maskwright.decoding.results import Answer
from maskwright.decoding.sharing import SharedModel
from maskwright.decoding.task import Pending, Task


class LocalRunner:
    """Any number of threads may use one at once, and then share the model's forward passes."""

    def __init__(self, model: Model) -> None:
        Decoder(model)  # It refuses what is no model.
        self._model, self._shared = model, SharedModel(model)

    def drafts(self, task: Task, prompt: Prompt, *, streams: bool) -> Generator[bytes, None, Answer[Any]]:
        pending = task.start(self._model, prompt)
        with self._shared.seat() as seat:
            decoder = Decoder(seat)
            decoder.add(pending.job)
            while not pending.job.done:
                yield pending.job.draft() if streams else b""
                decoder.step()
        return task.answer(pending)

    def as_finished(
        self, task: Task, prompts: Iterable[tuple[int, Prompt]], batch_tokens: int
    ) -> Generator[tuple[int, Answer[Any]], None, None]:
        """A prompt that is past the bound runs alone."""
        running: dict[int, Pending] = {}

        def step() -> Iterator[tuple[int, Answer[Any]]]:
            decoder.step()
            for number in [number for number, pending in running.items() if pending.job.done]:
                yield number, task.answer(running.pop(number))

        def fits(new: Pending) -> bool:
            return sum(each.job.usual_size for each in (*running.values(), new)) <= batch_tokens

        with self._shared.seat() as seat:
            decoder = Decoder(seat, batch_tokens)
            for number, prompt in prompts:
                try:
                    pending = task.start(self._model, prompt)
                except (ValueError, TypeError) as error:
                    yield number, Answer(None, error, None)
                    continue
                while running and not fits(pending):
                    yield from step()
                running[number] = pending
                decoder.add(pending.job)
            while running:
                yield from step()

    def label_probabilities(
        self, labels: Sequence[str], prompt: Prompt, lists_labels: bool | None
    ) -> list[float]:
        scorer = LabelScorer(self._model, labels, lists_labels)
        steps = scorer.probabilities(Question.put_to(self._model, prompt))
        with self._shared.seat() as seat:
            try:
                sequences = next(steps)
                while True:
                    sequences = steps.send(seat.logits(sequences))
            except StopIteration as end:
                return list(end.value.tolist())
