"""From a question to its answer: the job behind `generate`, `batch` and the embedded server.

A mask makes an answer valid. The steps around it here make it right more often: labels are scored whole, a
value that the mask has bent is chosen again, quotes are held to the user's text, and a doubtful answer is
thought over. docs/answers.md has what each one gains.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from maskwright.decoding.decoder import Model, room_after, search_for
from maskwright.decoding.fields import Document
from maskwright.decoding.job import Search
from maskwright.decoding.label_scores import LabelScorer
from maskwright.decoding.method import Method
from maskwright.decoding.options import Options
from maskwright.decoding.output import Output
from maskwright.decoding.question import Question
from maskwright.decoding.quotes import QuoteChecker
from maskwright.decoding.recovery import SamplingJob
from maskwright.decoding.results import GenerationError, Result
from maskwright.decoding.steps import GeneratorJob, Steps, along, one_step, to_its_end
from maskwright.decoding.tracing import traced
from maskwright.decoding.validation import objection_to
from maskwright.decoding.values import Certainty, values_of
from maskwright.decoding.whole_values import WholeValues
from maskwright.engine.grammar import Grammar
from maskwright.engine.quotes import quoting_from

# A thought that nobody asked for is given up at this length, and not begun with less room than the second.
_LONGEST_UNASKED_THOUGHT = 512
_SHORTEST_UNASKED_THOUGHT = 32
_USUAL_ANSWER_TOKENS = 256
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "seed", "logit_bias")
_PENALTIES = ("presence_penalty", "frequency_penalty", "repetition_penalty")


class _Attempt(NamedTuple):
    """One answer. Only beam search has more than one result, and only a finished result has a document."""

    prompt: list[int]
    empty: Output
    results: list[Result]
    documents: list[Document | None]


class AnsweringJob(GeneratorJob):
    """Raises `ValueError` at once for a request that cannot succeed.

    `labels` lets jobs share their scores for an empty question. `prompt` saves encoding the question again.
    """

    def __init__(
        self,
        model: Model,
        question: Question,
        method: Method,
        labels: LabelScorer | None = None,
        prompt: list[int] | None = None,
    ) -> None:
        if method.think is True and question.is_ids:
            raise ValueError("thinking adds to the prompt, so give the prompt as text and not as token ids")
        if method.has_quotes and question.is_ids:
            raise ValueError("a quote needs the user's text, so give the prompt as text or pass quote_from")
        self._model, self._question, self._method = model, question, method
        self._prompt = prompt or question.tokens(method.instruction, method.options.max_tokens)
        self._room = room_after(model, self._prompt, method.options)
        self._strict = method.grammar
        """The grammar with its quotes held to the user's text."""
        if method.grammar is not None and method.has_quotes:
            self._strict = quoting_from(question.text, method.grammar)
        self._grammar = method.loose_grammar or self._strict
        super().__init__(self._search_for(self._prompt, self._grammar, method.options), self._answer())
        self._labels = labels or (
            LabelScorer(model, method.labels, method.lists_labels) if method.labels else None
        )
        self._whole_values: WholeValues | None = None
        self._thinking: Search | None = None
        self._is_final = False
        """The search under way writes the answer itself, and nothing will replace it."""
        self._tokens_written = 0

    @property
    def usual_size(self) -> int:
        """The tokens that it keeps in the model's cache, if its answer is of the usual length."""
        if self._labels:
            return self._labels.rows * (len(self._prompt) + self._labels.list_length)
        return (len(self._prompt) + min(self._room, _USUAL_ANSWER_TOKENS)) * self._search.rows

    def read_thought(self) -> str:
        """As `read`, for a thought that `think=True` asked for. Any other may yet be dropped."""
        return self._thinking.read() if self._thinking and self._method.think is True else ""

    def final_text(self) -> bytes:
        text = self._search.final_text() if self._is_final else b""
        return text[: self._whole_values.settled_length()] if text and self._whole_values else text

    def _answer(self) -> Steps[list[Result]]:
        method = self._method
        may_doubt = method.think == "auto" and method.weighs_values and self._question.ends_replies
        thought = None
        if method.think is True:
            thought, attempt = yield from self._think_first()
        else:
            attempt = yield from self._answer_directly(is_final=not may_doubt)
            if may_doubt and (document := attempt.documents[0]) and document.is_doubtful:
                thought, attempt = (yield from self._think_over(attempt)) or (None, attempt)
        results = yield from traced(attempt.results, attempt.prompt, attempt.empty, method.options)
        unseen = self._tokens_written - sum(len(result.token_ids) for result in results)
        return [
            dataclasses.replace(
                result,
                prompt_tokens=len(self._prompt),
                forward_passes=self._passes,
                thought=thought and thought.text,
                thinking_tokens=0 if rank else unseen,
                thinking_ended_early=result.thinking_ended_early or _was_ended(thought, result),
                fields=document.fields(self._question.text) if document and method.reports_fields else None,
            )
            for rank, (result, document) in enumerate(zip(results, attempt.documents, strict=True))
        ]

    def _answer_directly(self, *, is_final: bool) -> Steps[_Attempt]:
        labels = self._labels
        if labels and not self._question.is_ids and self._room > labels.longest:
            return (yield from self._choose_label(labels))
        return (yield from self._write(self._prompt, self._method.options, is_final=is_final))

    def _think_first(self) -> Steps[tuple[Result, _Attempt]]:
        """A thought that is cut off leaves no answer, unless a budget or a limit asked to end it."""
        limit = self._method.thought_tokens
        if limit is None and self._method.options.budget:
            limit = self._room // 2
        room = self._room if limit is None else min(limit, self._room)
        thought = yield from self._think(room)
        if self._tokens_written >= self._room or (limit is None and thought.finish_reason == "length"):
            cut = dataclasses.replace(thought, text="", token_ids=(), finish_reason="length")
            return thought, _Attempt(self._prompt, self._search.output, [cut], [None])
        return thought, (yield from self._answer_after(thought, is_final=True))

    def _think_over(self, direct: _Attempt) -> Steps[tuple[Result, _Attempt] | None]:
        """`None` keeps the direct answer: thinking that nobody asked for must not fail a request."""
        room = self._room - self._tokens_written - 2 * len(direct.results[0].token_ids)
        if room < _SHORTEST_UNASKED_THOUGHT:
            return None
        try:
            thought = yield from self._think(min(room, _LONGEST_UNASKED_THOUGHT))
            if thought.finish_reason != "stop":
                return None
            attempt = yield from self._answer_after(thought, is_final=False)
        except (GenerationError, ValueError):
            return None
        return (thought, attempt) if attempt.results[0].finish_reason == "stop" else None

    def _think(self, max_tokens: int) -> Steps[Result]:
        """The model's free reply to the bare question."""
        sampling = {name: getattr(self._method.options, name) for name in (*_SAMPLING, *_PENALTIES)}
        options = Options(max_tokens=max(max_tokens, 1), on_violation="resample", **sampling)
        self._thinking = self._search_for(self._question.tokens(), None, options)
        yield from to_its_end(self._thinking)
        self._tokens_written += self._thinking.result().completion_tokens
        return self._thinking.result()

    def _answer_after(self, thought: Result, *, is_final: bool) -> Steps[_Attempt]:
        options = dataclasses.replace(self._method.options, max_tokens=self._room - self._tokens_written)
        question = self._question.after(thought.text)
        prompt = question.tokens(self._method.instruction_after_thought, options.max_tokens)
        self._search = self._search_for(prompt, self._grammar, options)
        return (yield from self._write(prompt, options, is_final=is_final))

    def _choose_label(self, labels: LabelScorer) -> Steps[_Attempt]:
        probabilities = yield from labels.probabilities(self._question)
        search, empty = self._search, self._search.output.fork()
        assert isinstance(search, SamplingJob)
        validator = self._method.options.validator
        objection = None
        for index in (-probabilities).argsort(kind="stable").tolist():
            label = labels.labels[index]
            if (objection := objection_to(validator, label.encode())) is None:
                result = search.finish_with(labels.tokens_of(index))
                self._tokens_written += result.completion_tokens
                certainty = Certainty(float(probabilities[index]))
                return _Attempt(self._prompt, empty, [result], [Document(label, {(): certainty}, False)])
        assert objection is not None
        raise GenerationError(f"{objection.explanation}; no other choice is left", label)

    def _write(self, prompt: list[int], options: Options, *, is_final: bool) -> Steps[_Attempt]:
        """Run the search that is ready, and hold its quotes to the user's text."""
        self._is_final = is_final and not self._method.loose_grammar
        attempt = yield from self._run(options)
        if not (self._method.loose_grammar and self._strict and attempt.documents[0]):
            return attempt
        checker = QuoteChecker(self._method.loose_grammar, self._strict, self._model.vocab)
        if mended := _mended(attempt, checker, options):
            return mended
        self._search = self._search_for(prompt, self._strict, options)
        forced = yield from self._run(options)
        return _mended(attempt, checker, options, forced.documents[0]) or forced

    def _run(self, options: Options) -> Steps[_Attempt]:
        search, method = self._search, self._method
        empty, self._whole_values = search.output.fork(), None
        if isinstance(search, SamplingJob) and method.chooses_whole_values:
            self._whole_values = WholeValues(search, options, is_json=method.is_json)
        needs_scores = method.reports_fields or method.loose_grammar is not None or method.weighs_values
        search.keeps_scores = needs_scores and method.grammar is not None
        while not search.done:
            yield from one_step(search)
            if search.done and search.keeps_scores:
                yield from self._score_the_rest(search)
            if self._whole_values:
                yield from self._whole_values.check()
        results = search.results()
        self._tokens_written += sum(result.completion_tokens for result in results)
        documents = [self._document(*pair) for pair in zip(results, search.outputs, strict=True)]
        return _Attempt(search.prompt, empty, results, documents)

    def _score_the_rest(self, search: Search) -> Steps[None]:
        """Beam search keeps no scores, and no pass follows the tokens that a grammar forces at its end."""
        for output in search.outputs:
            values = values_of(output, is_json=self._method.is_json)
            positions = [at for value in values for at in value.positions if output.scores[at] is None]
            if any(output.text_of(output.tokens[at]).strip(b'"]}, \n') for at in positions):
                yield from along(search.prompt, output.tokens, positions, output.score)

    def _document(self, result: Result, output: Output) -> Document | None:
        if not self._search.keeps_scores or result.finish_reason not in ("stop", "budget"):
            return None
        certainties = []
        for value in values_of(output, is_json=self._method.is_json):
            was_bent = self._whole_values is not None and self._whole_values.was_chosen_again(value)
            certainties.append(value.certainty()._replace(overrode=True) if was_bent else value.certainty())
        return Document.of(result.text, certainties, is_json=self._method.is_json)

    def _search_for(self, prompt: list[int], grammar: Grammar | None, options: Options) -> Search:
        limit = self._method.thought_limit if grammar else None
        return search_for(self._model, prompt, grammar, options, limit)


def _mended(
    attempt: _Attempt, checker: QuoteChecker, options: Options, forced: Document | None = None
) -> _Attempt | None:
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
    return thought is not None and thought.finish_reason == "length" and bool(answer.token_ids)
