"""From a question to its answer on a server. Each `yield` hands out a request, and gets its reply back."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable
from typing import Any

from maskwright.cache.compilation import compilation_of
from maskwright.decoding.flow import Attempt, Flow, Waits
from maskwright.decoding.method import Method
from maskwright.decoding.options import DEFAULT_MAX_TOKENS, Options
from maskwright.decoding.question import Prompt
from maskwright.decoding.remote import wire
from maskwright.decoding.remote.certainties import byte_vocabulary, document_of
from maskwright.decoding.remote.connection import Card, Connection, Json
from maskwright.decoding.remote.labels import CannotScore, labels_on
from maskwright.decoding.remote.messages import messages_of
from maskwright.decoding.remote.replies import Reply, chat
from maskwright.decoding.remote.server import Refused
from maskwright.decoding.results import GenerationError, Result
from maskwright.decoding.validation import objection_to
from maskwright.engine.grammar import Grammar
from maskwright.instruction import after_objection, after_thought, user_text, with_instruction
from maskwright.request.policy import ROOM_FOR_ANSWER
from maskwright.request.recovery import Recovery

# A server cannot backtrack for our validator, so the model is told the objection. Each try is a whole answer.
_MOST_TRIES = 4
# How vLLM, SGLang and `maskwright serve` say that a prompt and its `max_tokens` do not fit.
_TOO_LONG = re.compile(r"context (length|of)|tokens.? is too large")


class RemoteAnswer(Flow):
    """Raises `ValueError` or `TypeError` at once for a prompt that cannot be answered.

    With `show`, answers are streamed, and that gets the text so far.
    """

    def __init__(
        self,
        connection: Connection,
        card: Card,
        method: Method,
        prompt: Prompt,
        show: Callable[[str], None] | None = None,
    ) -> None:
        self._connection, self._card, self._show = connection, card, show
        self._messages = messages_of(prompt)
        room = min(filter(None, (method.options.max_tokens, card.context)), default=DEFAULT_MAX_TOKENS)
        super().__init__(method, user_text(self._messages), room, byte_vocabulary())
        self._prompt_tokens = 0

    def requests(self) -> Waits[Result]:
        (result,) = (yield from self._answer(may_think_unasked=True)).results
        fields = {
            # Log probabilities under a mask do not show what the model wanted.
            pointer: each
            if each.overrode or self._card.host == wire.EMBEDDED
            else dataclasses.replace(each, overrode=None)
            for pointer, each in (result.fields or {}).items()
            if not math.isnan(each.probability)
        }
        return dataclasses.replace(result, fields=fields or None, prompt_tokens=self._prompt_tokens)

    def _label_probabilities(self) -> Waits[list[float] | None]:
        labels = labels_on(self._connection, self._card, self._method.labels, self._method.lists_labels)
        try:
            probabilities, self._prompt_tokens = yield labels.scored(self._messages)
        except CannotScore:
            return None
        return list(probabilities)

    def _finish_with_label(self, index: int) -> Attempt:
        return Attempt([Reply(self._method.labels[index], ending={"finish_reason": "stop"}).result()], [None])

    def _reply_freely(self, options: Options) -> Waits[Result]:
        reply = yield from self._ask(self._messages, "", None, options, None)
        text = "\n\n".join(filter(None, (reply.reasoning, reply.text)))
        return dataclasses.replace(reply.result(), text=text, thought=None)

    def _reply(
        self, grammar: Grammar | None, options: Options, thought: Result | None, *, is_final: bool
    ) -> Waits[Attempt]:
        messages: list[Any] = self._messages
        instruction = self._method.instruction
        if thought is not None:
            messages = list(after_thought(messages, thought.text))
            instruction = self._method.instruction_after_thought
        redone: list[Recovery] = []
        while True:
            reply = yield from self._ask(messages, instruction, grammar, options, self._show)
            result = dataclasses.replace(reply.result(), recoveries=tuple(redone))
            if result.finish_reason == "length":
                return Attempt([result], [None])
            reader = grammar and _reader_of(reply, grammar, is_json=self._method.is_json)
            objection = objection_to(options.validator, reply.text.encode())
            if objection is None:
                document = document_of(reply, reader, is_json=self._method.is_json) if reader else None
                return Attempt([dataclasses.replace(result, text=reply.text)], [document])
            if options.on_violation == "abort" or len(redone) + 1 == min(options.max_attempts, _MOST_TRIES):
                outcome = f"gave up after {len(redone) + 1} answers: " if redone else ""
                raise GenerationError(outcome + objection.explanation, reply.text, tuple(redone))
            self._tokens_written += result.answer_tokens
            redone.append(Recovery("redo", "validator", 0, None, objection.explanation))
            asked = with_instruction(messages, instruction)
            messages, instruction = (
                after_objection(asked, reply.text, objection.explanation),
                "",
            )

    def _ask(
        self,
        messages: list[Json],
        instruction: str,
        grammar: Grammar | None,
        options: Options,
        show: Callable[[str], None] | None,
    ) -> Waits[Reply]:
        """Only the server knows how long the prompt is, so what may not fit is given up when it says so.

        That is first `max_tokens`, which the context then bounds, and then the instruction, as locally.
        """
        fields, limit = wire.fields_for(self._card, grammar, options), options.max_tokens
        if limit and limit + self._tokens_written >= (self._card.context or math.inf):
            limit = None
        while True:
            body = {**fields, "messages": with_instruction(messages, instruction)}
            try:
                reply: Reply = yield chat(
                    self._connection, body | ({"max_tokens": limit} if limit else {}), show
                )
            except Refused as error:
                if "logprob" in str(error) and fields.pop("logprobs", None):
                    del fields["top_logprobs"]
                elif not (_TOO_LONG.search(str(error)) and (limit or instruction)):
                    raise
                elif limit:
                    limit = None
                else:
                    return (yield from self._ask(messages, "", grammar, options, show))
                continue
            result = reply.result()
            needed = min(ROOM_FOR_ANSWER, options.max_tokens or ROOM_FOR_ANSWER)
            if instruction and result.finish_reason == "length" and 0 < result.answer_tokens < needed:
                return (yield from self._ask(messages, "", grammar, options, show))
            self._prompt_tokens = self._prompt_tokens or result.prompt_tokens
            return reply


def _reader_of(reply: Reply, grammar: Grammar, *, is_json: bool) -> Grammar:
    """The grammar that matches the reply, or a `GenerationError`. A server may not have enforced it at all.

    White space around the text, which a parser of reasoning leaves, is dropped if it does not match. Keys may
    come in any order unless the caller chose one, since another backend has its own.
    """
    compilation = compilation_of(grammar)
    _, source, options = compilation.recipe
    for text in (reply.text, reply.text.strip()):
        if grammar.matches(text):
            reply.text = text
            return grammar
    if is_json and "property_order" not in options:
        options = {**compilation.recipe.front_end.with_defaults(options), "property_order": "any"}
        unordered = Grammar.from_json_schema(source, limits=compilation.limits, **options)
        if unordered.matches(text):
            reply.text = text
            return unordered
    raise GenerationError(
        "the server's reply does not satisfy the constraint; run it with Maskwright as its backend",
        reply.text,
    )
