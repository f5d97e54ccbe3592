"""The order in which a question is answered, for a model in this process and for a server alike.

The model answers directly, or thinks first. A doubtful answer is thought over, and quotes are held to the
user's text. docs/answers.md has what each step gains. How a reply is written is left to a subclass, whose
methods are generators: they yield what they must wait for, and the flow only passes that on.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from maskwright.decoding.fields import Document
from maskwright.decoding.method import Method
from maskwright.decoding.options import Options
from maskwright.decoding.output import Output
from maskwright.decoding.quotes import QuoteChecker
from maskwright.decoding.results import GenerationError, Result
from maskwright.decoding.validation import objection_to
from maskwright.engine.grammar import Grammar
from maskwright.engine.quotes import quoting_from
from maskwright.vocabulary import Vocabulary

_Outcome = TypeVar("_Outcome")
Waits = Generator[Any, Any, _Outcome]
SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
"""The options that hold for a thought too."""
# A thought that nobody asked for is given up at this length, and not begun with less room than the second.
_LONGEST_UNASKED_THOUGHT = 512
_SHORTEST_UNASKED_THOUGHT = 32


class Attempt(NamedTuple):
    """One answer. Only beam search has more than one result, and only a finished result has a document."""

    results: list[Result]
    documents: list[Document | None]
    start: tuple[list[int], Output] | None = None
    """The prompt and the empty output that a local model began with, from which a trace is made."""


class Flow(ABC):
    """`user_text` is what quotes stand in, and `room` the most tokens that the model may write in all."""

    def __init__(self, method: Method, user_text: str, room: int, vocab: Vocabulary) -> None:
        self._method, self._user_text, self._room, self._vocab = method, user_text, room, vocab
        self._strict = method.grammar
        """The grammar with its quotes held to the user's text."""
        if method.grammar is not None and method.has_quotes:
            self._strict = quoting_from(user_text, method.grammar)
        self._grammar = method.loose_grammar or self._strict
        self._tokens_written = 0

    @abstractmethod
    def _label_probabilities(self) -> Waits[list[float] | None]:
        """One for each of the method's labels, or `None` if a mask has to choose among them."""

    @abstractmethod
    def _finish_with_label(self, index: int) -> Attempt:
        """The result for a label that was scored. It needs no document."""

    @abstractmethod
    def _reply_freely(self, options: Options) -> Waits[Result]:
        """To the bare question."""

    @abstractmethod
    def _reply(
        self, grammar: Grammar | None, options: Options, thought: Result | None, *, is_final: bool
    ) -> Waits[Attempt]:
        """`is_final` says that nothing will replace this reply."""

    def _answer(self, *, may_think_unasked: bool) -> Waits[Attempt]:
        method = self._method
        may_doubt = method.think == "auto" and method.weighs_values and may_think_unasked
        thought = None
        if method.think is True:
            thought, attempt = yield from self._think_first()
        else:
            attempt = yield from self._answer_directly(is_final=not may_doubt)
            if may_doubt and (document := attempt.documents[0]) and document.is_doubtful:
                thought, attempt = (yield from self._think_over(attempt)) or (None, attempt)
        unseen = self._tokens_written - sum(result.answer_tokens for result in attempt.results)
        results = [
            dataclasses.replace(
                result,
                thought=thought.text if thought else result.thought,
                thinking_tokens=0 if rank else unseen,
                thinking_ended_early=result.thinking_ended_early or _was_ended(thought, result),
                fields=document.fields(self._user_text) if document and method.reports_fields else None,
            )
            for rank, (result, document) in enumerate(zip(attempt.results, attempt.documents, strict=True))
        ]
        return attempt._replace(results=results)

    def _answer_directly(self, *, is_final: bool) -> Waits[Attempt]:
        if self._method.labels and (probabilities := (yield from self._label_probabilities())):
            return self._choose_label(dict(zip(self._method.labels, probabilities, strict=True)))
        return (yield from self._write(self._method.options, None, is_final=is_final))

    def _think_first(self) -> Waits[tuple[Result, Attempt]]:
        """A thought that is cut off leaves no answer, unless a budget or a limit asked to end it."""
        limit = self._method.thought_tokens
        if limit is None and self._method.options.budget:
            limit = self._room // 2
        room = self._room if limit is None else min(limit, self._room)
        thought = yield from self._think(room)
        if self._tokens_written >= self._room or (limit is None and thought.finish_reason == "length"):
            cut = dataclasses.replace(thought, text="", token_ids=(), remote_tokens=0, finish_reason="length")
            return thought, Attempt([cut], [None])
        return thought, (yield from self._answer_after(thought, is_final=True))

    def _think_over(self, direct: Attempt) -> Waits[tuple[Result, Attempt] | None]:
        """`None` keeps the direct answer: thinking that nobody asked for must not fail a request."""
        room = self._room - self._tokens_written - 2 * direct.results[0].answer_tokens
        # A model that thinks by itself has done so already.
        if room < _SHORTEST_UNASKED_THOUGHT or direct.results[0].thought:
            return None
        try:
            thought = yield from self._think(min(room, _LONGEST_UNASKED_THOUGHT))
            if thought.finish_reason != "stop":
                return None
            attempt = yield from self._answer_after(thought, is_final=False)
        except (GenerationError, ValueError):
            return None
        return (thought, attempt) if attempt.results[0].finish_reason == "stop" else None

    def _think(self, max_tokens: int) -> Waits[Result]:
        sampling = {name: getattr(self._method.options, name) for name in SAMPLING}
        options = Options(max_tokens=max(max_tokens, 1), on_violation="resample", **sampling)
        thought = yield from self._reply_freely(options)
        self._tokens_written += thought.completion_tokens
        return thought

    def _answer_after(self, thought: Result, *, is_final: bool) -> Waits[Attempt]:
        options = dataclasses.replace(self._method.options, max_tokens=self._room - self._tokens_written)
        return (yield from self._write(options, thought, is_final=is_final))

    def _choose_label(self, probabilities: dict[str, float]) -> Attempt:
        objection = None
        for label in sorted(probabilities, key=lambda each: -probabilities[each]):
            if (objection := objection_to(self._method.options.validator, label.encode())) is None:
                attempt = self._counted(self._finish_with_label(self._method.labels.index(label)))
                result = dataclasses.replace(attempt.results[0], labels=probabilities)
                return Attempt([result], [Document.of_text(label, probabilities[label])], attempt.start)
        assert objection is not None
        raise GenerationError(f"{objection.explanation}; no other choice is left", label)

    def _write(self, options: Options, thought: Result | None, *, is_final: bool) -> Waits[Attempt]:
        """A reply whose quotes are held to the user's text."""
        loose = self._method.loose_grammar
        is_final = is_final and not loose
        attempt = self._counted((yield from self._reply(self._grammar, options, thought, is_final=is_final)))
        if not (loose and self._strict and attempt.documents[0]):
            return attempt
        checker = QuoteChecker(loose, self._strict, self._vocab)
        if mended := _mended(attempt, checker, options):
            return mended
        forced = self._counted((yield from self._reply(self._strict, options, thought, is_final=False)))
        return _mended(attempt, checker, options, forced.documents[0]) or forced

    def _counted(self, attempt: Attempt) -> Attempt:
        self._tokens_written += sum(result.completion_tokens for result in attempt.results)
        return attempt


def _mended(
    attempt: Attempt, checker: QuoteChecker, options: Options, forced: Document | None = None
) -> Attempt | None:
    """`None` if a result needs a quote that only the mask can supply, or the validator objects to it."""
    results, documents = [], []
    for result, document in zip(attempt.results, attempt.documents, strict=True):
        mended = document and checker.mended(document, forced)
        if not mended or (
            mended.text != result.text and objection_to(options.validator, mended.text.encode())
        ):
            return None
        results.append(dataclasses.replace(result, text=mended.text))
        documents.append(mended)
    return attempt._replace(results=results, documents=[*documents])


def _was_ended(thought: Result | None, answer: Result) -> bool:
    return thought is not None and thought.finish_reason == "length" and bool(answer.answer_tokens)
