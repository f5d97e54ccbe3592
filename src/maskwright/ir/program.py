"""Loads the IR into the core, which also answers front ends' questions about it."""

from __future__ import annotations

from dataclasses import replace

from maskwright import _core
from maskwright.errors import LimitError
from maskwright.ir.nodes import Node
from maskwright.ir.table import flatten
from maskwright.limits import DEFAULT_LIMITS, Limits, Overrun, current_trial

DEFAULT_STATE_BYTES = 16 * 2**20


def load(
    root: Node, limits: Limits = DEFAULT_LIMITS, state_bytes: int = DEFAULT_STATE_BYTES
) -> _core.Program:
    """Check `root` and make it runnable. Its automaton starts afresh on growing by `state_bytes`."""
    table = flatten(root).table
    if (trial := current_trial.get()) and trial.steps < limits.max_compile_work:
        # The core cannot be interrupted, so it must first show that it needs few steps.
        try:
            _program(table, replace(limits, max_compile_work=trial.steps), state_bytes)
        except LimitError:
            raise Overrun from None
    return _program(table, limits, state_bytes)


def _program(table: bytes, limits: Limits, state_bytes: int) -> _core.Program:
    return _core.Program(
        table,
        max_states=limits.max_states,
        max_compile_work=limits.max_compile_work,
        max_step_work=limits.max_step_work,
        max_output_depth=limits.max_output_depth,
        max_mean_work=limits.max_mean_work,
        state_bytes=state_bytes,
    )
