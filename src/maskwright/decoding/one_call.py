"""From a prompt and a constraint to valid output, in one call."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from maskwright.decoding.inputs import Placement
from maskwright.decoding.python_types import Adapter
from maskwright.decoding.question import Prompt, refuse_several
from maskwright.decoding.results import Answer, describe_cut
from maskwright.decoding.runners import runner_for
from maskwright.decoding.task import Task, TextConstraint
from maskwright.errors import BudgetWarning

if TYPE_CHECKING:
    from typing_extensions import TypeForm

_Value = TypeVar("_Value")


@overload
def generate(
    model: Any,
    prompt: Prompt,
    constraint: TextConstraint,
    *,
    trace: Literal[False] = False,
    **options: Any,
) -> str: ...
@overload
def generate(
    model: Any,
    prompt: Prompt,
    constraint: type[_Value] | Adapter[_Value],
    *,
    trace: Literal[False] = False,
    **options: Any,
) -> _Value: ...
@overload
def generate(
    model: Any,
    prompt: Prompt,
    constraint: TypeForm[_Value],
    *,
    trace: Literal[False] = False,
    **options: Any,
) -> _Value: ...
@overload
def generate(
    model: Any, prompt: Prompt, constraint: Any, *, trace: Literal[True], **options: Any
) -> Answer[Any]: ...
def generate(model: Any, prompt: Prompt, constraint: Any, *, trace: bool = False, **options: Any) -> Any:
    """Return text that satisfies the constraint, or a value if the constraint is a Python type.

    `model` is a hub name, a folder or a `.gguf` file; a transformers model, alone or in a pair with its
    tokenizer; a `llama_cpp.Llama`; a `Model`; or a server's address, or a `Server`.
    `prompt` is a user's message, a list of chat messages, or token ids.
    `constraint` is a `Grammar`, a JSON Schema, a list of choices, or a type that pydantic knows.
    `options` are the fields of `Options`, the options of a schema, `instruction`, `think`, `fail_if_cut`,
    and for a named model `device`, `dtype` and `gpu_layers`.
    With `trace`, an `Answer` holds the value, its `fields` and the `thought`.

    Raises `GenerationError`, with the partial text, if `max_tokens` cuts the output off or no valid output
    is reached. With `budget=True` the output is closed in time instead, with a `BudgetWarning`.
    """
    *_, answer = filter(None, call(model, prompt, constraint, {**options, "trace": trace}, streams=False))
    return delivered(answer, trace=trace)


def call(
    model: Any, prompt: Prompt, constraint: Any, options: dict[str, Any], *, streams: bool
) -> Generator[Any, None, None]:
    """Yields each new partial value if it `streams`, and last the `Answer`. Closing it stops the work.

    In between it yields `None`, so that whoever runs it can soon notice that it is no longer wanted.
    """
    refuse_several(prompt)
    placement = Placement.taken_from(options)
    task, shown = Task(constraint, options), None
    with (
        runner_for(model, placement) as runner,
        closing(runner.drafts(task, prompt, streams=streams)) as drafts,
    ):
        try:
            while True:
                draft = next(drafts)
                partial = task.partial_value(draft) if draft else None
                is_new = partial is not None and repr(partial) != shown
                shown = repr(partial) if is_new else shown
                yield partial if is_new else None
        except StopIteration as end:
            answer = end.value
    yield answer


def delivered(answer: Answer[Any], *, trace: bool) -> Any:
    """What a public function returns for it. A warning points at that function's caller."""
    if answer.error is not None:
        raise answer.error
    if answer.cut and (result := answer.result):
        warning = BudgetWarning(f"{describe_cut(result)}; raise max_tokens", result.cut_pointer)
        # `warnings.warn` shows a text once for each calling line, which would hide most answers of a loop.
        caller = sys._getframe(2)
        place = (caller.f_code.co_filename, caller.f_lineno, caller.f_globals.get("__name__"))
        warnings.warn_explicit(warning, BudgetWarning, *place)
    return answer if trace else answer.value
