"""The probability of each label as the model's answer."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeVar, overload

from maskwright.decoding.inputs import Placement
from maskwright.decoding.python_types import labels_of
from maskwright.decoding.question import Prompt
from maskwright.decoding.runners import runner_for

_Member = TypeVar("_Member", bound=Enum)


@overload
def classify(model: Any, prompt: Prompt, labels: type[_Member], **options: Any) -> dict[_Member, float]: ...
@overload
def classify(model: Any, prompt: Prompt, labels: Iterable[str], **options: Any) -> dict[str, float]: ...
@overload
def classify(model: Any, prompt: Prompt, labels: object, **options: Any) -> dict[Any, float]: ...
def classify(
    model: Any, prompt: Prompt, labels: Any, *, instruction: bool | None = None, **placement: Any
) -> dict[Any, float]:
    """Each label's probability, normalised over the labels, the most probable first.

    `labels` is a list of texts, or an `Enum` or a `Literal`, whose members or values are then the keys. By
    default each label is scored both with and without a list of them in the prompt; `instruction` chooses one
    of the two. The label "none of these" stands for any other answer.
    The other arguments are as for `generate`.
    """
    meanings = labels_of(labels)  # A bad label shows before the model loads.
    with runner_for(model, Placement(**placement)) as runner:
        probabilities = runner.label_probabilities(list(meanings), prompt, instruction)
    return dict(sorted(zip(meanings.values(), probabilities, strict=True), key=lambda pair: -pair[1]))
