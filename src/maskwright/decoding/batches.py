"""Many prompts under one constraint, at once."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar, overload

from maskwright.decoding.decoder import BATCH_TOKENS
from maskwright.decoding.inputs import Placement
from maskwright.decoding.python_types import Adapter
from maskwright.decoding.question import Prompt
from maskwright.decoding.results import Answer
from maskwright.decoding.runners import runner_for
from maskwright.decoding.task import Task, TextConstraint

if TYPE_CHECKING:
    from typing_extensions import TypeForm

# A log is not redrawn in place, so it gets fewer updates than a terminal.
_SECONDS_BETWEEN_LOGGED_UPDATES = 10
_Value = TypeVar("_Value")


@overload
def generate_many(
    model: Any,
    prompts: Iterable[Prompt],
    constraint: TextConstraint,
    *,
    batch_tokens: int = BATCH_TOKENS,
    progress: bool = True,
    trace: bool = False,
    **options: Any,
) -> list[Answer[str]]: ...
@overload
def generate_many(
    model: Any,
    prompts: Iterable[Prompt],
    constraint: type[_Value] | Adapter[_Value],
    *,
    batch_tokens: int = BATCH_TOKENS,
    progress: bool = True,
    trace: bool = False,
    **options: Any,
) -> list[Answer[_Value]]: ...
@overload
def generate_many(
    model: Any,
    prompts: Iterable[Prompt],
    constraint: TypeForm[_Value],
    *,
    batch_tokens: int = BATCH_TOKENS,
    progress: bool = True,
    trace: bool = False,
    **options: Any,
) -> list[Answer[_Value]]: ...
def generate_many(
    model: Any,
    prompts: Iterable[Prompt],
    constraint: Any,
    *,
    batch_tokens: int = BATCH_TOKENS,
    progress: bool = True,
    trace: bool = False,
    **options: Any,
) -> list[Answer[Any]]:
    """As `generate`, with an `Answer` for each prompt, in their order. One's error does not stop the others.

    The prompts in a forward pass, with their outputs so far, have at most `batch_tokens` tokens together.
    `progress` shows a bar on stderr.
    """
    listed = [] if isinstance(prompts, str) else list(prompts)
    if isinstance(prompts, str) or any(isinstance(prompt, Mapping | int) for prompt in listed):
        raise TypeError("prompts must be a list of prompts, each a text or a list; for one, use generate")
    check_batch_tokens(batch_tokens)
    placement = Placement.taken_from(options)
    task = Task(constraint, {**options, "trace": trace})
    answers = {}
    with runner_for(model, placement) as runner:
        finished = runner.as_finished(task, enumerate(listed), batch_tokens)
        with closing(finished), progress_bar(len(listed), shown=progress) as bar:
            for index, answer in finished:
                answers[index] = answer
                bar.update()
    return [answers[index] for index in range(len(listed))]


def check_batch_tokens(count: int) -> None:
    if type(count) is not int or count < 1:
        raise ValueError(f"batch_tokens must be a whole number of 1 or more, not {count!r}")


def progress_bar(total: int, *, done: int = 0, shown: bool = True) -> Any:
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_UPDATES
    return tqdm(total=total, initial=done, unit="row", mininterval=interval, disable=not shown)
