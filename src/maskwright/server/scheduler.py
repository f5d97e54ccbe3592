"""The queue of requests, and the one thread that steps the decoder for them all."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from maskwright import metrics
from maskwright.decoding import Decoder, Model, Options, Result
from maskwright.decoding.answering import AnsweringJob
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.request.admission import compute_first_mask
from maskwright.request.compile_queue import ClientGone
from maskwright.server.errors import ApiError

# An eighth of this is read beside other replies. Less would gain little, since each pass has a fixed cost.
_PROMPT_CHUNK = 320

_REQUESTS = metrics.Metric("maskwright_server_requests", "gauge", "Requests running or waiting.")
_STEPS = metrics.Metric("maskwright_server_steps_total", "counter", "Decoder steps, each one forward pass.")
_CANCELLED = metrics.Metric("maskwright_server_cancelled_total", "counter", "Requests whose client left.")


class Sample(NamedTuple):
    """One job for the decoder. It makes `options.n_best` choices of the reply."""

    job: AnsweringJob
    grammar: Grammar | None
    options: Options


class Update(NamedTuple):
    """More text of one choice, and its result if that was the last."""

    choice: int
    text: str
    result: Result | None = None
    thought: str = ""
    """More of the free reply that `think` asked for."""


class Ticket:
    """A request's place in the queue. `updates` ends with `None` or an error."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.updates: asyncio.Queue[Update | Exception | None] = asyncio.Queue()
        self.samples = samples
        self.jobs: dict[AnsweringJob, int] = {}
        """The jobs under way, each with the index of its first choice."""
        self.cancelled = False
        self._loop = asyncio.get_running_loop()

    @property
    def rows(self) -> int:
        return sum(sample.options.beams for sample in self.samples)

    def post(self, update: Update | Exception | None) -> None:
        with suppress(RuntimeError):  # The loop has closed, after a forced exit.
            self._loop.call_soon_threadsafe(self.updates.put_nowait, update)


class Scheduler:
    """Runs up to `max_batch` sequences in each forward pass, with up to `max_queue` more requests held."""

    def __init__(self, model: Model, max_batch: int, max_queue: int) -> None:
        self._decoder = Decoder(
            model, prompt_chunk=_PROMPT_CHUNK if getattr(model, "reads_in_chunks", False) else None
        )
        self._vocab = model.vocab
        self._max_batch = max_batch
        self._capacity = max_batch + max_queue
        self._tickets: set[Ticket] = set()
        self._waiting: deque[Ticket] = deque()
        self._running: list[Ticket] = []
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name="maskwright-decoder", daemon=True)
        _REQUESTS.set(0)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Finish the requests that were submitted, then end the thread."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def check_room(self) -> None:
        """Asked before parsing and compiling too, so that a full server spends nothing on a request."""
        if len(self._tickets) >= self._capacity or self._stopping:
            metrics.record_refusal("queue_full")
            raise ApiError(503, "the server's queue is full; try again shortly", code="queue_full")

    def prepare(self, sample: Sample) -> None:
        """Make a first matcher on the caller's thread. On the decoder's, it would stall every stream."""
        if sample.grammar is not None:
            matcher = Matcher(sample.grammar, self._vocab, natural_spelling=sample.options.natural_spelling)
            compute_first_mask(matcher)

    def submit(self, samples: Sequence[Sample]) -> Ticket:
        """Only now does a request take a place, so those that wait for a compile crowd out no others."""
        with self._changed:
            self.check_room()
            ticket = Ticket(samples)
            self._tickets.add(ticket)
            _REQUESTS.set(len(self._tickets))
            self._waiting.append(ticket)
            self._changed.notify()
        return ticket

    def cancel(self, ticket: Ticket) -> None:
        """Stop a request's work and free its place. It does nothing to one that has ended."""
        with self._changed:
            ticket.cancelled = True
            self._changed.notify()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._running or self._stopping)
                if not (self._waiting or self._running):
                    return
                admitted = self._admit()
            for ticket in admitted:
                self._begin(ticket)
            if len(self._decoder):
                self._decoder.step()
                _STEPS.add()
            self._running = [ticket for ticket in self._running if self._report(ticket)]

    def _admit(self) -> list[Ticket]:
        for ticket in [ticket for ticket in self._waiting if ticket.cancelled]:
            self._waiting.remove(ticket)
            self._end_cancelled(ticket)
        admitted = []
        room = self._max_batch - sum(ticket.rows for ticket in self._running)
        while self._waiting and self._waiting[0].rows <= room:
            admitted.append(self._waiting.popleft())
            room -= admitted[-1].rows
        return admitted

    def _begin(self, ticket: Ticket) -> None:
        for index, sample in enumerate(ticket.samples):
            self._decoder.add(sample.job)
            ticket.jobs[sample.job] = index * sample.options.n_best
        self._running.append(ticket)

    def _report(self, ticket: Ticket) -> bool:
        """Pass on what the last step made. Returns whether the request goes on."""
        if ticket.cancelled:
            self._end_cancelled(ticket)
            return False
        try:
            for job, choice in list(ticket.jobs.items()):
                if job.done:
                    del ticket.jobs[job]
                    for rank, result in enumerate(job.results()):
                        if rank:
                            ticket.post(Update(choice + rank, result.text, result, result.thought or ""))
                        else:
                            ticket.post(Update(choice, job.read(), result, job.read_thought()))
                elif ticket.samples[0].options.stream:
                    update = Update(choice, job.read(), thought=job.read_thought())
                    if update.text or update.thought:
                        ticket.post(update)
        except Exception as error:
            self._end(ticket, error)
            return False
        if not ticket.jobs:
            self._end(ticket, None)
        return bool(ticket.jobs)

    def _end_cancelled(self, ticket: Ticket) -> None:
        _CANCELLED.add()
        self._end(ticket, ClientGone())

    def _end(self, ticket: Ticket, error: Exception | None) -> None:
        for job in ticket.jobs:
            job.cancel()
        with self._changed:
            self._tickets.discard(ticket)
            _REQUESTS.set(len(self._tickets))
        ticket.post(error)
