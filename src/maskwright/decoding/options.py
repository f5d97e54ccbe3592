"""The settings of one request."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, get_args

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.floating[Any]]
Policy = Literal["abort", "resample", "backtrack"]
StopInMatch = Literal["never", "if_needed", "always"]

DEFAULT_MAX_TOKENS = 4096
"""In Python, on the command line and on the embedded server. An output that needs more is cut off."""
_LARGEST = 2**31 - 1
_INTEGER_RANGES = {
    "max_tokens": (1, _LARGEST),
    "top_k": (1, _LARGEST),
    "seed": (-(2**63), 2**64 - 1),
    "max_attempts": (1, _LARGEST),
    "max_depth": (0, _LARGEST),
    "beams": (1, 100_000),
    "n_best": (1, 100_000),
    "logprobs": (0, 1000),
}
_MAY_BE_NONE = {"max_tokens", "top_k", "seed", "max_depth", "logprobs"}
_NUMBER_RANGES = {
    "temperature": (0, 1e6),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "presence_penalty": (-100, 100),
    "frequency_penalty": (-100, 100),
    "repetition_penalty": (0.01, 100),
    "length_penalty": (-10, 10),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to decode one request. A value that cannot be honoured raises `ValueError`."""

    max_tokens: int | None = DEFAULT_MAX_TOKENS
    """Output tokens, the end token included; never more than the model's context leaves."""
    budget: bool = False
    """Close the output validly within `max_tokens`, with values that the model may not have meant."""
    natural_spelling: bool = True
    """As for `Matcher`. The space that a tokenizer puts before a first word is left out of the text."""
    trace: bool = False
    """Have the result say, for each token, what the model wanted and what the mask left it."""
    logprobs: int | None = None
    """Have the result give each token's log probability under the mask, with this many of the likeliest."""
    stop: str | Sequence[str] = ()
    """Strings that end the output and are left out of it. One inside the match is a violation."""
    stop_in_match: StopInMatch = "never"
    """When they are ordinary text there instead. `if_needed` is once no output is reached without them."""
    stream: bool = False
    """Release text as it is made, at the price of a shorter reach for backtracking."""
    skip_forced: bool = True
    """Take forced tokens without a forward pass. Off with `processors`, which may object to them."""

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    min_p: float = 0.0
    seed: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)

    on_violation: Policy = "backtrack"
    max_attempts: int = 64
    """Rewinds for the request, and draws at any one position."""
    max_depth: int | None = None
    """Sampled tokens that may be taken back: by default all, or 8 when streaming without a validator."""

    beams: int = 1
    n_best: int = 1
    length_penalty: float = 1.0

    validator: Callable[[str], object] | None = None
    """Refuses a finished text by returning `False`, or by raising `ValueError` or `AssertionError`."""
    processors: Sequence[Callable[[list[int], Logits], Logits]] = ()
    """Each takes the ids so far, the prompt's included, and one row of logits, and returns the row."""
    sampler: Callable[[Logits], int] | None = None
    """Picks a token from masked logits, in place of the built-in sampling."""
    drafter: Callable[[list[int]], Sequence[int]] | None = None
    """Guesses the tokens that follow the ids so far, for the model to check in one pass."""

    def __post_init__(self) -> None:
        for name, (low, high) in _INTEGER_RANGES.items():
            if getattr(self, name) is not None or name not in _MAY_BE_NONE:
                _check_range(name, getattr(self, name), Integral, low, high)
        for name, bounds in _NUMBER_RANGES.items():
            _check_range(name, getattr(self, name), Real, *bounds)
        if self.on_violation not in get_args(Policy):
            raise ValueError(f"on_violation must be abort, resample or backtrack, not {self.on_violation!r}")
        if self.stop_in_match not in get_args(StopInMatch):
            raise ValueError(f"stop_in_match must be never, if_needed or always, not {self.stop_in_match!r}")
        for name in ("budget", "natural_spelling", "trace"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")
        self._check_collections()
        self._check_beams()

    def _check_collections(self) -> None:
        stop = (self.stop,) if isinstance(self.stop, str) else self.stop
        if not isinstance(stop, Sequence) or not all(isinstance(text, str) and text for text in stop):
            raise ValueError("stop must be a string or a list of strings, none of them empty")
        object.__setattr__(self, "stop", tuple(stop))
        if not isinstance(self.logit_bias, Mapping):
            raise ValueError("logit_bias must map token ids to numbers")
        for token, bias in self.logit_bias.items():
            _check_range("a token id in logit_bias", token, Integral, 0, _LARGEST)
            _check_range("a value in logit_bias", bias, Real, -math.inf, math.inf)
        if not isinstance(self.processors, Sequence) or not all(map(callable, self.processors)):
            raise ValueError("processors must be a list of functions")
        for name in ("validator", "sampler", "drafter"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise ValueError(f"{name} must be a function")

    def _check_beams(self) -> None:
        if self.n_best > self.beams:
            raise ValueError(f"n_best ({self.n_best}) needs at least as many beams, not {self.beams}")
        if self.beams > 1 and (self.temperature or self.sampler or self.drafter):
            raise ValueError(
                "beam search does not sample: use it with temperature 0, no sampler and no drafter"
            )


class OptionKeywords(TypedDict, total=False):
    """The fields of `Options` as keywords, for type checkers, but for those that only add to a `Result`."""

    max_tokens: int | None
    budget: bool
    natural_spelling: bool
    stop: str | Sequence[str]
    stop_in_match: StopInMatch
    stream: bool
    skip_forced: bool
    temperature: float
    top_p: float
    top_k: int | None
    min_p: float
    seed: int | None
    presence_penalty: float
    frequency_penalty: float
    repetition_penalty: float
    logit_bias: Mapping[int, float]
    on_violation: Policy
    max_attempts: int
    max_depth: int | None
    beams: int
    n_best: int
    length_penalty: float
    validator: Callable[[str], object] | None
    processors: Sequence[Callable[[list[int], Logits], Logits]]
    sampler: Callable[[Logits], int] | None
    drafter: Callable[[list[int]], Sequence[int]] | None


def _check_range(name: str, value: Any, kind: type, low: float, high: float) -> None:
    if isinstance(value, bool) or not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
        noun = "an integer" if kind is Integral else "a number"
        raise ValueError(f"{name} must be {noun} from {low:,} to {high:,}, not {value!r}")
