"""From a question to its answer on a local model: the job behind `generate`, `batch` and the embedded server.

It takes the steps of `flow.py` with the model's logits at hand. So labels are scored whole, each value has
the model's own probability, and a value that the mask has bent is chosen again.
"""

from __future__ import annotations

import dataclasses

from maskwright.decoding.decoder import Model, room_after, search_for
from maskwright.decoding.fields import Document
from maskwright.decoding.flow import Attempt, Flow
from maskwright.decoding.job import Search
from maskwright.decoding.label_scores import LabelScorer
from maskwright.decoding.method import Method
from maskwright.decoding.options import Options
from maskwright.decoding.output import Output
from maskwright.decoding.question import Question
from maskwright.decoding.recovery import SamplingJob
from maskwright.decoding.results import Result
from maskwright.decoding.steps import GeneratorJob, Steps, along, one_step, to_its_end
from maskwright.decoding.tracing import traced
from maskwright.decoding.values import values_of
from maskwright.decoding.whole_values import WholeValues
from maskwright.engine.grammar import Grammar

_USUAL_ANSWER_TOKENS = 256


class AnsweringJob(GeneratorJob, Flow):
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
        self._model, self._question = model, question
        self._prompt = prompt or question.tokens(method.instruction, method.options.max_tokens)
        room = room_after(model, self._prompt, method.options)
        Flow.__init__(self, method, question.text, room, model.vocab)
        search = self._search_for(self._prompt, self._grammar, method.options)
        GeneratorJob.__init__(self, search, self._answer_and_trace())
        self._labels = labels or (
            LabelScorer(model, method.labels, method.lists_labels) if method.labels else None
        )
        self._whole_values: WholeValues | None = None
        self._thinking: Search | None = None
        self._is_final = False
        """The search under way writes the answer itself, and nothing will replace it."""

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

    def draft(self) -> bytes:
        """The answer as far as it is written. Unlike `final_text`, any of it may yet change."""
        return bytes(self._search.output.text)

    def _answer_and_trace(self) -> Steps[list[Result]]:
        attempt = yield from self._answer(may_think_unasked=self._question.ends_replies)
        prompt, empty = attempt.start or (self._prompt, self._search.output)
        results = yield from traced(attempt.results, prompt, empty, self._method.options)
        return [
            dataclasses.replace(result, prompt_tokens=len(self._prompt), forward_passes=self._passes)
            for result in results
        ]

    def _label_probabilities(self) -> Steps[list[float] | None]:
        labels = self._labels
        if labels is None or self._question.is_ids or self._room <= labels.longest:
            return None
        return [*map(float, (yield from labels.probabilities(self._question)))]

    def _finish_with_label(self, index: int) -> Attempt:
        search, start = self._search, (self._prompt, self._search.output.fork())
        assert self._labels
        assert isinstance(search, SamplingJob)
        return Attempt([search.finish_with(self._labels.tokens_of(index))], [None], start)

    def _reply_freely(self, options: Options) -> Steps[Result]:
        self._thinking = self._search_for(self._question.tokens(), None, options)
        yield from to_its_end(self._thinking)
        return self._thinking.result()

    def _reply(
        self, grammar: Grammar | None, options: Options, thought: Result | None, *, is_final: bool
    ) -> Steps[Attempt]:
        """The search for a direct answer is there from the start."""
        if thought is not None:
            question = self._question.after(thought.text)
            prompt = question.tokens(self._method.instruction_after_thought, options.max_tokens)
            self._search = self._search_for(prompt, grammar, options)
        elif self._search.done:
            self._search = self._search_for(self._prompt, grammar, options)
        self._is_final = is_final
        return (yield from self._run(options))

    def _run(self, options: Options) -> Steps[Attempt]:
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
        documents = [self._document(*pair) for pair in zip(results, search.outputs, strict=True)]
        return Attempt(results, documents, (search.prompt, empty))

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
