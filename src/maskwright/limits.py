"""Bounds on what one constraint may cost."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, fields

from maskwright.errors import LimitError

LARGEST_LIMIT = 2**32 - 2


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Past any of these, compiling or matching raises a `LimitError` that names it."""

    max_source_size: int = 32_000_000
    """Characters of a constraint's source."""
    max_nesting: int = 128
    """Levels of brackets, groups or subschemas in the source."""
    max_repeat: int = 100_000_000
    """The largest count in a repeat, a length or a number of items."""
    max_number_digits: int = 400
    """Digits of a number in a schema, written out without an exponent."""
    max_states: int = 100_000
    """Automaton states of one intersection, complement or lookaround."""
    max_compile_work: int = 2_000_000
    """Steps of compiling, each about a microsecond."""
    max_step_work: int = 8_000_000
    """Steps for one mask or one token, each well under a microsecond."""
    max_output_depth: int = 100_000
    """Rules and brackets that the output has open at one time."""
    max_mean_work: int = 100_000
    """Steps for each token, on average over one output, after an allowance of twice `max_step_work`."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(value) is not int or not 0 < value <= LARGEST_LIMIT:
                raise ValueError(f"{field.name} must be an integer from 1 to {LARGEST_LIMIT}, not {value!r}")


DEFAULT_LIMITS = Limits()


class Work:
    """Counts the steps of one compile, since a time-out cannot stop a thread."""

    __slots__ = ("left", "limits", "warnings")

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self.limits = limits
        self.left = limits.max_compile_work
        # Warnings are stored with the grammar, so that a cache hit can issue them again.
        self.warnings: list[str] = []

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise LimitError.past("max_compile_work", self.limits.max_compile_work)


class Overrun(BaseException):
    """A `Trial` has used its steps. It is no `Exception`, so that no front end takes it for a limit."""


class Trial(Work):
    """The work of a compile that is given up after `steps`, to be started again somewhere else.

    The limits stay as they are, so a trial that ends in time has the same result as any other compile. Within
    `with`, it also bounds each table that the core is given.
    """

    __slots__ = ("_spare", "_token", "steps")

    def __init__(self, limits: Limits, steps: int) -> None:
        super().__init__(limits)
        self.steps = self._spare = steps

    def spend(self, steps: int = 1) -> None:
        self._spare -= steps
        if self._spare < 0:
            raise Overrun
        super().spend(steps)

    def __enter__(self) -> Trial:
        self._token = current_trial.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current_trial.reset(self._token)


current_trial: ContextVar[Trial | None] = ContextVar("maskwright_trial", default=None)
