"""The probability of each label as the model's answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from maskwright.decoding.decoder import logits_of
from maskwright.decoding.inputs import model_of
from maskwright.decoding.label_scores import LabelScorer
from maskwright.decoding.question import Prompt, Question
from maskwright.engine.grammar import Grammar


def classify(
    model: Any, prompt: Prompt, labels: Iterable[str], *, instruction: bool | None = None
) -> dict[str, float]:
    """Each label's probability, normalised over the labels, the most probable first.

    `model` and `prompt` are as for `generate`. By default each label is scored both with and without a list
    of them in the prompt; `instruction` chooses one of the two.
    """
    listed = labels if isinstance(labels, str) else list(labels)
    Grammar.from_choice(listed)  # A bad label shows before the model loads.
    loaded = model_of(model)
    scorer = LabelScorer(loaded, listed, instruction)
    steps = scorer.probabilities(Question.put_to(loaded, prompt))
    try:
        sequences = next(steps)
        while True:
            sequences = steps.send(logits_of(loaded, sequences))
    except StopIteration as end:
        return dict(sorted(zip(scorer.labels, end.value.tolist(), strict=True), key=lambda pair: -pair[1]))
