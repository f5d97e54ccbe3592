"""From one row of logits to one token."""

from __future__ import annotations

import numpy as np

from maskwright.decoding.options import Logits, Options


def adjust(logits: Logits, prompt: list[int], output: list[int], options: Options) -> Logits:
    """A copy of the row with the request's bias, penalties and processors applied."""
    logits = np.array(logits, dtype=np.float64)
    for token, bias in options.logit_bias.items():
        if token < len(logits):
            logits[token] += bias
    if options.repetition_penalty != 1:
        seen = np.unique(prompt + output)
        logits[seen] *= np.where(logits[seen] > 0, 1 / options.repetition_penalty, options.repetition_penalty)
    if output and (options.presence_penalty or options.frequency_penalty):
        seen, counts = np.unique(output, return_counts=True)
        logits[seen] -= options.presence_penalty + options.frequency_penalty * counts
    shape = logits.shape
    for processor in options.processors:
        logits = np.array(processor(prompt + output, logits), dtype=np.float64)
        if logits.shape != shape:
            raise ValueError(f"a processor must return logits of shape {shape}, not {logits.shape}")
    return logits


def log_softmax(logits: Logits) -> Logits:
    """Log probabilities. NaN gets none, and infinite logits share all of it."""
    logits = np.where(np.isnan(logits), -np.inf, logits)
    top = logits.max()
    if top == -np.inf:
        return logits
    shifted = np.where(logits == top, 0.0, -np.inf) if top == np.inf else logits - top
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def best_first(values: Logits, count: int) -> list[int]:
    """The indexes of the `count` largest values, the largest first, and among equals the lowest."""
    indexes = np.arange(len(values))
    if count < len(values):
        indexes = indexes[values >= np.partition(values, -count)[-count]]
    return [int(index) for index in indexes[np.argsort(-values[indexes], kind="stable")[:count]]]


def draw(logits: Logits, options: Options, random: np.random.Generator) -> int:
    """Pick an index. The logits are those of allowed tokens only, so no cut-off can leave nothing."""
    if options.temperature == 0:
        return int(logits.argmax())
    scores = log_softmax(logits)
    with np.errstate(over="ignore"):
        weights = np.exp((scores - scores.max()) / options.temperature)
    indexes = np.flatnonzero(weights >= max(options.min_p, 1e-300))
    if options.top_k is not None:
        indexes = indexes[best_first(weights[indexes], options.top_k)]
    if options.top_p < 1:
        indexes = indexes[np.argsort(-weights[indexes])]
        running = weights[indexes].cumsum()
        indexes = indexes[: running.searchsorted(options.top_p * running[-1]) + 1]
    running = weights[indexes].cumsum()
    return int(indexes[running.searchsorted(random.random() * running[-1])])
