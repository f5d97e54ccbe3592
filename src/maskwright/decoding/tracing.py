"""The trace of an output: at each token, what the model wanted and what the mask left it.

It is made once the output is known, by asking the model about each of its prefixes. So the search has no code
for it, asking for one cannot change the output, and it covers forced tokens, for which the search never asks
the model although that is where a grammar overrides it most. Log probabilities come from the same pass.
"""

from __future__ import annotations

import codecs
import dataclasses

import numpy as np
from numpy.typing import NDArray

from maskwright.decoding.options import Logits, Options
from maskwright.decoding.output import Output
from maskwright.decoding.results import Logprob, Result, TraceStep
from maskwright.decoding.sampling import best_first, log_softmax
from maskwright.decoding.steps import Steps, along
from maskwright.request.recovery import rule_of

_NOT_NATURAL = "the text is held to the tokenizer's own tokens; natural_spelling=False allows any"


def traced(results: list[Result], prompt: list[int], empty: Output, options: Options) -> Steps[list[Result]]:
    """The results with the trace and the log probabilities that were asked for. `empty` has no tokens."""
    if not options.trace and options.logprobs is None:
        return results
    tracers = [_Tracer(result, empty.fork(), options) for result in results]
    for tracer, result in zip(tracers, results, strict=True):
        yield from along(prompt, result.token_ids, range(len(result.token_ids)), tracer.add)
    return [tracer.traced_result() for tracer in tracers]


class _Tracer:
    """Writes one result again, token by token."""

    def __init__(self, result: Result, output: Output, options: Options) -> None:
        self._result = result
        self._options = options
        self._steps: list[TraceStep] = []
        self._logprobs: list[Logprob] = []
        self._text_length = len(result.text.encode())
        self._output = output
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")

    def traced_result(self) -> Result:
        return dataclasses.replace(
            self._result,
            trace=tuple(self._steps) if self._options.trace else None,
            logprobs=None if self._options.logprobs is None else tuple(self._logprobs),
        )

    def add(self, position: int, logits: Logits) -> None:
        output, token = self._output, self._result.token_ids[position]
        row = np.asarray(logits[: output.vocab.size], dtype=np.float64)
        allowed = output.allowed(len(row))
        if self._options.trace:
            self._steps.append(self._step(token, np.exp(log_softmax(row)), allowed))
        is_in_text = len(output.text) < self._text_length and output.text_of(token)
        if self._options.logprobs is not None and is_in_text:
            self._logprobs.append(self._logprob(token, row, allowed, self._options.logprobs))
        output.push(token)

    def _logprob(self, token: int, row: Logits, allowed: NDArray[np.intp], count: int) -> Logprob:
        scores = log_softmax(row[allowed])
        best = best_first(scores, count) if count else []
        top = tuple(Logprob(self._shown(int(allowed[at])), float(scores[at])) for at in best)
        return Logprob(self._shown(token), float(scores[allowed == token].max(initial=-np.inf)), top)

    def _step(self, token: int, probabilities: Logits, allowed: NDArray[np.intp]) -> TraceStep:
        wanted = int(probabilities.argmax())
        step = TraceStep(
            token_id=token,
            text=self._characters.decode(self._shown(token)),
            probability=float(probabilities[token]) if token < len(probabilities) else 0.0,
            wanted_id=wanted,
            wanted=self._shown(wanted).decode(errors="backslashreplace"),
            wanted_probability=float(probabilities[wanted]),
            kept=min(1.0, float(probabilities[allowed].sum())),
            overridden=wanted not in allowed,
        )
        return self._explained(step) if step.overridden else step

    def _explained(self, step: TraceStep) -> TraceStep:
        assert self._output.matcher is not None
        violation = self._output.matcher.explain(step.wanted_id)
        if violation is None and self._output.end_of_thought() is not None:
            return dataclasses.replace(step, reason="budget", explanation="the thought has reached its limit")
        if violation is None:
            return dataclasses.replace(step, reason="spelling", explanation=_NOT_NATURAL)
        rule = rule_of(violation)
        return dataclasses.replace(step, reason=violation.reason, explanation=violation.message, rule=rule)

    def _shown(self, token: int) -> bytes:
        """Every special token goes by its name here, the end token too."""
        vocab = self._output.vocab
        if vocab.tokens[token] is not None:
            return self._output.text_of(token)
        names = (name for name, each in vocab.special_tokens.items() if each == token)
        return next(names, f"<[{token}]>").encode()
