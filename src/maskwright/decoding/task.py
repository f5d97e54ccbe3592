"""A constraint with its options, as `generate`, `generate_many` and the command line put it to a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from maskwright.cache.compilation import compilation_of
from maskwright.decoding.answering import AnsweringJob
from maskwright.decoding.decoder import Model
from maskwright.decoding.label_scores import LabelScorer
from maskwright.decoding.method import Method
from maskwright.decoding.options import Options
from maskwright.decoding.partials import data_so_far, text_so_far
from maskwright.decoding.python_types import Typed, is_python_type, typed
from maskwright.decoding.question import Prompt, Question
from maskwright.decoding.results import Answer, GenerationError, Result, describe_cut
from maskwright.engine.grammar import Grammar
from maskwright.frontends.json_schema.options import SchemaOptions
from maskwright.frontends.options import declared_in
from maskwright.frontends.source import nearest
from maskwright.instruction import instruction_if

TextConstraint = Grammar | Mapping[str, Any] | bool | str | list[str] | tuple[str, ...] | None
"""The constraints whose answer is text, and not a value of a Python type."""


class Pending(NamedTuple):
    job: AnsweringJob
    values: dict[str, Any]
    """What the Python type made of each text that it let pass."""


class Task:
    """Compiles the constraint and checks the options, so that a mistake shows before any model is loaded."""

    def __init__(self, constraint: Any, keywords: Mapping[str, Any]) -> None:
        given = dict(keywords)
        _check_names(given)
        wanted = given.pop("instruction", None)
        if wanted is not None and not isinstance(wanted, bool):
            raise ValueError(f"instruction must be True, False or None, not {wanted!r}")
        think = given.pop("think", "auto")
        if not isinstance(think, bool) and think != "auto":
            raise ValueError(f'think must be True, False or "auto", not {think!r}')
        self._fails_if_cut = _switch(given, "fail_if_cut", not given.get("budget"))
        for_writing = _switch(given, "for_writing", True)
        schema_options = {name: given.pop(name) for name in declared_in(SchemaOptions) if name in given}
        self.options = Options(**{"natural_spelling": for_writing, **given})
        if self.options.stream:
            raise ValueError("generate returns the whole output; to stream one, use maskwright.stream")
        if self.options.n_best > 1:
            raise ValueError(
                "generate returns one output; for the n best, use Decoder.submit and Job.results"
            )
        self._type: Typed | None = None
        if is_python_type(constraint):
            self._type = typed(constraint, as_json=bool(schema_options), wraps_numbers=wanted is not False)
            constraint = self._type.constraint
        self.grammar = _grammar_of(constraint, for_writing, schema_options)
        self._method = Method(self.grammar, self.options, instruction_if(wanted, self.grammar), wanted, think)
        self._labels: LabelScorer | None = None

    def start(self, model: Model, prompt: Prompt, *, stream: bool = False) -> Pending:
        """A job for `Decoder.add`. A prompt that cannot be answered raises `ValueError` or `TypeError`."""
        method, values = self.method_for_one(stream=stream)
        if method.labels and (self._labels is None or self._labels.model is not model):
            self._labels = LabelScorer(model, method.labels, method.lists_labels)
        return Pending(AnsweringJob(model, Question.put_to(model, prompt), method, self._labels), values)

    def method_for_one(self, *, stream: bool = False) -> tuple[Method, dict[str, Any]]:
        """For one prompt. Its validator fills the dict with what the Python type makes of each text."""
        kind = self._type
        options = dataclasses.replace(self.options, stream=True) if stream else self.options
        values: dict[str, Any] = {}
        if kind is not None:
            # A type's own validators can refuse what its schema allows.
            def validate(text: str) -> object:
                inner = kind.unwrap(text)
                values[text] = kind.read(inner)
                return None if self.options.validator is None else self.options.validator(inner)

            options = dataclasses.replace(options, validator=validate)
        return self._method.with_options(options), values

    def partial_value(self, draft: bytes) -> Any:
        """What a stream shows of an unfinished answer, or `None`. Half of a label or a number is no value."""
        is_label = self.grammar is not None and compilation_of(self.grammar).recipe.front_end.is_only_labels
        if is_label or (self._type and self._type.unwrap is not str):
            return None
        return (data_so_far if self._type and self._method.is_json else text_so_far)(draft) or None

    def answer(self, pending: Pending) -> Answer[Any]:
        """For a job that is done."""
        if pending.job.error is not None:
            return Answer(None, pending.job.error, None)
        return self.answer_of(pending.job.result(), pending.values)

    def answer_of(self, result: Result, values: Mapping[str, Any]) -> Answer[Any]:
        if objection := self._objection(result):
            return Answer(None, GenerationError(objection, result.text, result.recoveries), result)
        if self._type and result.fields and self._type.unwrap(result.text) != result.text:
            # The caller never sees the object in which a number was asked for.
            result = dataclasses.replace(result, fields={"": list(result.fields.values())[-1]})
        return Answer(values.get(result.text, result.text), None, result)

    def _objection(self, result: Result) -> str | None:
        is_invalid = result.finish_reason == "length" and self.grammar is not None
        if is_invalid or (result.finish_reason != "stop" and self._fails_if_cut):
            return f"{describe_cut(result)}; raise max_tokens"
        return None


def _check_names(given: Mapping[str, Any]) -> None:
    # Log probabilities are only on a `Result`, which these calls do not return.
    decoding = [field.name for field in dataclasses.fields(Options) if field.name != "logprobs"]
    known = [*decoding, *declared_in(SchemaOptions), "instruction", "think", "fail_if_cut"]
    for name in given.keys() - set(known):
        near = nearest(name, known)
        raise TypeError(f"there is no option {name!r}" + (f"; did you mean {near!r}?" if near else ""))


def _switch(given: dict[str, Any], name: str, default: bool) -> bool:
    value = given.pop(name, default)
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return value


def _grammar_of(constraint: Any, for_writing: bool, options: dict[str, Any]) -> Grammar | None:
    if isinstance(constraint, list | tuple):
        return Grammar.from_choice(list(constraint), for_writing=for_writing, **options)
    if constraint is not None and not isinstance(constraint, Grammar):
        return Grammar.from_json_schema(constraint, for_writing=for_writing, **options)
    if options:
        cause = (
            "there is no schema"
            if constraint is None
            else "a Grammar keeps the options that it was made with"
        )
        raise TypeError(f"{next(iter(options))} cannot apply, since {cause}")
    return constraint
