"""The probability of each label as the model's answer."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeVar, overload

from maskwright.decoding.decoder import logits_of
from maskwright.decoding.inputs import Placement, model_of
from maskwright.decoding.label_scores import LabelScorer
from maskwright.decoding.python_types import labels_of
from maskwright.decoding.question import Prompt, Question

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
    of the two. The other arguments are as for `generate`.
    """
    meanings = labels_of(labels)  # A bad label shows before the model loads.
    loaded = model_of(model, Placement(**placement))
    scorer = LabelScorer(loaded, list(meanings), instruction)
    steps = scorer.probabilities(Question.put_to(loaded, prompt))
    try:
        sequences = next(steps)
        while True:
            sequences = steps.send(logits_of(loaded, sequences))
    except StopIteration as end:
        return dict(
            sorted(zip(meanings.values(), end.value.tolist(), strict=True), key=lambda pair: -pair[1])
        )
