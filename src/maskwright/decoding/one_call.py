"""From a prompt and a constraint to valid output, in one call."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from maskwright.decoding.decoder import Decoder
from maskwright.decoding.inputs import Placement, model_of
from maskwright.decoding.python_types import Adapter
from maskwright.decoding.question import Prompt, refuse_several
from maskwright.decoding.results import Answer, describe_cut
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
    tokenizer; a `llama_cpp.Llama`; or a `Model`. `prompt` is a user's message, a list of chat messages, or
    token ids. `constraint` is a `Grammar`, a JSON Schema, a list of choices, or a type that pydantic knows.
    `options` are the fields of `Options`, the options of a schema, `instruction`, `think`, `fail_if_cut`,
    and for a named model `device`, `dtype` and `gpu_layers`.
    With `trace`, an `Answer` holds the value, its `fields` and the `thought`.

    Raises `GenerationError`, with the partial text, if `max_tokens` cuts the output off or no valid output
    is reached. With `budget=True` the output is closed in time instead, with a `BudgetWarning`.
    """
    refuse_several(prompt)
    placement = Placement.taken_from(options)
    task = Task(constraint, {**options, "trace": trace})
    loaded = model_of(model, placement)
    decoder, pending = Decoder(loaded), task.start(loaded, prompt)
    decoder.add(pending.job)
    while not pending.job.done:
        decoder.step()
    answer = task.answer(pending)
    if answer.error is not None:
        raise answer.error
    if answer.cut and (result := answer.result):
        warning = BudgetWarning(f"{describe_cut(result)}; raise max_tokens", result.cut_pointer)
        # `warnings.warn` shows a text once for each calling line, which would hide most answers of a loop.
        caller = sys._getframe(1)
        place = (caller.f_code.co_filename, caller.f_lineno, caller.f_globals.get("__name__"))
        warnings.warn_explicit(warning, BudgetWarning, *place)
    return answer if trace else answer.value
