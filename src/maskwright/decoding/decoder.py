"""Stepping many requests through one model."""

from __future__ import annotations

import functools
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

import numpy as np

from maskwright.decoding.beams import BeamJob
from maskwright.decoding.chunks import PromptChunks
from maskwright.decoding.drafts import OwnDrafts, pace_of
from maskwright.decoding.job import Job, Search, Stepped
from maskwright.decoding.options import Logits, Options
from maskwright.decoding.output import Output, Unbudgeted
from maskwright.decoding.recovery import SamplingJob
from maskwright.decoding.results import Result
from maskwright.decoding.steps import GeneratorJob, Steps, to_its_end
from maskwright.decoding.tracing import traced
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.integrations.chat import token_ids
from maskwright.request.thinking import ThoughtLimit
from maskwright.vocabulary import Vocabulary

BATCH_TOKENS = 8192


class Model(Protocol):
    """What the decoder needs of a language model."""

    @property
    def vocab(self) -> Vocabulary: ...

    @property
    def max_length(self) -> int | None:
        """The most tokens that a prompt and its output may have together."""

    def logits(self, sequences: list[list[int]], /) -> Logits:
        """One row for each sequence: the logits of the token that follows it.

        Sequences are whole, and mostly extend those of the call before. A model that caches finds what it
        can reuse by their prefixes; that covers rewinds, beams and drafts alike.
        """


class Decoder:
    """Runs requests that share forward passes. Any thread may submit; one thread at a time may step.

    `batch_tokens` bounds the model's memory. A pass holds the oldest jobs whose sequences, padded to the
    longest, have no more tokens than that; the others wait. The oldest job always runs.

    With `prompt_chunk`, a pass reads at most that many tokens of a prompt, and an eighth of that while other
    jobs are writing. It is for a model that caches: any other would read the start again in each pass.
    """

    def __init__(
        self, model: Model, batch_tokens: int | None = None, prompt_chunk: int | None = None
    ) -> None:
        if not all(hasattr(model, name) for name in ("vocab", "max_length", "logits")):
            advice = "wrap a transformers model in maskwright.integrations.transformers.TransformersModel"
            raise TypeError(f"a model needs .vocab, .max_length and .logits(sequences); {advice}")
        self._model = model
        self._batch_tokens = batch_tokens
        self._chunks = PromptChunks(prompt_chunk) if prompt_chunk else None
        self._jobs: list[Stepped] = []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        """The number of jobs under way."""
        return len(self._jobs)

    def submit(self, prompt: Iterable[int], grammar: Grammar | None, options: Options | None = None) -> Job:
        """Add a request, to start at the next step. One that cannot succeed raises `ValueError` here."""
        options = options or Options()
        prompt = token_ids(prompt)
        search = search_for(self._model, prompt, grammar, options)
        return self.add(GeneratorJob(search, _searched_and_traced(search, options)))

    def add(self, job: Stepped) -> Job:
        with self._lock:
            self._jobs.append(job)
        return job

    def step(self) -> list[Job]:
        """Run one forward pass, and return the jobs in it. A job's failure goes to its `error`."""
        with self._lock:
            jobs = self._jobs[: self._how_many_fit()]
        pace_of(self._model.vocab).batch = max(len(jobs), 1) + getattr(self._model, "other_callers", 0)
        asked: dict[Stepped, list[list[int]]] = {}
        for job in jobs:
            with _failing(job):
                if queries := job.queries():
                    asked[job] = queries
        if asked:
            with _failing(*asked):
                self._run_pass(asked)
        with self._lock:
            self._jobs = [job for job in self._jobs if not job.done]
        return list(jobs)

    def run(self, prompt: Iterable[int], grammar: Grammar | None, options: Options | None = None) -> Result:
        """Submit a request and step until it is done."""
        job = self.submit(prompt, grammar, options)
        while not job.done:
            self.step()
        return job.result()

    def stream(self, job: Job) -> Iterator[str]:
        """Step until the job is done, yielding its text as it becomes final. Leaving early cancels it."""
        try:
            while True:
                if text := job.read():
                    yield text
                if job.done:
                    break
                if job not in self._jobs:
                    raise ValueError("the job belongs to another decoder")
                self.step()
        finally:
            job.cancel()
        job.result()

    def _run_pass(self, asked: dict[Stepped, list[list[int]]]) -> None:
        stand_ins = self._chunks.stand_ins([*asked.values()]) if self._chunks else [[] for _ in asked]
        sequences: list[list[int]] = []
        rows: dict[Stepped, slice] = {}
        for (job, queries), prefixes in zip(asked.items(), stand_ins, strict=True):
            if not prefixes:
                rows[job] = slice(len(sequences), len(sequences) + len(queries))
            sequences += prefixes or queries
        logits = logits_of(self._model, sequences)
        if self._chunks:
            self._chunks.note_pass(sequences)
        for job, own in rows.items():
            with _failing(job):
                job.advance(logits[own])

    def _how_many_fit(self) -> int:
        rows = longest = 0
        for count, job in enumerate(self._jobs if self._batch_tokens else ()):
            rows, longest = rows + job.rows, max(longest, job.length)
            if count and self._batch_tokens and rows * longest > self._batch_tokens:
                return count
        return len(self._jobs)


def search_for(
    model: Model,
    prompt: list[int],
    grammar: Grammar | None,
    options: Options,
    thought_limit: ThoughtLimit | None = None,
) -> Search:
    """Raises `ValueError` for a request that cannot succeed."""
    check_prompt(model, prompt)
    _check_ids("logit_bias", options.logit_bias, model.vocab)
    room, matcher, unbudgeted = room_after(model, prompt, options), None, None
    if grammar is not None:
        make = functools.partial(Matcher, grammar, model.vocab, natural_spelling=options.natural_spelling)
        matcher = make(max_tokens=room if options.budget else None)
        unbudgeted = Unbudgeted(make()) if options.budget else None
    output = Output(model.vocab, matcher, options.stop, unbudgeted, thought_limit)
    output.avoids_stops = options.stop_in_match != "always"
    if options.beams > 1:
        return BeamJob(prompt, output, options, room)
    search = SamplingJob(prompt, output, options, room)
    if options.drafts and getattr(model, "rewinds_cheaply", True):
        search.own_drafts = OwnDrafts(model.vocab, prompt)
    return search


def _searched_and_traced(search: Search, options: Options) -> Steps[list[Result]]:
    empty = search.output.fork()
    yield from to_its_end(search)
    return (yield from traced(search.results(), search.prompt, empty, options))


def room_after(model: Model, prompt: list[int], options: Options) -> int:
    """The most tokens that an output may have."""
    context = model.max_length
    if context is None:
        if options.max_tokens is None:
            raise ValueError("the model has no length limit, so max_tokens must be given")
        return int(options.max_tokens)
    return int(min(context - len(prompt), options.max_tokens or context))


def check_prompt(model: Model, prompt: list[int], room: int = 1) -> None:
    """Raise `ValueError` unless the model can go on from the prompt by `room` tokens."""
    if not prompt:
        raise ValueError("the prompt is empty; the model needs at least one token to go on from")
    _check_ids("the prompt", prompt, model.vocab)
    if model.max_length is not None and len(prompt) + room > model.max_length:
        raise ValueError(
            f"the prompt's {len(prompt):,} tokens fill the model's context of {model.max_length:,}"
        )


def logits_of(model: Model, sequences: list[list[int]]) -> Logits:
    count = len(sequences)
    # A model that is shared with other callers times the whole pass itself.
    with nullcontext() if hasattr(model, "other_callers") else pace_of(model.vocab).timing(sequences):
        logits = np.asarray(model.logits(sequences))
    if logits.ndim != 2 or len(logits) != count:
        raise ValueError(f"the model returned logits of shape {logits.shape} for {count} sequences")
    return logits


def _check_ids(name: str, tokens: Collection[int], vocab: Vocabulary) -> None:
    if tokens and not (min(tokens) >= 0 and max(tokens) < vocab.size):
        raise ValueError(f"{name} has a token id outside the vocabulary (0 to {vocab.size - 1})")


@contextmanager
def _failing(*jobs: Job) -> Iterator[None]:
    """Give an exception to these jobs, so that the rest of the batch goes on."""
    try:
        yield
    except Exception as error:
        for job in jobs:
            job.error = error
