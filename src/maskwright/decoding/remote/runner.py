"""Runs tasks on a server. Only the requests are on another thread, so validators run on the caller's."""

from __future__ import annotations

import queue
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from maskwright.decoding.flow import Waits
from maskwright.decoding.question import Prompt
from maskwright.decoding.remote import wire
from maskwright.decoding.remote.answering import RemoteAnswer
from maskwright.decoding.remote.connection import Card, connection_to
from maskwright.decoding.remote.labels import labels_on
from maskwright.decoding.remote.messages import messages_of
from maskwright.decoding.remote.server import Server, Unusable
from maskwright.decoding.results import Answer
from maskwright.decoding.task import Task

_Outcome = TypeVar("_Outcome")
# How soon a call that waits for a server can notice that it was cancelled.
_SECONDS_BETWEEN_DRAFTS = 0.05


class RemoteRunner:
    def __init__(self, server: Server) -> None:
        self._connection = connection_to(server)

    def drafts(self, task: Task, prompt: Prompt, *, streams: bool) -> Generator[bytes, None, Answer[Any]]:
        texts: queue.SimpleQueue[str | None] = queue.SimpleQueue()

        def requests() -> Waits[Answer[Any]]:
            card = yield self._connection.card()
            wire.check(task.grammar, task.options, card)
            return (yield from self._requests(task, card, prompt, texts.put if streams else None))

        steps, draft = requests(), b""
        state = self._next(steps, None)
        try:
            while isinstance(state, Future):
                state.add_done_callback(lambda _: texts.put(None))
                while True:
                    with suppress(queue.Empty):
                        if (text := texts.get(timeout=_SECONDS_BETWEEN_DRAFTS)) is None:
                            break
                        draft = text.encode(errors="replace")
                    yield draft
                state = self._next(steps, state)
            return state
        finally:
            if isinstance(state, Future):
                state.cancel()

    def as_finished(
        self, task: Task, prompts: Iterable[tuple[int, Prompt]], batch_tokens: int
    ) -> Generator[tuple[int, Answer[Any]], None, None]:
        """Raises at once if the server is of no use. If it becomes so, the remaining prompts get the error.

        The server bounds its own memory, so `batch_tokens` plays no part.
        """
        card = self._outcome_of(self._connection.card())
        wire.check(task.grammar, task.options, card)
        return self._as_finished(task, card, iter(prompts))

    def label_probabilities(
        self, labels: Sequence[str], prompt: Prompt, lists_labels: bool | None
    ) -> list[float]:
        messages, card = messages_of(prompt), self._outcome_of(self._connection.card())
        if len(labels) == 1:
            return [1.0]
        scorer = labels_on(self._connection, card, tuple(labels), lists_labels)
        return self._outcome_of(scorer.scored(messages)).probabilities

    def _as_finished(
        self, task: Task, card: Card, prompts: Iterator[tuple[int, Prompt]]
    ) -> Generator[tuple[int, Answer[Any]], None, None]:
        running: dict[Future[Any], tuple[int, Waits[Answer[Any]]]] = {}
        fatal: list[Exception] = []

        def advance(
            number: int, steps: Waits[Answer[Any]], done: Future[Any] | None
        ) -> Iterator[tuple[int, Answer[Any]]]:
            try:
                state = self._next(steps, done)
            except Exception as error:
                state = Answer(None, error, None)
                fatal.extend([error] if isinstance(error, Unusable) else [])
            if isinstance(state, Future):
                running[state] = number, steps
            else:
                yield number, state

        def advance_some() -> Iterator[tuple[int, Answer[Any]]]:
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                yield from advance(*running.pop(done), done)

        try:
            for number, prompt in prompts:
                while len(running) >= self._connection.server.concurrency:
                    yield from advance_some()
                if fatal:
                    yield number, Answer(None, fatal[0], None)
                else:
                    yield from advance(number, self._requests(task, card, prompt), None)
            while running:
                yield from advance_some()
        finally:
            for future in running:
                future.cancel()

    def _requests(
        self, task: Task, card: Card, prompt: Prompt, show: Callable[[str], None] | None = None
    ) -> Waits[Answer[Any]]:
        method, values = task.method_for_one()
        result = yield from RemoteAnswer(self._connection, card, method, prompt, show).requests()
        return task.answer_of(result, values)

    def _next(self, steps: Waits[Answer[Any]], done: Future[Any] | None) -> Future[Any] | Answer[Any]:
        """Hand the last request's outcome to the steps, and start their next request if they have one."""
        try:
            error = done and done.exception()
            return self._connection.start(steps.throw(error) if error else steps.send(done and done.result()))
        except StopIteration as end:
            answer: Answer[Any] = end.value
            return answer

    def _outcome_of(self, work: Coroutine[Any, Any, _Outcome]) -> _Outcome:
        future = self._connection.start(work)
        try:
            return future.result()
        finally:
            future.cancel()
