"""The settings of one request."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from maskwright.request.recovery import OnViolation
from maskwright.settings import MustBe, SettingsReader, types_of

Logits = NDArray[np.floating[Any]]
StopInMatch = Literal["never", "if_needed", "always"]

DEFAULT_MAX_TOKENS = 4096
"""In Python, on the command line and on the embedded server. An output that needs more is cut off."""
_LARGEST = 2**31 - 1


def _real(value: Any) -> Any:
    """Pydantic's strict mode would refuse NumPy's numbers, and its lax mode takes text."""
    if isinstance(value, bool) or not isinstance(value, Real | None):
        raise TypeError
    # Pydantic would convert a NumPy integer through a float, which changes a large seed.
    return int(value) if isinstance(value, Integral) else value


def _integer(low: int, high: int = _LARGEST) -> MustBe:
    return MustBe(f"an integer from {low:,} to {high:,}", before=_real, ge=low, le=high)


def _number(low: float, high: float) -> MustBe:
    return MustBe(f"a number from {low:,} to {high:,}", before=_real, ge=low, le=high)


def _stop_strings(value: Any) -> tuple[str, ...]:
    texts = (value,) if isinstance(value, str) else tuple(value)
    if not all(texts):
        raise ValueError
    return texts


_Flag = Annotated[bool, MustBe("True or False", strict=True)]
# Pickles of version 0.1.0 hold `None` where the caller had not asked for a budget.
_Budget = Annotated[
    bool, MustBe("True or False", before=lambda value: False if value is None else value, strict=True)
]
_Stop = Annotated[
    str | Sequence[str], MustBe("a string or a list of strings, none of them empty", before=_stop_strings)
]
_Bias = Mapping[Annotated[int, _integer(0)], Annotated[float, _number(-math.inf, math.inf)]]
_Processors = Sequence[Callable[[list[int], Logits], Logits]]
_FUNCTION = MustBe("a function")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to decode one request. A value that cannot be honoured raises `ValueError`."""

    max_tokens: Annotated[int | None, _integer(1)] = DEFAULT_MAX_TOKENS
    """Output tokens, the end token included; never more than the model's context leaves."""
    budget: _Budget = False
    """Close the output validly within `max_tokens`, with values that the model may not have meant."""
    natural_spelling: _Flag = True
    """As for `Matcher`. The space that a tokenizer puts before a first word is left out of the text."""
    trace: _Flag = False
    """Have the result say, for each token, what the model wanted and what the mask left it."""
    logprobs: Annotated[int | None, _integer(0, 1000)] = None
    """Have the result give each token's log probability under the mask, with this many of the likeliest."""
    stop: _Stop = ()
    """Strings that end the output and are left out of it. One inside the match is a violation."""
    stop_in_match: Annotated[StopInMatch, MustBe("never, if_needed or always")] = "never"
    """When they are ordinary text there instead. `if_needed` is once no output is reached without them."""
    stream: _Flag = False
    """Release text as it is made, at the price of a shorter reach for backtracking."""
    skip_forced: _Flag = True
    """Take forced tokens without a forward pass. Off with `processors`, which may object to them."""
    drafts: _Flag = True
    """Have the model verify drafts from the grammar, as far as that saves time. `drafter` replaces them."""

    temperature: Annotated[float, _number(0, 1e6)] = 0.0
    top_p: Annotated[float, _number(0, 1)] = 1.0
    top_k: Annotated[int | None, _integer(1)] = None
    min_p: Annotated[float, _number(0, 1)] = 0.0
    seed: Annotated[int | None, _integer(-(2**63), 2**64 - 1)] = None
    presence_penalty: Annotated[float, _number(-100, 100)] = 0.0
    frequency_penalty: Annotated[float, _number(-100, 100)] = 0.0
    repetition_penalty: Annotated[float, _number(0.01, 100)] = 1.0
    logit_bias: Annotated[_Bias, MustBe("a mapping from token ids to numbers")] = field(default_factory=dict)

    on_violation: Annotated[OnViolation, MustBe("abort, resample or backtrack")] = "backtrack"
    max_attempts: Annotated[int, _integer(1)] = 64
    """Rewinds for the request, and draws at any one position."""
    max_depth: Annotated[int | None, _integer(0)] = None
    """Sampled tokens that may be taken back: by default all, or 8 when streaming without a validator."""

    beams: Annotated[int, _integer(1, 100_000)] = 1
    n_best: Annotated[int, _integer(1, 100_000)] = 1
    length_penalty: Annotated[float, _number(-10, 10)] = 1.0

    validator: Annotated[Callable[[str], object] | None, _FUNCTION] = None
    """Refuses a finished text by returning `False`, or by raising `ValueError` or `AssertionError`."""
    processors: Annotated[_Processors, MustBe("a list of functions")] = ()
    """Each takes the ids so far, the prompt's included, and one row of logits, and returns the row."""
    sampler: Annotated[Callable[[Logits], int] | None, _FUNCTION] = None
    """Picks a token from masked logits, in place of the built-in sampling."""
    drafter: Annotated[Callable[[list[int]], Sequence[int]] | None, _FUNCTION] = None
    """Guesses the tokens that follow the ids so far, for the model to check in one pass."""

    def __post_init__(self) -> None:
        _READER.check_fields(self)
        if self.n_best > self.beams:
            raise ValueError(f"n_best ({self.n_best}) needs at least as many beams, not {self.beams}")
        if self.beams > 1 and (self.temperature or self.sampler or self.drafter):
            raise ValueError(
                "beam search does not sample: use it with temperature 0, no sampler and no drafter"
            )


_READER = SettingsReader("the decoder", types_of(Options))
